"""Cases with known contents, for the tests of the report and the exports."""

from datetime import UTC, datetime, timedelta

import numpy as np

from frozenread.cases.records import Call, Details, Finding, Primary
from frozenread.frames.frame import Frame
from tests.support.readings import make_reading

HOSTILE = "O'Brien <b>=SUM(A1) ../Čačić"
SHAPE = (150, 200)
UM_PER_PX = 10.0
RECEIVED = datetime(2026, 3, 9, 12, tzinfo=UTC)


def make_box_labels(top, bottom, left, right):
    labels = np.zeros(SHAPE, np.uint8)
    labels[top:bottom, left:right] = 255
    return labels


MAP = make_box_labels(20, 60, 120, 180)
OWN = make_box_labels(50, 100, 70, 120)
"""0.25 mm², whose left edge is 0.6 mm from `MARGIN`."""
MARGIN = ((10, 0), (10, 150))


def add_field(workspace, part, model_map=MAP, own=None, um_per_px=UM_PER_PX, synthetic=False):
    """A frame that the second reader has read unless `model_map` is None, and that the pathologist labelled `own`."""
    pixels = np.random.default_rng(len(workspace.list_all_fields())).integers(170, 230, (*SHAPE, 3), np.uint8)
    frame = Frame(pixels, um_per_px, f"{HOSTILE}.png", synthetic)
    field = workspace.add_field(frame, part.id)
    if model_map is not None:
        field.accept_reading(make_reading(frame, model_map == 255))
    if own is not None:
        field.get_annotation().set_labels(own)
    return field


def add_case(workspace, accession="27-0142", second=HOSTILE, call=Finding.POSITIVE, minutes=12):
    """A case of one part, without frames."""
    details = Details(accession, second, "Theatre 4", "Metastasis?", Primary.COLORECTAL, "sigmoid", False, "Dr Đurić")
    file = workspace.new_case(details)
    part = file.case.parts[0]
    if call:
        file.set_call(part.id, Call(call, "Adenocarcinoma", "Mr Ōtsuka"))
    file.set_times(part.id, RECEIVED, RECEIVED + timedelta(minutes=minutes) if call else None)
    return file, part
