"""The trainer of the patch classifier: fitting from frame labels, and export as an ONNX graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from keras import ops

from frozenread.errors import FrozenReadError
from frozenread.inference.backend import Inputs
from frozenread.inference.cpu import make_graph_inputs
from frozenread.models.manifest import Graphs, ModelManifest
from frozenread.tissue.nuclei import TARGET
from frozenread.tissue.stains import coefficients
from frozenread.tissue.tissue_map import COARSEST_UM_PER_PX
from frozenread.training.checkpoints import CHECKPOINT
from frozenread.training.export.graphs import GRAPHS, check_graphs, compute_first_outputs, write_graph
from frozenread.training.networks.views import compute_normalized_view, make_graph_signature
from frozenread.training.papers.salvi.data import LabeledFrame, Strategy, analyze_frames
from frozenread.training.papers.salvi.features import FeatureCache
from frozenread.training.papers.salvi.fitting import fit_classifier
from frozenread.training.papers.salvi.inception import IMAGENET, build_backbone
from frozenread.training.papers.salvi.learner import Learner
from frozenread.training.recipe import TrainingJob, select_evenly
from frozenread.training.recipes.salvi import Classifier

CHECKED_FRAMES = 4
FINEST_UM_PER_PX = 0.08
MAX_COARSENESS_RATIO = 1.4
"""A frame's pixel size may exceed the network's, or the coarsest training frame's, by this factor."""
MAJORITY_VOTE_LIMITATION = "It calls a whole field by the majority of its patches, so it can miss a small deposit."


def train(recipe: Classifier, job: TrainingJob) -> ModelManifest:
    """Train the classifier of `recipe` on `job`, write the model, and return its manifest."""
    if job.stain_targets:
        raise FrozenReadError("A classifier normalises to its own stain target; leave out --target.")
    training, validation = (analyze_frames(samples, recipe, job.report) for samples in (job.training, job.validation))
    learner = Learner(recipe, Strategy(), FeatureCache(recipe, job.directory))
    run = fit_classifier(
        learner, training, validation, job.directory / CHECKPOINT, job.identity, job.minutes, job.watch, job.report
    )

    job.report("Exporting", 0)
    checked = select_evenly([frame for frame in validation if frame.selection.selected], CHECKED_FRAMES)
    agreement = export_classifier(
        learner, job.staging_directory, [_make_first_patch_inputs(frame, recipe) for frame in checked]
    )
    coarsest = MAX_COARSENESS_RATIO * max(recipe.um_per_px, *(frame.um_per_px for frame in training))
    manifest = job.write_manifest(
        run,
        {"encoder": IMAGENET, "patches": sum(len(frame.selection.selected) for frame in training), "export": agreement},
        um_per_px=recipe.um_per_px,
        um_per_px_range=(FINEST_UM_PER_PX, min(round(coarsest, 1), COARSEST_UM_PER_PX)),
        stain_estimator="scan",
        stain_targets=(TARGET,),
        views=1,
        protocol="patches",
        patching=recipe.rule,
        threshold=0.5,
        min_focus_um2=0,
        graphs=FLOAT_ONLY,
    )
    return manifest.model_copy(update={"limits": (*manifest.limits, MAJORITY_VOTE_LIMITATION)})


def _make_first_patch_inputs(frame: LabeledFrame, recipe: Classifier) -> Inputs:
    image = next(Strategy(normalised=False).iterate_images(frame, frame.selection.selected, recipe))
    return make_graph_inputs(image, frame.white, *coefficients(frame.stains or TARGET, [TARGET]))


FLOAT_ONLY = Graphs(float32=GRAPHS.float32)
"""There is no int8 graph: it biases every pooled feature slightly, and the summed bias changes verdicts."""


class PatchScore(keras.layers.Layer):  # type: ignore[misc]
    """Maps uint8 pixels, the white point and the stain coefficients to patch probabilities, (batch, 1, 1, 1)."""

    def __init__(self, backbone: Any, head: Any) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def call(self, pixels: Any, white: Any, unmixing: Any, mixing: Any) -> Any:
        logits = self.head(self.backbone(compute_normalized_view(pixels, white, unmixing, mixing)))
        return ops.reshape(ops.sigmoid(logits), (-1, 1, 1, 1))

    def compute_output_spec(self, *_: Any) -> Any:
        return keras.KerasTensor((None, 1, 1, 1))


def export_classifier(learner: Learner, directory: Path, checks: Sequence[Inputs]) -> dict[str, float]:
    """Write the graph of `learner` to `directory`, and return its difference from Keras on the inputs `checks`."""
    backbone = build_backbone(learner.recipe.side, learner.recipe.pooled)
    backbone.set_weights(learner.backbone.get_weights())
    inputs = make_graph_signature(targets=1)
    model = keras.Model(inputs, PatchScore(backbone, learner.head)(*inputs))
    expected = compute_first_outputs(model, checks)
    write_graph(model, directory / FLOAT_ONLY.float32)
    return check_graphs(directory, checks, expected)
