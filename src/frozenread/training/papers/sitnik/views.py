"""The three views of a training frame, their stain targets, and the manifest settings that reproduce them."""

from collections.abc import Sequence
from statistics import median_low
from typing import Any, cast

import numpy as np

from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.models.manifest import ModelManifest
from frozenread.tissue.stains import StainProfile, estimate_stains, recolor_to_target
from frozenread.tissue.white_point import estimate_white_point
from frozenread.training.data.stain_targets import choose_targets
from frozenread.training.recipe import TrainingJob, TrainingState, select_evenly
from frozenread.typing import UInt8Array

TARGET_SAMPLE_SIZE = 200
"""Number of frames from which the stain targets are chosen; more would not change what is typical."""
PURE_WHITE = np.full(3, 255, np.float32)
"""The white point of a normalised view, which is rendered from its target's stains under pure white light."""


def select_stain_targets(job: TrainingJob) -> tuple[StainProfile, StainProfile]:
    """Return the two stain targets for `job`.

    They are estimated from the data set's stored views if it has any. Otherwise they are the user's, or those of two
    well-stained training frames.
    """
    samples = select_evenly(job.training, TARGET_SAMPLE_SIZE)
    stored = filter(None, (sample.stored_views() for sample in samples))
    fits = [[estimate_stains(view, PURE_WHITE) for view in views] for views in stored]
    if pairs := [(first, second) for first, second in fits if first and second]:
        if job.stain_targets:
            raise FrozenReadError("This recipe learns from the data set's own normalised views; leave out --target.")
        first, second = map(_compute_median_profile, zip(*pairs, strict=True))
        return first, second
    images = (sample.load()[0].pixels for sample in samples)
    return job.stain_targets or choose_targets(estimate_stains(each, estimate_white_point(each)) for each in images)


def load_views(sample: Sample, targets: Sequence[StainProfile]) -> tuple[UInt8Array, UInt8Array]:
    """Return the (3, H, W, 3) uint8 views of `sample` for the stain `targets`, and its (H, W) labels."""
    frame, labels = sample.load()
    if stored := sample.stored_views():
        return np.stack([frame.pixels, *stored]), labels
    white = estimate_white_point(frame.pixels)
    stains = estimate_stains(frame.pixels, white) or targets[0]
    return np.stack(
        [frame.pixels, *(recolor_to_target(frame.pixels, white, stains, target) for target in targets)]
    ), labels


def _compute_median_profile(profiles: Sequence[StainProfile]) -> StainProfile:
    vectors = np.median([profile.vectors for profile in profiles], axis=0)
    haematoxylin, eosin = map(tuple, (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).tolist())
    maxima = np.median([profile.maxima for profile in profiles], axis=0)
    return StainProfile((haematoxylin, eosin), tuple(maxima.tolist()))


MAX_SCALE_RATIO = 2
"""Frames are not resampled, so one whose pixel size is beyond this factor of the training range is declined."""
MIN_FOCUS_UM2 = 1000
"""About one small gland. It affects only the verdict; the map keeps every pixel."""


def write_paper_manifest(
    job: TrainingJob,
    run: TrainingState,
    training: dict[str, Any],
    targets: tuple[StainProfile, StainProfile],
    **settings: Any,
) -> ModelManifest:
    """Write the manifest of `job` for the paper's protocol: native scale, stored views, and every pixel scored.

    `targets` are the stain targets; `run`, `training` and `settings` are passed to `TrainingJob.write_manifest`.
    """
    sizes = [cast(float, sample.um_per_px or sample.load()[0].um_per_px) for sample in job.training]
    return job.write_manifest(
        run,
        training,
        um_per_px=median_low(sizes),
        um_per_px_range=(min(sizes) / MAX_SCALE_RATIO, max(sizes) * MAX_SCALE_RATIO),
        native_scale=True,
        every_pixel=True,
        takes_stored_views=True,
        stain_targets=targets,
        threshold=0.5,
        min_focus_um2=MIN_FOCUS_UM2,
        **settings,
    )
