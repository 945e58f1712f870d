"""CoCaHis.hdf5 (Sitnik et al. 2021): download, lazy loading, and verification against the published figures."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from frozenread.atomic_io import make_directory, write_atomically
from frozenread.datasets.metrics import format_score
from frozenread.datasets.sample import SPLITS, Sample
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import to_rgb
from frozenread.frames.formats.container import UnsupportedImageError, check_size
from frozenread.frames.frame import Frame
from frozenread.labels.agreement import VoteCounts, compute_kappa_from_counts
from frozenread.labels.raster import CANCER
from frozenread.typing import UInt8Array

SUFFIXES = (".hdf5", ".h5")
UM_PER_PX = 0.33
"""The side of the paper's pixel footprint of 0.1098 µm²."""
VIEWS = ("HE/raw", "HE/sn1", "HE/sn2")
ANNOTATORS = tuple(f"GT/GT{number}" for number in range(1, 8))
MAJORITY = "GT/GT_majority_vote"
FRAME_KAPPAS = {23: "0.3805", 58: "0.8829"}
"""The published Fleiss' kappa by image number."""

URL = "http://cocahis.irb.hr/wp-content/uploads/2020/12/CoCaHis.hdf5"
MD5 = "08fb7f767824de2aed8dd174d4b15ed7"
FILE_NAME = "CoCaHis.hdf5"
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class CocahisSample(Sample):
    """A CoCaHis frame, labelled with the annotators' majority vote."""

    number: str
    """The image's `image_num` attribute."""

    def load(self) -> tuple[Frame, UInt8Array]:
        return Frame(self.read_stack(VIEWS[0]), self.um_per_px, self.location), self.read_stack(MAJORITY)

    def stored_views(self) -> tuple[UInt8Array, UInt8Array]:
        return self.read_stack(VIEWS[1]), self.read_stack(VIEWS[2])

    def annotations(self) -> dict[str, UInt8Array]:
        return {name.removeprefix("GT/"): self.read_stack(name) for name in ANNOTATORS}

    def read_stack(self, stack: str) -> UInt8Array:
        """Return this frame of the HDF5 dataset `stack`: (H, W, 3) RGB for a view, otherwise an (H, W) label image."""
        with _open_hdf5(self.image, self.location) as file:
            values = file[stack][self.index]
        return to_rgb(values) if stack in VIEWS else (values > 0).view(np.uint8) * np.uint8(CANCER)


def is_cocahis(path: Path) -> bool:
    """Return True if `path` has an HDF5 suffix."""
    return path.suffix.lower() in SUFFIXES


def read_cocahis(path: Path, um_per_px: float | None) -> list[CocahisSample]:
    """List the samples in the file at `path` without reading pixels. `um_per_px`, in µm, overrides `UM_PER_PX`."""
    with _open_hdf5(path, path.name) as file:
        frame_count = get_stack_shape(path)[0]
        columns = [
            _read_attribute(path, file, name, frame_count) for name in ("train_test_split", "patient_num", "image_num")
        ]
    samples = []
    for index, (split, patient, number) in enumerate(zip(*columns, strict=True)):
        location = f"{path.name}, frame {index + 1}"
        if split not in SPLITS:
            raise FrozenReadError(f"{location}: the split {split!r} is not one of {', '.join(SPLITS)}.")
        sample_um_per_px = um_per_px or UM_PER_PX
        samples.append(
            CocahisSample(location, path, path, None, patient, split, sample_um_per_px, "cocahis", index, number=number)
        )
    return samples


def get_stack_shape(path: Path) -> tuple[int, int, int]:
    """Return (frame count, height, width) of the file at `path`, after checking that every stack has that shape."""
    with _open_hdf5(path, path.name) as file:
        shapes = {name: getattr(file.get(name), "shape", None) for name in (*VIEWS, *ANNOTATORS, MAJORITY)}
    image_shape: tuple[int, ...] = shapes[VIEWS[0]] or ()
    for name, shape in shapes.items():
        if shape is None:
            raise FrozenReadError(f"{path.name} is not laid out like CoCaHis: it has no {name}.")
        if (
            len(image_shape) != 4
            or not all(image_shape)
            or shape != ((*image_shape[:3], 3) if name in VIEWS else image_shape[:3])
        ):
            raise FrozenReadError(f"{path.name} is not laid out like CoCaHis: {name} has the shape {shape}.")
    try:
        check_size((image_shape[1], image_shape[2]))
    except UnsupportedImageError as error:
        raise FrozenReadError(f"A frame of {path.name} {error}.") from None
    return image_shape[0], image_shape[1], image_shape[2]


def _read_attribute(path: Path, file: Any, name: str, frame_count: int) -> list[str]:
    values = np.ravel(file["HE"].attrs.get(name, ())).tolist()
    if len(values) != frame_count:
        raise FrozenReadError(f"{path.name} has {frame_count} frames, but {len(values)} values of {name}.")
    return [normalize_name(value) for value in values]


def normalize_name(value: object) -> str:
    """Return the canonical form of the identifier `value`, in which 7, 7.0, "7" and b"07" are equal."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = normalize("NFKC", text).strip().casefold()
    digits = text.removesuffix(".0")
    return str(int(digits)) if digits.isdecimal() else text


@contextmanager
def _open_hdf5(path: Path, location: str) -> Iterator[Any]:
    import h5py  # Deferred: the import is slow, and most data sets are tables.

    if not path.is_file():
        raise FrozenReadError(f"{path} was not found.")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, IndexError, RuntimeError) as error:
        raise FrozenReadError(f"{location} is incomplete, damaged or locked; download or copy it again.") from error


@dataclass(frozen=True)
class Fact:
    """A published figure and the value measured in a file, both formatted to the paper's precision."""

    name: str
    published: str
    found: str

    @property
    def is_reproduced(self) -> bool:
        return self.found == self.published


def check_facts(samples: Sequence[Sample]) -> list[Fact]:
    """Measure each published figure from the labels of `samples`. The result is empty for other data sets."""
    frames = [sample for sample in samples if isinstance(sample, CocahisSample)]
    if not frames:
        return []
    frame_count, height, width = get_stack_shape(frames[0].image)
    splits = [frame.split for frame in frames]
    cancer_pixel_count = sum(int(np.count_nonzero(frame.read_stack(MAJORITY))) for frame in frames)
    rating_counts = [VoteCounts.from_labels(list(frame.annotations().values())).count_ratings() for frame in frames]
    facts = [
        Fact("frames", "82 of 1388 × 1037", f"{frame_count} of {width} × {height}"),
        Fact("patients", "19", str(len({frame.patient for frame in frames}))),
        Fact("train and test frames", "58 and 24", f"{splits.count('train')} and {splits.count('test')}"),
        Fact("cancer pixels", "32.75%", f"{cancer_pixel_count / (frame_count * height * width):.2%}"),
        Fact("Fleiss' kappa", "0.74", format_score(compute_kappa_from_counts(rating_counts), 2)),
    ]
    for number, published in FRAME_KAPPAS.items():
        # The paper does not state whether its numbers are positions or `image_num`, so either may match.
        measured = [
            format_score(compute_kappa_from_counts([counts]), 4)
            for frame, counts in zip(frames, rating_counts, strict=True)
            if frame.number == str(number) or frame.index + 1 == number
        ]
        facts.append(
            Fact(f"kappa of image {number}", published, published if published in measured else [*measured, "-"][0])
        )
    return facts


def describe_facts(facts: Sequence[Fact]) -> str:
    """Return a message for the user that says which of `facts` differ from the paper."""
    if all(fact.is_reproduced for fact in facts):
        return f"This file has the known facts of CoCaHis ({'; '.join(f'{fact.name} {fact.found}' for fact in facts)})."
    differences = "; ".join(
        f"{fact.name} {fact.found}, not {fact.published}" for fact in facts if not fact.is_reproduced
    )
    return f"This file is laid out like CoCaHis, but differs from the paper: {differences}."


def download_cocahis(directory: Path, url: str | None = None) -> Path:
    """Download CoCaHis into `directory`, verify its MD5, and return its path. `url` selects a mirror.

    An existing file is verified and never overwritten.
    """
    import pooch

    path = directory / FILE_NAME
    if path.exists():
        if not _has_published_md5(path):
            raise FrozenReadError(f"{path} is already there and has another MD5; move it, or choose another --out.")
        return path
    make_directory(directory)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        try:
            pooch.HTTPDownloader(progressbar=True, chunk_size=_CHUNK_BYTES)(url or URL, file, None)
        except OSError as error:  # The exceptions of `requests` derive from OSError.
            raise FrozenReadError(
                f"The download from {url or URL} failed: {_describe_download_error(error)}."
            ) from error
        if not _has_published_md5(temporary_path):
            raise FrozenReadError("The downloaded file does not have CoCaHis's MD5, so it was not kept; try again.")
    return path


def _has_published_md5(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "md5").hexdigest() == MD5
    except OSError as error:
        raise FrozenReadError(f"{path} cannot be opened: {error.strerror}.") from error


def _describe_download_error(error: OSError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return error.strerror or "the server could not be reached, or the connection broke"
