"""The trainer of the `second-reader` recipes: from checked samples to an exported, calibrated model."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from frozenread.errors import FrozenReadError
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.inference.backend import Inputs
from frozenread.inference.cpu import make_graph_inputs
from frozenread.models.manifest import ModelManifest, Tiling
from frozenread.reading.reader import Reader
from frozenread.reading.tiling import pad_to_stride
from frozenread.tissue.stains import StainProfile, coefficients
from frozenread.training.calibration import MIN_FOCI_UM2, THRESHOLDS, calibrate_decision
from frozenread.training.data.batches import BatchGenerator
from frozenread.training.data.cache import CachedSample, cache_samples, map_cache_file
from frozenread.training.data.cut_paste import MAX_ZOOM
from frozenread.training.data.stain_targets import choose_targets
from frozenread.training.export.graphs import GRAPHS
from frozenread.training.export.three_views import ThreeViews, export_network
from frozenread.training.networks.novelty import fit_novelty_detector
from frozenread.training.networks.teacher import TEACHER_IMAGENET
from frozenread.training.networks.unetpp import IMAGENET, RECEPTIVE_RADIUS, build_network
from frozenread.training.networks.weights import save_weights
from frozenread.training.recipe import TrainingJob, select_evenly
from frozenread.training.recipes.second_reader import CELL, STRIDE, SecondReader
from frozenread.training.second_reader.fitting import TrainingData, TrainingModel, fit_network
from frozenread.training.second_reader.validation import fit_temperature

TILE_PX = 768
MONITORED_SAMPLE_COUNT = 150
"""Validation samples for the learning curve and the temperature. The decision rule is chosen on all of them."""
NOVELTY_CROP_COUNT = 2000
QUANTIZATION_SAMPLE_COUNT, CHECKED_SAMPLE_COUNT, EXAMPLE_SIDE = 96, 8, 256


def train_second_reader(recipe: SecondReader, job: TrainingJob) -> ModelManifest:
    """Train by `recipe`, write the model to `job.staging_directory`, and return its manifest."""
    with _prepare_data(recipe, job) as data:
        state, weights = fit_network(data, recipe, job)
        network = build_network()
        network.set_weights(weights)
        temperature = fit_temperature(data.validation, TrainingModel(network).iterate_logits(data.validation, recipe))
        generator = BatchGenerator(data.training, data.stain_targets, recipe)
        batches = map(generator.make_batch, range(min(state.steps, NOVELTY_CROP_COUNT // recipe.batch)))
        novelty_detector = fit_novelty_detector(network, batches)
        calibration = _make_examples(data.training, QUANTIZATION_SAMPLE_COUNT, data.stain_targets, recipe)
        checks = _make_examples(data.validation or data.training, CHECKED_SAMPLE_COUNT, data.stain_targets, recipe)

    save_weights(network, job.staging_directory)
    views = ThreeViews(network, temperature, novelty_detector)
    differences = export_network(views, job.staging_directory, calibration, checks)
    teacher = {"teacher": TEACHER_IMAGENET} if recipe.teacher_steps else {}
    manifest = job.write_manifest(
        state,
        {"encoder": IMAGENET, **teacher, "temperature": temperature, "export": differences},
        um_per_px=recipe.um_per_px,
        um_per_px_range=recipe.um_per_px_range,
        coarsest_negative_um_per_px=recipe.coarsest_negative_um_per_px,
        stain_targets=data.stain_targets,
        tiling=Tiling(cell=CELL, stride=STRIDE, tile=TILE_PX, margin=RECEPTIVE_RADIUS),
        threshold=THRESHOLDS[0],
        min_focus_um2=MIN_FOCI_UM2[0],
        graphs=GRAPHS,
    )
    return manifest.model_copy(update=calibrate_decision(Reader(job.staging_directory, "cpu"), job.validation))


@contextmanager
def _prepare_data(recipe: SecondReader, job: TrainingJob) -> Iterator[TrainingData]:
    with tempfile.TemporaryDirectory(dir=job.directory, ignore_cleanup_errors=True) as name:
        directory, finest_um_per_px = Path(name), recipe.um_per_px / MAX_ZOOM
        try:
            training = cache_samples(job.training, finest_um_per_px, directory / "train", recipe.by_nuclei, job.report)
            if not any(sample.cancer and not sample.needs_labels for sample in training):
                raise FrozenReadError("The cancer in the training masks is all glass, or too small to learn from.")
            monitored = select_evenly(job.validation, MONITORED_SAMPLE_COUNT)
            validation = cache_samples(monitored, finest_um_per_px, directory / "val", False, job.report)
            inherited_targets = job.start and job.start.manifest.stain_targets
            targets = job.stain_targets or inherited_targets or choose_targets(sample.stains for sample in training)
            yield TrainingData(training, validation, targets, directory)
        finally:
            map_cache_file.cache_clear()


def _make_examples(
    samples: Sequence[CachedSample], count: int, targets: Sequence[StainProfile], recipe: SecondReader
) -> list[Inputs]:
    """Return graph inputs from the corners of `count` evenly spaced samples."""
    examples = []
    for sample in select_evenly(samples, count):
        corner = sample.pixels.load()[:EXAMPLE_SIDE, :EXAMPLE_SIDE]
        pixels = resize_image(corner, scale_shape(corner.shape[:2], sample.um_per_px / recipe.um_per_px))
        matrices = coefficients(sample.stains or targets[0], targets)
        examples.append(make_graph_inputs(pad_to_stride(pixels, STRIDE), sample.white, *matrices))
    return examples
