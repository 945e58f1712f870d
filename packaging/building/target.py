"""The target platform of a build, and its paths."""

import hashlib
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

PACKAGING_DIRECTORY = Path(__file__).resolve().parents[1]
ROOT = PACKAGING_DIRECTORY.parent
DIST = ROOT / "dist"
VERSION: str = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
PYTHON_VERSION = (ROOT / ".python-version").read_text("utf-8").strip()
DEB = DIST / f"frozenread_{VERSION}_amd64.deb"
PORTABLE = DIST / f"frozenread-{VERSION}-linux-x86_64.tar.xz"
SETUP = DIST / f"FrozenRead-{VERSION}-setup.exe"
DISK_IMAGE = DIST / f"FrozenRead-{VERSION}-macos-arm64.dmg"
WINE = [PACKAGING_DIRECTORY / "wine"] if sys.platform == "linux" else []
"""The command prefix for running a Windows program."""


@dataclass(frozen=True)
class Target:
    """A platform with its pinned packages, from pins.toml."""

    name: str
    subdir: str
    platform: str
    python: list[str]
    wheels: list[str]

    @classmethod
    def load_pinned(cls, name: str) -> Target:
        """Load the target `name` (linux, macos or windows) from pins.toml."""
        return cls(name, **tomllib.loads((PACKAGING_DIRECTORY / "pins.toml").read_text("utf-8"))[name])

    @property
    def work(self) -> Path:
        return ROOT / "build" / self.name

    @property
    def prefix(self) -> Path:
        return self.work / "python"

    @property
    def interpreter(self) -> Path:
        return self.prefix / ("python.exe" if self.name == "windows" else "bin/python3")

    @property
    def site_packages(self) -> Path:
        return self.prefix / ("Lib" if self.name == "windows" else f"lib/python{PYTHON_VERSION}") / "site-packages"

    @property
    def frozen(self) -> Path:
        """PyInstaller's output directory."""
        return self.work / "frozenread"


def run_command(*command: str | Path) -> None:
    """Run `command` in the repository root, and raise if it fails."""
    subprocess.run(command, check=True, cwd=ROOT)


def compute_checksum_line(path: Path) -> bytes:
    """Return the line that `sha256sum` writes for `path`."""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n".encode()


def get_checksum_path(path: Path) -> Path:
    """Return the path of the checksum file for `path`."""
    return path.with_name(f"{path.name}.sha256")
