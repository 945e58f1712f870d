"""Paths of the bundled models and resources."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has both directories inside the package; a checkout has them at the repository root.
_ROOT = _PACKAGE if (_PACKAGE / "resources").is_dir() else _PACKAGE.parents[1]

MODEL = _ROOT / "models" / "colorectal"
SCALE_ESTIMATOR = _ROOT / "models" / "scale" / "estimator.onnx"
RESOURCES = _ROOT / "resources"
