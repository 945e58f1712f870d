"""Modules, data and libraries excluded from the frozen program, for its size limit and to avoid the GPL."""

# No TIFF or DICOM file is compressed with these.
_UNUSED_CODECS = "avif bcn blosc blosc2 lzfse lzham meshopt pcodec sperr sz3 ultrahdr zfp zopfli"

EXCLUDED = (
    # The window's image layers and superpixels need none of these, though napari and scikit-image import them.
    *("lxml", "networkx", "pandas", "dask.dataframe", "OpenGL.Tk", "PIL._avif", "pydicom.sr"),
    *("scipy.integrate", "scipy.interpolate", "scipy.io", "scipy.optimize", "scipy.signal", "scipy.stats"),
    *(f"imagecodecs._{codec}" for codec in _UNUSED_CODECS.split()),
    *("onnxruntime.quantization", "onnxruntime.tools", "onnxruntime.transformers"),
    *("PyInstaller", "_pytest", "curses", "pytest", "pythonwin", "readline", "setuptools", "tkinter"),
    "frozenread.ui.plugin",
)
QT_MODULES = (
    *("QtCore", "QtGui", "QtMultimedia", "QtNetwork", "QtOpenGL", "QtOpenGLWidgets", "QtSvg", "QtSvgWidgets"),
    *("QtTest", "QtWidgets"),
)
"""All other Qt modules are excluded: qtpy and superqt reference many, and some are under the GPL."""
UNUSED_DATA = (
    *("skimage/data/", "pydicom/data/test_files", "pydicom/data/charset_files", "/translations/"),
    "direct_url.json",  # It contains the build directory's path.
)
FROM_LINUX = (
    *(f"libxcb-{name}." for name in ("cursor", "icccm", "image", "keysyms", "render-util", "shape", "util", "xkb")),
    *("libva.", "libva-drm.", "libxkbcommon"),
)
"""The only libraries taken from a Linux build machine: those that a desktop may lack. A copy of any other, such as
libstdc++, would be loaded by the user's own graphics driver instead of the newer one that it needs."""
FROM_PYTHON = ("libexpat.so.1", "liblzma.so.5", "libz.so.1")
"""Taken from the Python environment, although Qt's dependencies resolve to the system's copies."""
