"""Type aliases for the arrays and callbacks that packages exchange."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

UInt8Array = NDArray[np.uint8]
Float32Array = NDArray[np.float32]
BoolArray = NDArray[np.bool_]
Shape = tuple[int, int]
"""Height and width, in pixels."""
ProgressCallback = Callable[[float], None]
"""Receives the completed fraction, 0 to 1. It may raise `CancelledError` to cancel the operation."""
