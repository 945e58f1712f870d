"""Opening files, against the readers that other tools use: `python -m benchmarks.loading [MEGAPIXELS]`."""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from skimage.io import imread

from benchmarks.timing import measure_median_ms, print_metric
from frozenread.frames.formats.loader import load_frame
from frozenread.frames.practice import load_practice_frame

WRITERS = {
    "field.png": lambda path, pixels: path.write_bytes(imagecodecs.png_encode(pixels, level=1)),
    "field.jpg": lambda path, pixels: path.write_bytes(imagecodecs.jpeg8_encode(pixels, level=92)),
    "field.bmp": lambda path, pixels: Image.fromarray(pixels).save(path),
    "field.tif": tifffile.imwrite,
    "lzw.tif": lambda path, pixels: tifffile.imwrite(path, pixels, compression="lzw", predictor=True),
    "jpeg-tiles.tif": lambda path, pixels: tifffile.imwrite(path, pixels, compression="jpeg", tile=(256, 256)),
    "12-bit.tif": lambda path, pixels: tifffile.imwrite(path, pixels.astype(np.uint16) << 4),
}
PEERS = {
    "Pillow": lambda path: np.asarray(Image.open(path).convert("RGB")),
    "OpenCV": lambda path: cv2.imread(str(path), cv2.IMREAD_COLOR_RGB),
    "scikit-image": imread,
}
# A separate process measures the cold start and peak memory (Linux's VmHWM), with a progress callback as in the UI.
COLD_START_SCRIPT = """
import re, sys, time
start = time.perf_counter()
import frozenread
try:
    frozenread.load_frame(sys.argv[1], progress=lambda fraction: None)
except frozenread.FrozenReadError as error:
    assert "over the limit" in str(error), error
print(1000 * (time.perf_counter() - start), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def benchmark_cold_start(name: str, path: Path, time_target: str = "", peak_target: str = "") -> None:
    result = subprocess.run([sys.executable, "-c", COLD_START_SCRIPT, path], capture_output=True, check=True)
    milliseconds, peak_kb = map(float, result.stdout.split())
    print_metric(f"{name}, imports included", milliseconds, "ms", time_target)
    print_metric(f"{name}, peak memory", peak_kb / 1000, "MB", peak_target)


def main(megapixels: float = 100) -> None:
    pixels = load_practice_frame().pixels
    side = round(1000 * megapixels**0.5)
    large = np.pad(pixels, [(0, side - pixels.shape[0]), (0, side - pixels.shape[1]), (0, 0)], "wrap")
    with tempfile.TemporaryDirectory() as directory:
        for name, write in WRITERS.items():
            write(path := Path(directory, name), pixels)
            own_ms = measure_median_ms(lambda path=path: load_frame(path))
            print_metric(f"{name}, 1388 x 1037", own_ms, "ms")
            for peer, load in PEERS.items():
                print_metric(
                    f"  {peer}'s time over ours", measure_median_ms(lambda p=path, load=load: load(p)) / own_ms, "x"
                )
        benchmark_cold_start("field.png, 1388 x 1037", Path(directory, "field.png"))
        for name, write in WRITERS.items():
            write(path := Path(directory, name), large)
            benchmark_cold_start(f"{name}, {megapixels:g} megapixels", path, peak_target="under 1200 at 100 megapixels")
            path.unlink()
        WRITERS["field.bmp"](path := Path(directory, "huge.bmp"), pixels)
        with path.open("r+b") as file:
            file.seek(18)
            file.write(struct.pack("<II", 224_000, 224_000))
        benchmark_cold_start("refusing a header of 50 gigapixels", path, "under 1000", "under 1000")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
