import keras
import numpy as np
import pytest

from frozenread.training.networks.muon import Muon, orthogonalize_matrix


@pytest.mark.parametrize("shape", [(576, 64), (64, 128), (216, 24)])
def test_orthogonalising_agrees_with_the_iteration_in_keras(shape):
    matrix = np.random.default_rng(0).standard_normal(shape, np.float32) * np.geomspace(1, 0.02, shape[1], dtype="f")
    ours = np.asarray(orthogonalize_matrix(matrix))
    assert ours == pytest.approx(np.asarray(keras.optimizers.Muon().zeropower_via_newtonschulz5(matrix, 5)), abs=2e-3)
    assert np.linalg.svd(ours, compute_uv=False) == pytest.approx(1, abs=0.35)


def test_a_kernel_moves_downhill_by_a_fraction_of_its_size_and_a_bias_as_under_adam():
    random = np.random.default_rng(0)
    start, gradient = random.standard_normal((2, 3, 3, 8, 16), np.float32)
    kernel, bias = keras.Variable(start), keras.Variable(np.zeros(4, np.float32))
    Muon(1e-3, scale=20).apply([1e-4 * gradient, np.ones(4, np.float32)], [kernel, bias])
    step = kernel.numpy() - start
    assert np.linalg.norm(step) == pytest.approx(0.02 * np.linalg.norm(start), rel=1e-3)
    assert np.corrcoef(step.ravel(), gradient.ravel())[0, 1] < -0.9
    assert bias.numpy() == pytest.approx(-1e-3, rel=1e-3)


def test_a_kernel_with_no_gradient_stays_as_it_is():
    kernel = keras.Variable(np.ones((3, 3, 8, 8), np.float32))
    Muon(1e-3, scale=20).apply([np.zeros(kernel.shape, np.float32)], [kernel])
    assert (kernel.numpy() == 1).all()
