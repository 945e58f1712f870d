"""Kills a process that edits a workspace at random times, and checks that no acknowledged change is lost.

python -m benchmarks.kills [KILLS]
"""

import multiprocessing
import random
import sys
import time
import zlib
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import print_metric
from frozenread.cases import pixels
from frozenread.cases.records import Call, Details, Finding
from frozenread.errors import FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import rasterize_stroke
from frozenread.labels.raster import CANCER
from frozenread.session.workspace import UNASSIGNED, Workspace
from tests.support.readings import make_reading

SHAPE = (150, 200)
KILLS_PER_STORE = 10
MAX_WORKER_LIFETIME_S = 0.6


def run_kill_trials(kills: int, seed: int) -> Counter:
    """Run `kills` trials from `seed`; count kills, kills with unsaved work, acknowledged changes and failures."""
    context, rng, counts = multiprocessing.get_context("forkserver"), random.Random(seed), Counter()
    context.set_forkserver_preload(["frozenread.session.workspace", "tests.support.readings"])
    while counts["kills"] < kills:
        with TemporaryDirectory() as directory:
            state = {}
            for _ in range(min(KILLS_PER_STORE, kills - counts["kills"])):
                messages = _run_until_killed(context, Path(directory), rng)
                stored_state, is_intact = _reopen_store(Path(directory))
                counts += _check_recovery(state, messages, stored_state) + Counter(kills=1, damaged=not is_intact)
                state = stored_state
    return counts


def _run_until_killed(context, directory, rng):
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=_run_worker, args=(directory, rng.random(), sender))
    worker.start()
    sender.close()
    receiver.recv()
    messages, deadline = [], time.monotonic() + rng.uniform(0, MAX_WORKER_LIFETIME_S)
    while (remaining_s := deadline - time.monotonic()) > 0:
        if receiver.poll(remaining_s):
            messages.append(receiver.recv())
    worker.kill()
    worker.join()
    assert worker.exitcode == -9, "the worker failed by itself"
    with suppress(EOFError, OSError):
        while True:
            messages.append(receiver.recv())
    return messages


def _check_recovery(start, messages, stored_state) -> Counter:
    """Each thing must be found as it was at the last acknowledgement, or as it was at some moment after that."""
    possible, counts = [start], Counter()
    for message in messages:
        if message == "saved":
            counts["acknowledged"] += len(possible) - 1
            possible = possible[-1:]
        else:
            possible.append(message)
    counts["mid_work"] = len(possible) > 1
    counts["lost"] = sum(
        all(state.get(key) != stored_state.get(key) for state in possible) for key in {*possible[0], *stored_state}
    )
    return counts


def _reopen_store(directory):
    with closing(Workspace(directory)) as workspace:
        with workspace.store.open_read_transaction() as db:
            is_intact = db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        files = [workspace.store.load(case.id) for case in workspace.store.search_cases()]
        return _get_state(workspace, files, {}), is_intact


def _get_state(workspace, files, checksums):
    state = {file.id: file.case for file in files} | {("open", file.id): True for file in workspace.open_cases}
    for field in [*workspace.unassigned, *(field for file in files for field in file.fields)]:
        if field.id not in checksums:
            checksums[field.id] = zlib.crc32(field.load_frame().pixels)
        state[field.id] = checksums[field.id], field.part_id, field.record
        state["labels", field.id] = zlib.crc32(field.get_annotation().take_snapshot().to_bytes())
        state["reading", field.id] = field.reading and zlib.crc32(field.reading.cancer)
    return state


def _run_worker(directory, seed, pipe):
    pixels.STRIP_BYTES = 30_000  # so that small frames can also be partly written
    pipe.send("started")
    workspace, rng, checksums = Workspace(directory), random.Random(seed), {}
    reopened = {file.id: file for file in workspace.open_cases}
    files = [reopened.get(case.id) or workspace.store.load(case.id) for case in workspace.store.search_cases()]
    while True:
        # The lock ensures that a change is announced before it can be written.
        with workspace.write_queue.batch_lock:
            with suppress(FrozenReadError):
                _apply_random_change(workspace, files, rng)
            pipe.send(_get_state(workspace, files, checksums))
        if rng.random() < 0.2:
            workspace.flush()
        time.sleep(rng.expovariate(300))
        if workspace.write_queue.is_saved:
            pipe.send("saved")


def _apply_random_change(workspace, files, rng):
    if not workspace.open_cases or rng.random() < 0.02:
        files.append(workspace.new_case(Details(f"27-{rng.randrange(9999)}", "H 1", pathologist="P")))
        return
    file, noise = rng.choice(workspace.open_cases), np.random.default_rng(rng.randrange(2**32))
    part = rng.choice(file.case.parts).id
    if not workspace.list_all_fields() or rng.random() < 0.08:
        workspace.add_field(
            Frame(noise.integers(0, 256, (*SHAPE, 3), np.uint8), 0.5), rng.choice([part, part, UNASSIGNED])
        )
        return
    field = rng.choice(workspace.list_all_fields())
    annotation, ends = field.get_annotation(), [tuple(noise.uniform(0, 150, 2)) for _ in range(2)]
    changes = {
        lambda: annotation.paint_region(rasterize_stroke(*ends, 9, SHAPE), CANCER): 30,
        annotation.undo: 10,
        annotation.redo: 5,
        lambda: annotation.add_margin(ends): 5,
        lambda: field.accept_reading(make_reading(field, noise.random((15, 20)) > 0.9)): 10,
        lambda: field.set_scale(rng.uniform(0.2, 2)): 3,
        lambda: file.set_details(replace(file.case.details, question=str(rng.random()))): 8,
        lambda: file.set_call(part, Call(rng.choice(list(Finding)))): 4,
        lambda: file.start_amendment("a slip") if file.case.frozen else file.sign_out(): 3,
        lambda: workspace.move_field([field], rng.choice([part, UNASSIGNED])): 5,
        lambda: workspace.delete_field(field): 2,
        lambda: workspace.close_case(file): 0.5,
        lambda: (workspace.delete_case(file), files.remove(file)): 0.5,
    }
    rng.choices(list(changes), list(changes.values()))[0]()


if __name__ == "__main__":
    result = run_kill_trials(int(sys.argv[1]) if len(sys.argv) > 1 else 200, seed=0)
    print_metric("Kills (SIGKILL)", result["kills"], "", "at least 200")
    print_metric("  of which with work not yet saved", result["mid_work"], "")
    print_metric("Changes acknowledged as saved", result["acknowledged"], "")
    print_metric("Values lost or altered", result["lost"], "", "0")
    print_metric("Stores that failed SQLite's integrity check", result["damaged"], "", "0")
    sys.exit(bool(result["lost"] or result["damaged"]))
