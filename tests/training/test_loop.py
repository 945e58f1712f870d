from itertools import count, islice

import numpy as np
import pytest

from frozenread import FrozenReadError
from frozenread.training import checkpoints, loop
from frozenread.training.recipe import TrainingState


@pytest.fixture
def run_loop(monkeypatch):
    """The steps at which a run of one-second steps is reviewed and saved. Each step's loss is its number."""
    monkeypatch.setattr(loop, "monotonic", count().__next__)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 4)

    def run_steps(seconds, epoch_steps=None, stop_at=None, max_steps=None):
        run, reviews, saves = TrainingState(""), {}, []

        def record_loss(loss):
            reviews[run.steps] = loss
            run.finished = run.steps == stop_at

        loop.run_training_loop(
            run,
            seconds,
            lambda: run.steps + 1,
            record_loss,
            lambda: saves.append(run.steps),
            id,
            epoch_steps,
            max_steps,
        )
        return reviews, saves

    return run_steps


def test_a_run_is_reviewed_and_saved_at_intervals_and_at_its_end(run_loop):
    assert run_loop(10) == ({4: 2.5, 8: 6.5, 10: 9.5}, [4, 8, 10])


def test_a_run_in_epochs_is_reviewed_after_each_and_saved_when_it_stops_early(run_loop):
    assert run_loop(99, epoch_steps=3, stop_at=6) == ({3: 2, 6: 5}, [4, 6])


def test_prefetched_batches_come_in_order_from_the_resumed_step():
    assert list(islice(loop.prefetch_batches(str, 7), 3)) == ["7", "8", "9"]


def test_a_checkpoint_comes_back_whole_and_only_to_its_own_run(tmp_path):
    path, run = tmp_path / "checkpoint.npz", TrainingState("ours", 3, 1.5, [{"loss": 0.5}], True)
    checkpoints.save_checkpoint(path, run, [np.full(2, number) for number in range(12)])
    loaded, arrays = checkpoints.load_checkpoint(path, "ours")
    assert (loaded, [array[0] for array in arrays]) == (run, list(range(12)))
    with pytest.raises(FrozenReadError, match="other data"):
        checkpoints.load_checkpoint(path, "theirs")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(FrozenReadError, match="damaged"):
        checkpoints.load_checkpoint(path, "ours")


def test_the_step_budget_ends_a_run_before_its_time_limit(run_loop):
    assert run_loop(99, max_steps=3) == ({3: 2}, [3])


def test_the_learning_rate_depends_on_the_clock_only_near_the_time_limit():
    factors = [loop.compute_learning_rate_factor(0.5, time_fraction, 0.02) for time_fraction in (0, 0.75, 1)]
    assert factors == pytest.approx([0.51, 0.51, 0.02])


def test_worker_processes_and_threads_keep_the_order():
    expected = [str(step) for step in range(3, 20)]
    assert list(loop.generate_in_processes(str, range(3, 20))) == expected
    assert list(loop.map_in_threads(str, range(3, 20))) == expected
