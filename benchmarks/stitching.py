"""Accuracy, speed and memory of stitching, on simulated sweeps over a real slide.

python -m benchmarks.stitching sweep SLIDE LEFT TOP WIDTH HEIGHT [--um-per-px X] [--readout-ms T] [--speed V]
python -m benchmarks.stitching stills SLIDE LEFT TOP WIDTH HEIGHT
python -m benchmarks.stitching agreement SLIDE LEFT TOP WIDTH HEIGHT

The rectangle is in mm. Times are CPU seconds on one thread, without the simulator's.
"""

import argparse
import math
import resource
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.nuclei import compute_dice
from benchmarks.sweeps import (
    Optics,
    SimulatedCamera,
    StagePose,
    iterate_fragment_positions,
    measure_distance_errors,
    plan_serpentine,
    plan_sweep,
)
from frozenread import Frame, Reader, open_slide
from frozenread.acquisition.stitching.mosaic import Mosaic
from frozenread.acquisition.stitching.transforms import apply_transform, invert_transform, make_transform
from frozenread.frames.formats.ome_writer import write_ome_tiff
from frozenread.frames.geometry import Box
from frozenread.frames.source import ImageSource
from frozenread.labels.margin import measure_margin

OVERLAP = 0.3
STILL_GRID = 4, 5
MIN_TISSUE_FRACTION = 0.05
"""A frame has tissue if this fraction of its true field is darker than `TISSUE_LEVEL` in green."""
TISSUE_LEVEL = 215
WRONG_POSITION_UM = 50


def fit_rigid_transform(measured: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the rotation and translation that best map (N, 2) `measured` positions to `expected` ones."""
    source, target = ((points - points.mean(axis=0)) @ (1, 1j) for points in (measured, expected))
    angle = np.angle(np.vdot(source, target))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return make_transform(rotation, expected.mean(axis=0) - rotation @ measured.mean(axis=0))


def measure_position_errors(measured: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.linalg.norm(apply_transform(fit_rigid_transform(measured, expected), measured) - expected, axis=1)


def shows_tissue(slide: ImageSource, pose: StagePose, optics: Optics) -> bool:
    half_size = np.array(optics.shape[::-1]) * pose.um_per_px / 2
    corners = (np.array([pose[:2] - half_size, pose[:2] + half_size]) / (16 * slide.um_per_px)).tolist()
    return (slide.read_region(Box.from_points(corners), 16).pixels[..., 1] < TISSUE_LEVEL).mean() >= MIN_TISSUE_FRACTION


def plan_poses(arguments: argparse.Namespace, optics: Optics) -> list[StagePose]:
    left, top, width, height = (1000 * value for value in arguments.rectangle_mm)
    pitch = optics.shape[0] * arguments.um_per_px * (1 - OVERLAP)
    waypoints = plan_serpentine(left, top, width, math.ceil(height / pitch) + 1, pitch)
    return plan_sweep(waypoints, arguments.um_per_px, 1000 * arguments.speed, arguments.frame_rate, arguments.seed)


def scan_poses(mosaic: Mosaic, camera: SimulatedCamera, poses: Sequence[StagePose]) -> np.ndarray:
    """Add a frame for each of `poses`, and return the CPU seconds that each took."""
    seconds = []
    for pose in poses:
        frame = Frame(camera.capture_frame(pose), pose.um_per_px)
        start = time.process_time()
        mosaic.add_frame(frame)
        seconds.append(time.process_time() - start)
    return np.array(seconds)


def report_sweep(camera: SimulatedCamera, arguments: argparse.Namespace) -> None:
    poses = plan_poses(arguments, camera.optics)
    with Mosaic() as mosaic:
        seconds = scan_poses(mosaic, camera, poses)
        start = time.process_time()
        mosaic.optimize()
        print(f"{len(poses)} frames; final optimisation {time.process_time() - start:.1f} s")
        if arguments.out:
            start = time.process_time()
            write_ome_tiff(arguments.out, mosaic)
            print(f"saving {time.process_time() - start:.0f} s, {arguments.out.stat().st_size / 1e6:.0f} MB")
        print(
            f"peak memory, with the simulator: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
        )
        has_tissue = np.array([shows_tissue(camera.slide, pose, camera.optics) for pose in poses])
        placed = np.array([mosaic.get_placement(index) is not None for index in range(len(poses))])
        fragments = list(iterate_fragment_positions(mosaic, poses))
    milliseconds = 1000 * seconds[has_tissue]
    first, *_, last = (np.median(part) for part in np.array_split(milliseconds, 10))
    median, p95 = np.percentile(milliseconds, (50, 95))
    print(f"ms a frame with tissue: median {median:.1f}, mean {milliseconds.mean():.1f}, 95th percentile {p95:.1f}")
    print(f"  maximum {milliseconds.max():.0f}; median of the first tenth {first:.1f}, of the last {last:.1f}")
    wrong_count = sum((measure_position_errors(*each) > WRONG_POSITION_UM).sum() for each in fragments)
    print(f"placed: {placed[has_tissue].mean():.1%} of {has_tissue.sum()} with tissue; {wrong_count} wrongly")
    print(f"frames in each fragment: {[len(measured) for measured, _ in fragments]}")
    distances, errors = np.concatenate([measure_distance_errors(*each) for each in fragments], axis=1)
    for label, selected in (("up to 1.2 mm", distances <= 1200), ("10 mm or more", distances >= 10_000)):
        if selected.any():
            median, p99, maximum = np.percentile(errors[selected], (50, 99, 100))
            print(f"error of distances {label}: median {median:.1f}, 99th percentile {p99:.1f}, max {maximum:.1f} µm")


def report_stills(camera: SimulatedCamera, arguments: argparse.Namespace) -> None:
    """Stitch a shuffled grid of photographs to an array, beside OpenCV's `Stitcher`."""
    random, um_per_px = np.random.default_rng(arguments.seed), arguments.um_per_px
    pitch = np.array(camera.optics.shape[::-1]) * um_per_px * (1 - OVERLAP)
    centers = 1000 * np.array(arguments.rectangle_mm[:2]) + np.array(list(np.ndindex(STILL_GRID)))[:, ::-1] * pitch
    centers = random.permutation(centers + random.normal(0, 10 * um_per_px, centers.shape))
    poses = [StagePose(x, y, um_per_px) for x, y in centers.tolist()]
    # Dust makes OpenCV's feature matcher drop images or fail.
    camera = SimulatedCamera(camera.slide, replace(camera.optics, dust_count=0), arguments.seed)
    images = [camera.capture_frame(pose) for pose in poses]

    def run_mosaic() -> tuple[float, float, np.ndarray]:
        start = time.process_time()
        with Mosaic() as mosaic:
            for image in images:
                mosaic.add_frame(Frame(image, um_per_px), keep=True)
            mosaic.optimize()
            registered = time.process_time()
            mosaic.read_region(Box.from_shape(mosaic.shape))
            errors = measure_position_errors(*next(iterate_fragment_positions(mosaic, poses)))
        return registered - start, time.process_time() - start, errors

    def run_opencv() -> tuple[float, float, np.ndarray]:
        start, stitcher = time.process_time(), cv2.Stitcher.create(cv2.Stitcher_SCANS)
        if stitcher.estimateTransform(images) != cv2.Stitcher_OK:
            return math.nan, math.nan, np.array([math.nan])
        registered = time.process_time()
        stitcher.composePanorama()
        seconds, scale = time.process_time() - start, stitcher.workScale()
        center = np.array([[*camera.optics.shape[::-1]]]) * scale / 2
        measured = np.array([apply_transform(each.R, center)[0] for each in stitcher.cameras()]) * um_per_px / scale
        return registered - start, seconds, measure_position_errors(measured, centers[list(stitcher.component())])

    for name, run in (("FrozenRead", run_mosaic), ("OpenCV Stitcher", run_opencv)):
        registration_s, total_s, errors = sorted((run() for _ in range(3)), key=lambda result: result[1])[1]
        print(
            f"{name}: {len(errors)} of {len(poses)} joined; registration {registration_s:.2f} s, total {total_s:.2f} s;"
            f" position error median {np.median(errors):.2f}, maximum {errors.max():.2f} µm"
        )


def report_agreement(camera: SimulatedCamera, arguments: argparse.Namespace) -> None:
    """Compare the model's map of the mosaic with its map of the slide, and their distances to each side."""
    slide, reader, poses = camera.slide, Reader(device="cpu"), plan_poses(arguments, camera.optics)
    with Mosaic() as mosaic:
        scan_poses(mosaic, camera, poses)
        mosaic.optimize()
        to_slide_um = fit_rigid_transform(*next(iterate_fragment_positions(mosaic, poses)))
        mosaic_mask, mosaic_um = reader.read(mosaic).mask, mosaic.um_per_px
        coverage = mosaic.read_region(Box.from_shape(mosaic.shape)).coverage
    # The slide is read over the same area, so that both maps end at the same edges.
    to_slide = make_transform(1 / slide.um_per_px) @ to_slide_um @ make_transform(mosaic_um)
    height, width = coverage.shape
    box = Box.from_points(apply_transform(to_slide, np.array([[0, 0], [width, 0], [width, height], [0, height]])))
    to_crop = make_transform(1.0, (-box.left, -box.top)) @ to_slide

    def warp_mask(mask: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(mask.view(np.uint8), to_crop[:2], box.shape[::-1], flags=cv2.INTER_NEAREST) > 0

    crop = Frame(slide.read_region(box).pixels, slide.um_per_px, coverage=warp_mask(coverage))
    slide_mask = reader.read(crop).mask
    cancer_mm2 = slide_mask.sum() * (slide.um_per_px / 1000) ** 2
    print(f"Dice {compute_dice(warp_mask(mosaic_mask), slide_mask):.3f} on {cancer_mm2:.1f} mm² of cancer")
    left, top, width, height = (1000 * value / slide.um_per_px for value in arguments.rectangle_mm)
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height], [0, 0]], float)
    corners += left - box.left, top - box.top
    for index, side in enumerate(("top", "right", "bottom", "left")):
        line = corners[index : index + 2]
        mosaic_line = apply_transform(invert_transform(to_crop), line)
        expected, actual = (
            measure_margin(mask.view(np.uint8) * np.uint8(255), points.tolist(), um_per_px).distance_mm
            for mask, points, um_per_px in ((slide_mask, line, slide.um_per_px), (mosaic_mask, mosaic_line, mosaic_um))
        )
        print(f"distance to the {side} side: slide {expected} mm, mosaic {actual} mm")


def main() -> None:
    reports = {"sweep": report_sweep, "stills": report_stills, "agreement": report_agreement}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", choices=reports)
    parser.add_argument("slide", type=Path)
    parser.add_argument("rectangle_mm", type=float, nargs=4)
    parser.add_argument("--um-per-px", type=float, default=1.0, help="1 for a 10× objective, 0.5 for 20×")
    parser.add_argument("--readout-ms", type=float, default=0.0)
    parser.add_argument("--speed", type=float, default=4.0, help="mean stage speed in mm/s")
    parser.add_argument("--frame-rate", type=float, default=30.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="also save a sweep as this OME-TIFF")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with open_slide(arguments.slide) as slide:
        camera = SimulatedCamera(slide, Optics(readout_s=arguments.readout_ms / 1000), arguments.seed)
        reports[arguments.report](camera, arguments)


if __name__ == "__main__":
    main()
