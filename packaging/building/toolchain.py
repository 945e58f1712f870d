"""Setting up the target's pinned Python, with FrozenRead and PyInstaller installed in it."""

import asyncio
import os
import shutil

import rattler
from uv import find_uv_bin

from building.target import PYTHON_VERSION, ROOT, Target, run_command

# Dependencies that the application never loads. napari's console depends on all of Jupyter.
_EXCLUDED_PACKAGES = ("napari-console", "napari-svg", "pyside6-pdf", "pyside6-webengine")
# Deleted before freezing, so that the libraries which only they need are excluded too. The virtual keyboard is GPL.
_UNUSED_QT_PLUGINS = (
    "*virtualkeyboard*", "*qpdf*", "*gtk3*", "*wayland*", "*eglfs*", "*linuxfb*", "*vnc*", "*vkkhr*", "*minimalegl*",
    "*direct2d*", "generic", "networkinformation", "tls",
)  # fmt: skip


def install_toolchain(target: Target) -> None:
    """Create a clean Python environment for `target`, so that no earlier build affects it. Downloads are cached."""
    shutil.rmtree(target.prefix, ignore_errors=True)
    asyncio.run(_install_python(target))
    (target.work / "constraints.txt").write_text("\n".join(list_wheel_pins(target)))
    (target.work / "excludes.txt").write_text("\n".join(_EXCLUDED_PACKAGES))
    os.environ["MACOSX_DEPLOYMENT_TARGET"] = "14.0"  # The oldest version that ONNX Runtime supports.
    work = target.work.relative_to(ROOT)  # uv splits these options' values at spaces
    run_command(
        *(find_uv_bin(), "pip", "install", "--quiet", "--system-certs", "--only-binary", ":all:"),
        *("--python-version", PYTHON_VERSION, "--python-platform", target.platform, "--target", target.site_packages),
        *("--constraint", work / "constraints.txt", "--constraint", "packaging/constraints.txt"),
        *("--excludes", work / "excludes.txt", "--no-binary", "frozenread", "--reinstall-package", "frozenread"),
        *(".[app]", "pyinstaller"),
    )
    for pattern in _UNUSED_QT_PLUGINS:
        for path in list(target.site_packages.glob(f"PySide6/**/plugins/**/{pattern}")):
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)


def list_wheel_pins(target: Target) -> list[str]:
    """Return the lines of constraints.txt, with the pins of `target` overriding them."""
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    overridden_prefixes = tuple(pin.split("==")[0] + "==" for pin in target.wheels)
    return [line for line in lines if not line.startswith(overridden_prefixes)] + target.wheels


async def _install_python(target: Target) -> None:
    subdir = rattler.Subdir(target.subdir)
    records = await rattler.solve(
        ["conda-forge"],
        target.python,
        platforms=[subdir, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target.prefix, platform=subdir, show_progress=False)
