"""Stored schemas of an image's record and coverage mask."""

import zlib
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from frozenread.cases.image import ImageRecord
from frozenread.cases.records import Finding
from frozenread.cases.slides import SlideReference
from frozenread.typing import BoolArray, Shape

_PLACEHOLDER_UM_PER_PX = 1.0
"""What uncalibrated software writes. Releases up to 0.3.0 stored it without a flag."""


def encode_field_record(value: ImageRecord) -> dict[str, Any]:
    """Return `value` as JSON values."""
    return {
        "name": value.name,
        "shape": list(value.shape),
        "um_per_px": value.um_per_px,
        "objective": value.objective,
        "synthetic": value.synthetic,
        "first_call": value.first_call and value.first_call.value,
        "seen": value.seen,
        "added": value.added.isoformat(),
        "id": value.id,
        "scale_confirmed": value.scale_confirmed,
        "scale_overrides_estimate": value.scale_overrides_estimate,
        "slide": value.slide and _encode_slide(value.slide),
    }


def decode_field_record(record: dict[str, Any]) -> ImageRecord:
    """Return the `ImageRecord` that `record` encodes; raise ValueError, KeyError or TypeError if it is malformed."""
    height, width = record["shape"]
    um_per_px = None if record["um_per_px"] is None else float(record["um_per_px"])
    objective, first_call = record.get("objective"), record.get("first_call")
    is_placeholder = um_per_px == _PLACEHOLDER_UM_PER_PX and objective is None
    return ImageRecord(
        name=record["name"],
        shape=(int(height), int(width)),
        um_per_px=um_per_px,
        objective=objective,
        synthetic=bool(record.get("synthetic", False)),
        first_call=None if first_call is None else Finding(first_call),
        seen=bool(record.get("seen", False)),
        added=datetime.fromisoformat(record["added"]),
        id=record["id"],
        scale_confirmed=bool(record.get("scale_confirmed", not is_placeholder)),
        scale_overrides_estimate=bool(record.get("scale_overrides_estimate", False)),
        slide=_decode_slide(record["slide"]) if record.get("slide") else None,
    )


def _encode_slide(value: SlideReference) -> dict[str, Any]:
    return {
        "path": str(value.path),
        "fingerprint": value.fingerprint,
        "shape": list(value.shape),
        "downsample": value.downsample,
    }


def _decode_slide(record: dict[str, Any]) -> SlideReference:
    height, width = record["shape"]
    return SlideReference(
        Path(record["path"]), record["fingerprint"], (int(height), int(width)), int(record["downsample"])
    )


def encode_coverage(coverage: BoolArray) -> bytes:
    """Return the (H, W) boolean `coverage` as zlib-compressed bits in row-major order."""
    return zlib.compress(np.packbits(coverage).tobytes(), level=1)


def decode_coverage(data: bytes, shape: Shape) -> BoolArray:
    """Return the boolean mask of `shape` (H, W) in `data`, the result of `encode_coverage`."""
    bits = np.unpackbits(np.frombuffer(zlib.decompress(data), np.uint8))
    return bits[: shape[0] * shape[1]].reshape(shape).view(bool)
