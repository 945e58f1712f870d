"""Loading and saving of network weights, and the floating-point precision of training."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.numpy import load_file, save

from frozenread.errors import FrozenReadError
from frozenread.models.loader import Model
from frozenread.training.processor import CPU_FEATURES

WEIGHTS, IMAGENET_FILE = "weights.safetensors", "model.safetensors"


def load_imagenet(network: Any, repository: str) -> None:
    """Load each layer of `network` that has the name of one in the timm `repository`, which is downloaded once."""
    cached_path = try_to_load_from_cache(repository, IMAGENET_FILE)  # hf_hub_download would contact the server anyway.
    try:
        weights = load_file(cached_path if isinstance(cached_path, str) else hf_hub_download(repository, IMAGENET_FILE))
    except OSError as error:
        raise FrozenReadError(f"The ImageNet weights ({repository}) could not be fetched from Hugging Face.") from error
    for layer in network.layers:
        keys = (f"{layer.name}.{part}" for part in ("gamma", "weight", "bias", "running_mean", "running_var"))
        if arrays := [weights[key] for key in keys if key in weights]:
            layer.set_weights([_convert_kernel(arrays[0], layer), *arrays[1:]][: len(layer.weights)])


def _convert_kernel(kernel: np.ndarray, layer: Any) -> np.ndarray:
    """Return a PyTorch `kernel` in the axis order of the Keras `layer`."""
    if kernel.ndim < 4:
        return kernel.T
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        return kernel.transpose(2, 3, 0, 1)
    # A stem that takes several images starts with the original's output for their mean.
    image_count = layer.kernel.shape[2] // kernel.shape[1]
    return np.asarray(np.tile(kernel.transpose(2, 3, 1, 0), (1, 1, image_count, 1)) / image_count)


def save_weights(network: Any, directory: Path, name: str = WEIGHTS) -> None:
    """Write the weights of `network` to `directory / name` as float16, keyed by their Keras paths."""
    (directory / name).write_bytes(save({weight.path: weight.numpy().astype(np.float16) for weight in network.weights}))


def load_weights(network: Any, model: Model, name: str = WEIGHTS) -> None:
    """Load into `network` the file `name` that `save_weights` wrote to the directory of `model`."""
    saved = load_file(model.directory / name) if name in model.manifest.sha256 else {}
    if not all(weight.path in saved and saved[weight.path].shape == weight.shape for weight in network.weights):
        raise FrozenReadError(f"The model in {model.directory} holds no weights for this recipe's network.")
    network.set_weights([saved[weight.path] for weight in network.weights])


def assign_variables(variables: Sequence[Any], arrays: Sequence[np.ndarray]) -> None:
    """Assign each of a checkpoint's `arrays` to the corresponding one of `variables`."""
    if [tuple(variable.shape) for variable in variables] != [array.shape for array in arrays]:
        raise FrozenReadError("The checkpoint belongs to another recipe's network; choose another --out.")
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)


@contextmanager
def use_training_precision(bfloat16: bool = False) -> Iterator[None]:
    """Seed the layers made in this context, which use mixed precision if `bfloat16` is set or the CPU supports it."""
    # bfloat16 trains half again as fast on a processor that has it, and many times slower on one that has not.
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy("mixed_bfloat16" if bfloat16 or CPU_FEATURES.get("AVX512BF16") else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy("float32")
