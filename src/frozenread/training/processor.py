"""TensorFlow settings for the CPU; import this before Keras. It loads NumPy, which `__init__` must not."""

import os

import numpy as np

CPU_FEATURES: dict[str, bool] = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]

# On AVX2 alone, oneDNN uses its reference convolution for some shapes, and a validation of seconds takes hours.
if CPU_FEATURES.get("AVX2") and not CPU_FEATURES.get("AVX512F"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
