"""The paper's protocol in TensorFlow, beside our run of it, the default reading, and the SVM and kNN.

python -m benchmarks.protocol DATA_DIRECTORY STUDY_DIRECTORY [--side PIXELS]

STUDY_DIRECTORY holds the models `unetpp`, `svm` and `knn`, as `frozenread study sitnik` leaves them.
"""

import argparse
import math
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.reading import SHAPE
from benchmarks.timing import measure_median_ms, print_metric
from frozenread import Frame, Reader, load_frame
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.models.loader import load_model, save_manifest
from frozenread.models.manifest import Windows
from frozenread.reading.protocols.sliding_window import count_votes
from frozenread.tissue.stains import estimate_stains, recolor_to_target
from frozenread.tissue.white_point import estimate_white_point
from frozenread.training.catalogue import RECIPES
from frozenread.training.networks.weights import load_weights
from frozenread.training.papers.sitnik.architectures import build_network
from frozenread.training.recipe import select_evenly

TENSORFLOW_BATCH = 32


def build_mosaic(data, side):
    """Tile cancer and benign validation biopsies from `data` into one frame of at most `side` pixels."""
    samples = [sample for sample in select_split(open_dataset(data / "cancer.csv"), "val") if sample.source == "ebhi"]
    height, width = np.minimum(SHAPE, side)
    rows, columns = math.ceil(height / 224), math.ceil(width / 224)
    tiles = iter(sample.load()[0].pixels for sample in select_evenly(samples, rows * columns))
    pixels = np.vstack([np.hstack([next(tiles) for _ in range(columns)]) for _ in range(rows)])
    return Frame(np.ascontiguousarray(pixels[:height, :width]), samples[0].um_per_px)


def load_at_paper_stride(directory, copy):
    """Copy the model in `directory` to `copy` at the paper's stride, scaling its minimum vote counts."""
    manifest = load_model(shutil.copytree(directory, copy)).manifest
    scaled_votes = [round((count - 0.5) * 16 / manifest.windows.contexts) or 1 for count in manifest.windows.min_votes]
    if manifest.windows.contexts != 16:
        save_manifest(copy, manifest.model_copy(update={"windows": Windows(min_votes=scaled_votes)}))
    return Reader(copy, "cpu")


def list_windows(pixels, windows):
    crops = []
    count_votes(pixels, windows, lambda batch: crops.extend(batch) or np.zeros((len(batch), 1, *batch.shape[1:3])))
    return crops


def run_in_tensorflow(model, frame):
    """Return the vote of `model` on `frame`, and the networks' time in seconds without pre- and post-processing."""
    manifest, architecture = model.manifest, RECIPES["unetpp"].architecture
    white = estimate_white_point(frame.pixels)
    stains = estimate_stains(frame.pixels, white)
    views = [
        frame.pixels,
        *(recolor_to_target(frame.pixels, white, stains, target) for target in manifest.stain_targets),
    ]
    network, seconds, masks = build_network(architecture), 0, []
    for name, view, threshold in zip(architecture.channels, views, manifest.windows.min_votes, strict=True):
        load_weights(network, model, f"{name}.safetensors")
        crops = np.array(list_windows(view, manifest.windows)) / np.float32(255)
        batches = np.split(crops, range(TENSORFLOW_BATCH, len(crops), TENSORFLOW_BATCH))
        if not masks:
            for traced in (batches[0], batches[-1]):
                network.predict_on_batch(traced)
        start = time.perf_counter()
        logits = [network.predict_on_batch(batch) for batch in batches]
        seconds += time.perf_counter() - start
        votes = iter(np.concatenate(logits)[:, None, :, :, 0] >= 0)
        counts = count_votes(view, manifest.windows, lambda batch, votes=votes: np.array([next(votes) for _ in batch]))
        masks.append(counts[0] >= threshold)
    return np.sum(masks, axis=0) >= 2, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("study", type=Path)
    parser.add_argument("--side", type=int, default=448, help="of the region that the protocol reads; 1388 is all")
    arguments = parser.parse_args()
    region = build_mosaic(arguments.data, arguments.side)
    with tempfile.TemporaryDirectory() as temporary_directory:
        reader = load_at_paper_stride(arguments.study / "unetpp", Path(temporary_directory) / "unetpp")
        reader.read(Frame(region.pixels[:8, :8].copy(), region.um_per_px))
        start = time.perf_counter()
        own_mask = reader.read(region).mask
        own_seconds = time.perf_counter() - start
        reference_mask, reference_seconds = run_in_tensorflow(reader.model, region)

    slide = load_frame(arguments.data / "formats" / "CMU-1-Small-Region.svs").pixels
    frame = Frame(np.ascontiguousarray(slide[900 : 900 + SHAPE[0], 500 : 500 + SHAPE[1]]), 0.5)
    timed, whole = (len(list_windows(each.pixels, reader.model.manifest.windows)) for each in (region, frame))
    reference_frame_seconds = reference_seconds * whole / timed
    print_metric(f"The protocol in TensorFlow, 3 x {timed} windows", reference_seconds, "s")
    print_metric(f"  in proportion, the 3 x {whole} of a 1388 x 1037 frame", reference_frame_seconds, "s")
    print_metric(f"Our run of it, on the same windows ({reader.model.manifest.graphs.cpu})", own_seconds, "s")
    print_metric("  times as fast", reference_seconds / own_seconds, "x", "2")
    print_metric(
        f"  pixels that agree, where TensorFlow marks {reference_mask.mean():.0%}",
        100 * np.mean(own_mask == reference_mask),
        "%",
        "99",
    )
    default = Reader(device="cpu")
    default_ms = measure_median_ms(lambda: default.read(frame), 21)
    print_metric("The default reading of a 1388 x 1037 frame", default_ms, "ms")
    print_metric(
        "  times as fast as the protocol in TensorFlow", 1000 * reference_frame_seconds / default_ms, "x", "1000"
    )
    for name in ("svm", "knn"):
        colors = Reader(arguments.study / name, "cpu")
        print_metric(
            f"{name} on that frame",
            measure_median_ms(lambda colors=colors: colors.read(frame).mask, 3) / 1000,
            "s",
            "3",
        )


if __name__ == "__main__":
    main()
