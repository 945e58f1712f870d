"""The order of readings, without a window."""

import queue

import pytest

from frozenread.session.scheduler import ReadingScheduler
from frozenread.session.tasks import TaskRunner
from frozenread.session.workspace import UNASSIGNED
from tests.support.consultations import start_case
from tests.support.window import TIMEOUT_MS, StubReader, make_frame


class Harness:
    """A scheduler whose main-thread callbacks run only within `run_until_idle`."""

    def __init__(self, workspace):
        self.callbacks, self.errors, self.reader = queue.SimpleQueue(), [], StubReader()
        self.tasks = TaskRunner(self.errors.append, self.callbacks.put)
        self.scheduler = ReadingScheduler(workspace, self.tasks)
        self.scheduler.failed.connect(self.errors.append)
        self.scheduler.load_reader(lambda: self.reader)

    def run_until_idle(self):
        while self.tasks.jobs or not self.callbacks.empty():
            self.callbacks.get(timeout=TIMEOUT_MS / 1000)()


@pytest.fixture
def harness(workspace):
    harness = Harness(workspace)
    yield harness
    harness.tasks.close()


def test_the_current_image_is_read_first_then_its_part_then_the_rest(workspace, harness):
    workspace.add_field(make_frame(um_per_px=0.3), UNASSIGNED)
    _, part_id = start_case(workspace)
    workspace.add_field(make_frame(um_per_px=0.2), part_id)
    workspace.add_field(make_frame(um_per_px=0.1), part_id)
    harness.run_until_idle()
    assert harness.reader.scales == [0.1, 0.2, 0.3]


def test_a_failed_reading_is_repeated_only_on_request(workspace, harness):
    read, harness.reader.read = harness.reader.read, lambda *_: 1 / 0
    field = workspace.add_field(make_frame(), UNASSIGNED)
    harness.run_until_idle()
    assert len(harness.errors) == 1 and "ZeroDivisionError" in harness.scheduler.get_failure(field)
    harness.reader.read = read
    workspace.add_field(make_frame(), UNASSIGNED)
    harness.run_until_idle()
    assert field.reading is None
    harness.scheduler.queue_field(field)
    harness.run_until_idle()
    assert field.reading is not None
