"""A case's frames, maps and labels as files that other programs open."""

import json
from pathlib import Path

from frozenread.atomic_io import make_directory, write_directory_atomically
from frozenread.cases.copies import CaseCopy, ImageCopy
from frozenread.cases.slides import SlideReference
from frozenread.errors import FrozenReadError
from frozenread.exports.tables import sanitize_file_stem
from frozenread.frames.conversion import add_alpha
from frozenread.labels.annotation import AnnotationSnapshot
from frozenread.labels.io.files import FORMATS, write_labels
from frozenread.labels.io.margin_file import write_margins
from frozenread.labels.io.masks import write_mask, write_ome_tiff
from frozenread.labels.measurements import Measurements
from frozenread.notices import RESEARCH_USE
from frozenread.rendering.text import format_map_source
from frozenread.typing import ProgressCallback, UInt8Array

FORMAT_VERSION = 1
BY_PATHOLOGIST = "Pathologist"


def export_frames(directory: Path, case: CaseCopy, progress: ProgressCallback | None = None) -> None:
    """Export the images, maps and labels of `case` to the new `directory`, reporting fractions to `progress`.

    Each study reader's masks have their own subdirectory, as `frozenread agreement` expects.
    """
    if not (case.fields or case.signed):
        raise FrozenReadError("This case has no frames to export.")
    readers = sorted({reader for field in case.fields for reader in field.study_readers})
    slides = {field.record.id: field.record.slide for field in case.fields}
    with write_directory_atomically(directory, private=True) as temporary_directory:
        for field_index, (number, field) in enumerate(case.list_numbered_fields()):
            if progress:
                progress(field_index / len(case.fields))
            _export_field(temporary_directory / _format_file_stem(number), field, case.get_measurements(field))
            # Numbered, since two names may differ only in what a file name cannot hold.
            for index, reader in enumerate(readers, 1):
                if (labels := field.get_labels(reader)) is not None:
                    make_directory(
                        reader_directory := temporary_directory / "readers" / f"{index} {sanitize_file_stem(reader)}"
                    )
                    write_mask(
                        reader_directory / f"{_format_file_stem(number)}.png", labels, field.record.exported_um_per_px
                    )
        for frame in case.list_superseded():
            make_directory(previous := temporary_directory / f"sign-out-{frame.sign_out}")
            measurements = frame.measurements if frame.drawn.reviewed else None
            stem = previous / _format_file_stem(frame.number)
            _export_annotation(stem, frame.drawn, frame.um_per_px, slides.get(frame.field_id), measurements)


def _format_file_stem(number: str) -> str:
    return f"frame-{number.replace('.', '-')}"


def _export_field(stem: Path, field: ImageCopy, measurements: Measurements | None) -> None:
    record, reading = field.record, field.reading
    image = add_alpha(field.pixels.get_pixels(), field.coverage)
    write_ome_tiff(stem.with_suffix(".ome.tif"), image, record.exported_um_per_px)
    if reading:
        _export_labels(
            stem, "model", reading.labels(), record.exported_um_per_px, format_map_source(reading), record.slide
        )
    metadata = {"objective": record.objective, "synthetic": record.synthetic, "model": reading and reading.summary()}
    _export_annotation(stem, field.drawn, record.exported_um_per_px, record.slide, measurements, **metadata)


def _export_annotation(
    stem: Path,
    snapshot: AnnotationSnapshot,
    um_per_px: float | None,
    slide: SlideReference | None,
    measurements: Measurements | None,
    **extra_metadata: object,
) -> None:
    if (labels := snapshot.get_reviewed_labels()) is not None:
        _export_labels(stem, "pathologist", labels, um_per_px, BY_PATHOLOGIST, slide)
    downsample = slide.downsample if slide else 1
    if snapshot.margins:
        write_margins(stem.with_suffix(".margins.geojson"), snapshot.margins, downsample)
    metadata = {
        "format_version": FORMAT_VERSION,
        "notice": RESEARCH_USE,
        "um_per_px": um_per_px,
        "downsample": downsample,
        "margin": snapshot.margins[0].points if snapshot.margins else (),
        "margins": [margin.to_summary() for margin in snapshot.margins],
        "rulers": snapshot.rulers,
        "pathologist": measurements and measurements.to_summary(),
        **extra_metadata,
    }
    stem.with_suffix(".json").write_text(json.dumps(metadata, indent=2), encoding="utf-8")


def _export_labels(
    stem: Path, tag: str, labels: UInt8Array, um_per_px: float | None, source: str, slide: SlideReference | None
) -> None:
    for suffix in FORMATS:
        write_labels(stem.with_suffix(f".{tag}{suffix}"), labels, um_per_px, source, slide)
