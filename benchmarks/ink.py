"""Verdicts on validation fields whose edge is inked, for each ink color, opacity and depth.

python -m benchmarks.ink [--data DIRECTORY] [--fields N]
"""

import argparse
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.perturbations import INK_COLORS, apply_ink
from frozenread import Frame, Reader, Verdict
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.typing import UInt8Array

UM_PER_PX = 1.15
SHAPE = (224, 520)
EDGE_PX = 440
"""The section ends at this column, and glass follows."""
GLASS_LEVEL = 245
DEPTHS_UM = {20: 40, 50: 50, 100: 95, 300: 250}
"""The depth of the tumour for each depth of ink. Tumour under 40 µm deep is smaller than a focus is wide."""


def make_inked_field(
    benign: UInt8Array, tumor: UInt8Array | None, color: str, ink_depth_um: int, *, opaque: bool
) -> Frame:
    """Return a field of `SHAPE` whose section ends in an inked edge at `EDGE_PX`.

    Parameters
    ----------
    benign, tumor : (H, W, 3) uint8 array
        Textures at `UM_PER_PX`, mirrored to fill the field. The tumour, if any, lies along the edge.
    color : str
        A key of `INK_COLORS`.
    ink_depth_um : int
        A key of `DEPTHS_UM`.
    opaque : bool
        Whether the ink replaces the tissue's pixels or filters them.
    """

    def mirror_texture(texture: UInt8Array) -> UInt8Array:
        return np.pad(texture, ((0, SHAPE[0]), (0, SHAPE[1]), (0, 0)), "symmetric")[: SHAPE[0], : SHAPE[1]]

    pixels = mirror_texture(benign)
    if tumor is not None:
        depth_px = round(DEPTHS_UM[ink_depth_um] / UM_PER_PX)
        pixels[:, EDGE_PX - depth_px : EDGE_PX] = mirror_texture(tumor)[:, :depth_px]
    pixels[:, EDGE_PX:] = GLASS_LEVEL
    coverage = np.zeros(SHAPE)
    coverage[:, EDGE_PX - round(ink_depth_um / UM_PER_PX) : EDGE_PX] = 1
    return Frame(apply_ink(pixels, coverage, color, opaque=opaque), UM_PER_PX)


def load_textures(data_directory: Path, source: str, count: int, *, cancer: bool) -> list[UInt8Array]:
    """Return `count` validation images of `source` at `UM_PER_PX`, evenly spaced in the table."""
    samples = select_split(open_dataset(data_directory / "colorectal.csv"), "val")
    samples = [sample for sample in samples if sample.source == source and sample.cancer == cancer]
    frames = (sample.load()[0] for sample in samples[:: len(samples) // count][:count])
    return [resize_image(frame.pixels, scale_shape(frame.shape, frame.um_per_px / UM_PER_PX)) for frame in frames]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--fields", type=int, default=4, help="number of liver and tumour pairs")
    options = parser.parse_args()
    reader = Reader()
    livers = load_textures(options.data, "liver", options.fields, cancer=False)
    tumors = load_textures(options.data, "ebhi", options.fields, cancer=True)
    rows = [("tumour", depth_um) for depth_um in DEPTHS_UM] + [("benign", min(DEPTHS_UM))]
    print(f"Counts are {' / '.join(Verdict)}.")
    for (tissue, depth_um), opaque in product(rows, (True, False)):
        cells = []
        for color in INK_COLORS:
            fields = (
                make_inked_field(liver, tumor if tissue == "tumour" else None, color, depth_um, opaque=opaque)
                for liver, tumor in zip(livers, tumors, strict=True)
            )
            verdicts = Counter(reader.read(field).verdict for field in fields)
            cells.append(f"{color} {'/'.join(str(verdicts[verdict]) for verdict in Verdict)}")
        print(f"{tissue}, {depth_um:3} µm, {'opaque     ' if opaque else 'translucent'}  {'  '.join(cells)}")


if __name__ == "__main__":
    main()
