"""Frames and cases for the tests of the store, and a disk that can be made to fail."""

import numpy as np

from frozenread.cases.records import Call, Details, Finding
from frozenread.cases.store import writer
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import rasterize_stroke
from frozenread.labels.raster import CANCER
from tests.support.readings import make_reading

SHAPE = (60, 80)


def make_noise_frame(seed=0, shape=SHAPE, name="field.tif"):
    return Frame(np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8), 0.5, name)


def add_reading(field, cancer=True, reason_text=None):
    mask = np.zeros(field.shape, bool)
    mask[10:30, 20:50] = cancer
    return field.accept_reading(make_reading(field, mask, reason_text=reason_text))


def paint_stroke(annotation, y=45):
    annotation.paint_region(rasterize_stroke((5, y), (70, y), 5, annotation.shape), CANCER)


def start_case(workspace, accession="27-0142", **details):
    """A case that is receiving; gives it and the id of its part."""
    file = workspace.new_case(Details(accession, **{"second_identifier": "H 4711", "pathologist": "P"} | details))
    return file, file.case.parts[0].id


def sign_out_case(file):
    for part in file.case.parts:
        file.set_call(part.id, Call(Finding.POSITIVE, "Adenocarcinoma", "the surgeon"))
    file.sign_out()


class FaultyDisk:
    """Has SQLite itself refuse writes, with the error of a full disk or of a read-only file, from the next desk on."""

    def __init__(self, monkeypatch):
        self._open, self._rule, self._connections = writer.open_for_writing, "", []
        monkeypatch.setattr(writer, "open_for_writing", self._connect)

    def simulate_full(self):
        self._impose("PRAGMA max_page_count = 1")

    def simulate_read_only(self):
        self._impose("PRAGMA query_only = ON")

    def clear_fault(self):
        self._rule = ""

    def _impose(self, rule):
        """After a flush, when the saving thread has its connection and is idle."""
        self._rule = rule
        self._connections[-1].execute(rule)

    def _connect(self, path):
        self._connections.append(self._open(path))
        self._connections[-1].execute(self._rule)
        return self._connections[-1]
