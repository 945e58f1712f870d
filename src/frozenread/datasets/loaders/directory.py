"""Directories of images, labelled by mask files or by subdirectory names."""

import re
from pathlib import Path

from frozenread.datasets.loaders.spellings import SPLIT_SPELLINGS
from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import is_frame_file

_MASK_ENDING = re.compile(r"[._-]mask$")
_IMAGE_DIRECTORY, _MASK_DIRECTORY = "images", "masks"
_LABEL_DIRECTORIES = {"cancer": True, "benign": False}


def read_directory(directory: Path, um_per_px: float | None) -> list[Sample]:
    """List the samples under `directory`, with the pixel size `um_per_px` in µm (None uses each file's).

    An image's mask has the same name, in a `masks` directory or as `NAME.mask.png` beside the image. Images under a
    directory named cancer or benign need no mask. A directory named train, val or test gives the split. Any other
    directory name is the patient; without one, each image is a separate patient.
    """
    images: dict[tuple[str, ...], Path] = {}
    masks: dict[tuple[str, ...], Path] = {}
    for path in sorted(filter(is_frame_file, directory.rglob("[!.]*"))):
        *directories, stem = (part.casefold() for part in path.relative_to(directory).with_suffix("").parts)
        if any(name.startswith(".") for name in directories):
            continue
        key = (
            *(name for name in directories if name not in (_IMAGE_DIRECTORY, _MASK_DIRECTORY)),
            _MASK_ENDING.sub("", stem),
        )
        paths_by_key = masks if _MASK_DIRECTORY in directories or _MASK_ENDING.search(stem) else images
        if paths_by_key.setdefault(key, path) != path:
            raise FrozenReadError(f"{paths_by_key[key]} and {path} share a name, so images and masks cannot be paired.")
    if unpaired_keys := sorted(masks.keys() - images.keys()):
        raise FrozenReadError(f"{masks[unpaired_keys[0]]} has no image.")
    samples = []
    for key, image in images.items():
        split = next((SPLIT_SPELLINGS[name] for name in key[:-1] if name in SPLIT_SPELLINGS), None)
        patient = next((name for name in key[:-1] if name not in SPLIT_SPELLINGS | _LABEL_DIRECTORIES), "/".join(key))
        cancer = None if key in masks else _get_directory_label(image, key[:-1])
        location = (directory.name / image.parent.relative_to(directory)).as_posix()
        samples.append(Sample(location, image, masks.get(key), cancer, patient, split, um_per_px, "unnamed"))
    return samples


def _get_directory_label(image: Path, directories: tuple[str, ...]) -> bool:
    labels = {_LABEL_DIRECTORIES[name] for name in directories if name in _LABEL_DIRECTORIES}
    if not labels:
        raise FrozenReadError(f"{image} has no mask, and is not in a folder called benign or cancer.")
    if len(labels) > 1:
        raise FrozenReadError(f"{image} is in both a benign and a cancer folder.")
    return labels.pop()
