"""A research second reader for frozen sections."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, which keeps `--help` and napari's plugin discovery fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
