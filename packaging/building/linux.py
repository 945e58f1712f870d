"""The .deb and the portable archive."""

import os
import shutil
import subprocess
from pathlib import Path
from string import Template

from building.target import DEB, PACKAGING_DIRECTORY, PORTABLE, ROOT, VERSION, Target, run_command

XZ_COMMAND = "xz --threads=0 --x86 --lzma2=dict=16M,mode=normal,mf=hc4,nice=16,depth=4,pb=0"
"""Faster than the default preset. dpkg-deb can decompress the x86 BCJ filter, but cannot compress with it."""
WITH_DEBUG_SYMBOLS = (
    "libpython*",
    "python3.*/lib-dynload/*.so",
    "*mypyc*.so",
    *(f"{package}/*.so" for package in ("h5py", "imagecodecs", "kiwisolver", "PIL", "yaml")),
)


def build_installer(target: Target) -> list[Path]:
    """Build the .deb and the portable archive from the frozen program of `target`, and return their paths."""
    libraries = [path for each in WITH_DEBUG_SYMBOLS for path in target.frozen.glob(f"*/{each}")]
    run_command("strip", "--strip-debug", *libraries)
    # Some versions of strip damage a wheel's libraries, which ldd would fail to load.
    subprocess.run(["ldd", *libraries], check=True, stdout=subprocess.DEVNULL)
    package_root = target.work / "deb"
    shutil.rmtree(package_root, ignore_errors=True)
    shutil.copytree(target.frozen, package_root / "opt/frozenread", symlinks=True, copy_function=os.link)
    size_kb = sum(path.lstat().st_size for path in package_root.rglob("*")) // 1024
    control = Template((PACKAGING_DIRECTORY / "linux/control").read_text()).substitute(version=VERSION, size_kb=size_kb)
    _prepare_path(package_root, "DEBIAN/control").write_text(control)
    shutil.copyfile(
        PACKAGING_DIRECTORY / "linux/frozenread.desktop",
        _prepare_path(package_root, "usr/share/applications/frozenread.desktop"),
    )
    shutil.copyfile(
        ROOT / "resources/icon.svg", _prepare_path(package_root, "usr/share/icons/hicolor/scalable/apps/frozenread.svg")
    )
    _prepare_path(package_root, "usr/bin/frozenread").symlink_to("/opt/frozenread/frozenread")
    _prepare_path(package_root, "usr/share/doc/frozenread/copyright").symlink_to("/opt/frozenread/COMPONENTS.txt")
    (target.work / "debian-binary").write_text("2.0\n")
    parts = [target.work / name for name in ("debian-binary", "control.tar.xz", "data.tar.xz")]
    _write_tar(parts[1], package_root / "DEBIAN", ".")
    _write_tar(parts[2], package_root, "--exclude=./DEBIAN", ".")
    DEB.unlink(missing_ok=True)
    run_command("ar", "rcD", DEB, *parts)
    _write_tar(PORTABLE, target.work, target.frozen.name)
    return [DEB, PORTABLE]


def _write_tar(path: Path, directory: Path, *names: str) -> None:
    options = "--format=gnu", "--owner=0", "--group=0", "--sort=name", f"--use-compress-program={XZ_COMMAND}"
    run_command("tar", "--create", "--file", path, *options, "--directory", directory, *names)


def _prepare_path(package_root: Path, name: str) -> Path:
    """Return `package_root / name`, after creating its parent directories."""
    (package_root / name).parent.mkdir(parents=True, exist_ok=True)
    return package_root / name
