import numpy as np

from frozenread.datasets.sample import Sample
from frozenread.frames.formats.writer import write_frame
from frozenread.frames.frame import Frame
from frozenread.reading.scale_estimator import ScaleEstimator
from frozenread.tissue.grain import OCTAVES, SIDE
from frozenread.training.scale.squares import SquareSampler
from frozenread.training.scale.train import export_estimator, fit_estimator

PERIOD_UM = 16


def make_stripe_sampler(directory):
    """Return a sampler of squares from stripes with a known period."""
    wave = 150 + 70 * np.sin(np.arange(900) * 2 * np.pi * 0.5 / PERIOD_UM)
    write_frame(directory / "stripes.png", Frame(np.broadcast_to(wave[:, None, None], (900, 900, 3)).astype(np.uint8)))
    return SquareSampler([Sample("row 1", directory / "stripes.png", None, False, "one", "train", 0.5, "stripes")])


def test_a_squares_label_is_the_pixel_size_that_its_stripes_show(tmp_path):
    squares = make_stripe_sampler(tmp_path)
    images, probabilities = squares.get_batch(3, 200)
    assert np.array_equal(images, squares.get_batch(3, 200)[0])
    spectra = np.abs(np.fft.fft2(images[:, 1], (4 * SIDE,) * 2)).reshape(200, -1)
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(4 * SIDE)] * 2)).ravel()
    labels = probabilities @ OCTAVES
    errors = np.log2(frequencies[spectra.argmax(axis=1)][labels > -1] * PERIOD_UM) - labels[labels > -1]
    assert abs(np.median(errors)) < 0.05 and np.mean(np.abs(errors) < 0.3) > 0.75


def test_training_lowers_the_loss_and_exports_a_graph_that_the_estimator_runs(tmp_path):
    squares, losses = make_stripe_sampler(tmp_path), []
    export_estimator(
        fit_estimator(squares, 20, lambda _, loss: losses.append(loss)), squares, tmp_path / "estimator.onnx"
    )
    assert np.mean(losses[-3:]) < losses[0] - 0.2
    probabilities = np.exp(ScaleEstimator(tmp_path / "estimator.onnx").compute_log_odds(squares.get_batch(0, 5)[0]))
    np.testing.assert_allclose(probabilities.sum(axis=1), np.ones(5), atol=1e-4)
