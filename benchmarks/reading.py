"""Reading and normalising one 1388 x 1037 frame, beside the peers; then cold start and large frames.

python -m benchmarks.reading DATA_DIRECTORY [--peers PYTHON]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import measure_median_ms, print_metric
from frozenread import Frame, Reader, load_frame
from frozenread.datasets.dataset import open_dataset
from frozenread.frames.formats.writer import write_frame
from frozenread.tissue.stains import estimate_image_stains, normalize_stains

SHAPE = (1037, 1388)
# A child of this process would inherit its peak memory, so a small process starts and measures the command.
MEASUREMENT_SCRIPT = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def pad_by_reflection(pixels, shape):
    """Crop or reflect `pixels` to `shape`."""
    pixels = pixels[: shape[0], : shape[1]]
    return np.pad(pixels, [(0, shape[0] - pixels.shape[0]), (0, shape[1] - pixels.shape[1]), (0, 0)], "symmetric")


def measure_command(*arguments):
    """Run `frozenread` with `arguments`, and return its wall time in seconds and peak memory in MB."""
    command_line = [sys.executable, "-c", MEASUREMENT_SCRIPT, sys.executable, "-m", "frozenread", *map(str, arguments)]
    return tuple(map(float, subprocess.run(command_line, check=True, capture_output=True, text=True).stdout.split()))


def compare_with_peers(python, temporary_directory, frame, target, scans, read_ms, normalise_ms):
    np.savez(temporary_directory / "peers.npz", frame=frame, target=target, **scans)
    command_line = [python, "-m", "benchmarks.peer_normalisers", temporary_directory / "peers.npz"]
    peers = json.loads(
        subprocess.run(command_line, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]
    )
    for name, milliseconds in peers["times"].items():
        print_metric(name, milliseconds, "ms")
        print_metric("  times our normalisation", milliseconds / normalise_ms, "x")
    print_metric(
        "StainTools normalising, times our whole reading", peers["times"]["StainTools Vahadane"] / read_ms, "x", "15"
    )
    cosines = [
        (np.array(estimate_image_stains(scans[name])[1].vectors) * peers["vectors"][name]).sum(axis=1) for name in scans
    ]
    degrees = np.degrees(np.arccos(np.clip(cosines, 0, 1))).max(axis=1)
    print_metric(
        f"Stain vectors from StainTools' on {len(scans)} scanner frames, median", np.median(degrees), "deg", "5"
    )
    print_metric("  worst", degrees.max(), "deg")
    print_metric("  frames within 5 degrees", (degrees <= 5).sum(), "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", help="the Python of an environment with benchmarks/peers.txt installed")
    arguments = parser.parse_args()
    scanned = [sample.load()[0].pixels for sample in open_dataset(arguments.data / "other-lab.csv")[::3]]
    slide = load_frame(arguments.data / "formats" / "CMU-1-Small-Region.svs").pixels
    frame = Frame(np.ascontiguousarray(slide[900 : 900 + SHAPE[0], 500 : 500 + SHAPE[1]]), 0.5)
    reader, target = Reader(), estimate_image_stains(scanned[0])[1]

    read_ms = measure_median_ms(lambda: reader.read(frame), 41)
    assert len(reader.read(frame).prediction.probabilities) == 3, "the timed frame must get all three views"
    print_metric("Reader.read, 1388 x 1037 at 0.5 um/px", read_ms, "ms", "100, aim 50")
    print_metric("  and its full-size mask", measure_median_ms(lambda: reader.read(frame).mask, 41), "ms")
    normalise_ms = measure_median_ms(lambda: normalize_stains(frame.pixels, target), 21)
    print_metric("Normalising it, estimate included", normalise_ms, "ms")

    with tempfile.TemporaryDirectory() as directory:
        temporary_directory = Path(directory)
        if arguments.peers:
            scans = {f"scan{index}": pixels for index, pixels in enumerate(scanned)}
            compare_with_peers(
                arguments.peers, temporary_directory, frame.pixels, scanned[0], scans, read_ms, normalise_ms
            )
        write_frame(temporary_directory / "frame.png", frame)
        runs = [
            measure_command("read", temporary_directory / "frame.png", "--out", temporary_directory / "out")
            for _ in range(5)
        ]
        print_metric("frozenread read, from a cold start", statistics.median(run[0] for run in runs), "s", "1.5")
        print_metric("  peak memory", max(run[1] for run in runs), "MB", "500")
        for side in (5000, 10_000):
            large = Frame(pad_by_reflection(frame.pixels, (side, side)), 0.5)
            start = time.perf_counter()
            reader.read(large)
            print_metric(f"Reader.read, {side**2 // 10**6} megapixels", time.perf_counter() - start, "s")
            write_frame(temporary_directory / "large.tif", large)
            seconds, megabytes = measure_command(
                "read", temporary_directory / "large.tif", "--out", temporary_directory / "out"
            )
            print_metric("  frozenread read", seconds, "s")
            print_metric("  peak memory", megabytes, "MB", "2000")


if __name__ == "__main__":
    main()
