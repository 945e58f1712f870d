# The PyInstaller spec for every platform. packaging/build runs it in the target's own Python.
import json
import sys
from importlib.metadata import version
from pathlib import Path

import PySide6
from PIL import ImageQt
from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata
from qtpy.QtCore import QSize
from qtpy.QtGui import QImageReader

from frozenread.paths import RESOURCES

sys.path.append(SPECPATH)
from building.contents import EXCLUDED, FROM_LINUX, FROM_PYTHON, QT_MODULES, UNUSED_DATA

WORK = Path(DISTPATH)
VERSION = version("frozenread")
WITH_METADATA = (
    "frozenread", "napari", "napari-resources", "numpy", "onnxruntime", "onnxruntime-ep-webgpu", "PySide6-Essentials",
    "vispy",
)


def collect_modules(package, *excluded_parts):
    excluded = ("_tests", "__main__", "conftest", *EXCLUDED, *excluded_parts)
    return collect_submodules(package, lambda name: not any(part in name for part in excluded))


def is_included_binary(name, source):
    if sys.platform == "linux" and Path(source).is_absolute() and not Path(source).is_relative_to(sys.prefix):
        return name.startswith(FROM_LINUX)
    return not name.startswith(("libstdc++.", "libgcc_s.", *FROM_PYTHON))


def is_included_data(name):
    return name.endswith((".pyc", ".pyi")) or not any(part in Path(name).as_posix() for part in UNUSED_DATA)


def draw_icon():
    reader = QImageReader(str(RESOURCES / "icon.svg"))
    reader.setScaledSize(QSize(512, 512))
    path = WORK / ("icon.icns" if sys.platform == "darwin" else "icon.ico")
    ImageQt.fromqimage(reader.read()).save(path)
    return str(path)


def make_version_info():
    """Return the version resource that names the program in Explorer, "Open with" and Task Manager."""
    from PyInstaller.utils.win32 import versioninfo as info

    numbers = (*map(int, VERSION.split(".")), 0)
    names = {"FileDescription": "FrozenRead", "ProductName": "FrozenRead", "FileVersion": VERSION}
    table = info.StringTable("040904B0", [info.StringStruct(*pair) for pair in names.items()])
    language = info.VarFileInfo([info.VarStruct("Translation", [0x409, 1200])])
    return info.VSVersionInfo(info.FixedFileInfo(numbers, numbers), [info.StringFileInfo([table]), language])


analysis = Analysis(
    [str(Path(SPECPATH) / "launcher.py")],
    hiddenimports=[
        *collect_modules("frozenread", ".training."),
        *collect_modules("imagecodecs", "numcodecs", "zarr"),
        *collect_modules("napari", "benchmarks", "_testsupport"),
        *collect_modules("napari_builtins"),
        *collect_modules("napari_resources"),
        *collect_modules("vispy.gloo.gl", "tests"),
        "vispy.app.backends._pyside6",
    ],
    binaries=[
        *collect_dynamic_libs("onnxruntime_ep_webgpu"),
        *collect_dynamic_libs("openslide_bin", search_patterns=["libopenslide*"]),
    ],
    datas=[
        *(
            file
            for package in ("frozenread", "magicgui", "napari", "napari_builtins", "napari_resources", "vispy")
            for file in collect_data_files(package, excludes=["**/_tests", "**/tests"])
        ),
        *(file for package in WITH_METADATA for file in copy_metadata(package)),
    ],
    excludes=[*EXCLUDED, *(f"PySide6.{name}" for name in PySide6.__all__ if name not in QT_MODULES)],
    # Modules as files: an archive would be repeated in each program, and the installers could not compress it.
    noarchive=True,
)
binaries = [entry for entry in analysis.binaries if is_included_binary(*entry[:2])]
datas = [entry for entry in analysis.datas if is_included_data(entry[0])]
if sys.platform == "linux":
    binaries += [(name, str(Path(sys.prefix, "lib", name)), "BINARY") for name in FROM_PYTHON]

archive = PYZ(analysis.pure)
appearance = {}
if sys.platform != "linux":
    appearance = {"icon": draw_icon(), "version": make_version_info() if sys.platform == "win32" else None}
# Linux does not distinguish console programs from windowed programs.
consoles = {"frozenread": True} if sys.platform == "linux" else {"frozenread-window": False, "frozenread": True}
programs = [
    EXE(archive, analysis.scripts, name=name, console=console, exclude_binaries=True, upx=False, **appearance)
    for name, console in consoles.items()
]
collection = COLLECT(*programs, binaries, datas, name="frozenread", upx=False)
if sys.platform == "darwin":
    BUNDLE(
        collection,
        name="FrozenRead.app",
        icon=appearance["icon"],
        version=VERSION,
        info_plist={
            "CFBundleExecutable": "frozenread-window",
            "LSBackgroundOnly": False,
            "NSCameraUsageDescription": "FrozenRead reads the microscope's camera.",
        },
    )

# Record each source path for COMPONENTS.txt, relative to sys.prefix if it is under it.
entries = [*analysis._modules_outside_pyz, *binaries, *datas]
sources = {Path(source) for _, source, kind in entries if kind != "SYMLINK" and source not in (None, "-")}
sources = {path for path in sources if not path.is_relative_to(workpath)}  # compiled from the others
sources = {path.relative_to(sys.prefix) if path.is_relative_to(sys.prefix) else path for path in sources}
(WORK / "sources.json").write_text(json.dumps(sorted(path.as_posix() for path in sources)))
