"""The Muon optimizer (Jordan et al. 2024) for convolution kernels, which Keras's own Muon leaves to Adam."""

from typing import Any

import keras
from keras import ops

COEFFICIENTS, ITERATIONS = (3.4445, -4.775, 2.0315), 5
INPUT_CHANNELS = 3


class Muon(keras.optimizers.Adam):  # type: ignore[misc]
    """Updates each hidden kernel with its orthogonalized momentum, and the other weights with Adam.

    The update's norm is `scale` times the learning rate times the kernel's norm, which batch normalization cancels.
    """

    def __init__(self, learning_rate: float, scale: float) -> None:
        super().__init__(learning_rate)
        self.scale = scale

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) != 4 or min(variable.shape[2:]) <= INPUT_CHANNELS:
            super().update_step(gradient, variable, learning_rate)
            return
        stored = self._momentums[self._get_variable_index(variable)]
        momentum = self.beta_1 * stored + (1 - self.beta_1) * gradient
        self.assign(stored, momentum)
        nesterov_momentum = self.beta_1 * momentum + (1 - self.beta_1) * gradient
        direction = _normalize_tensor(orthogonalize_matrix(ops.reshape(nesterov_momentum, (-1, variable.shape[-1]))))
        self.assign_sub(
            variable, self.scale * learning_rate * _compute_norm(variable) * ops.reshape(direction, variable.shape)
        )


def orthogonalize_matrix(matrix: Any) -> Any:
    """Return the tall `matrix` with singular values near 1, by Newton-Schulz iteration on its Gram matrix."""
    matrix = _normalize_tensor(matrix)
    gram = ops.matmul(ops.transpose(matrix), matrix)
    identity = product = ops.eye(matrix.shape[1])
    for _ in range(ITERATIONS):
        factor = COEFFICIENTS[0] * identity + COEFFICIENTS[1] * gram + COEFFICIENTS[2] * ops.matmul(gram, gram)
        product, gram = ops.matmul(product, factor), ops.matmul(factor, ops.matmul(gram, factor))
    return ops.matmul(matrix, product)


def _compute_norm(values: Any) -> Any:
    return ops.sqrt(ops.sum(ops.square(values)))


def _normalize_tensor(values: Any) -> Any:
    return values / (_compute_norm(values) + 1e-12)
