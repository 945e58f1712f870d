"""The command line of packaging/check."""

import shutil
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from building.target import ROOT

from checking import linux, macos, wheel, windows
from checking.harness import CheckContext

CHECKS = {
    "linux": linux.check_installation,
    "start": linux.check_start,
    "windows": windows.check_installation,
    "macos": macos.check_installation,
    "python": wheel.check_installation,
}

parser = ArgumentParser("packaging/check")
parser.add_argument("check", choices=CHECKS)
parser.add_argument("frame", nargs="?", type=Path, default=ROOT / "resources/practice.jpg", help="a field with cancer")
parser.add_argument("um_per_px", nargs="?", default="0.5")
arguments = parser.parse_args()

results = ROOT / "build" / "checks" / arguments.check
shutil.rmtree(results, ignore_errors=True)
results.mkdir(parents=True)
with TemporaryDirectory(prefix="frozenread check ", ignore_cleanup_errors=True) as directory_name:
    work_directory = Path(directory_name)
    work_directory.chmod(0o777)  # the program may run as another user
    frame = Path(shutil.copyfile(arguments.frame, work_directory / f"Müller field{arguments.frame.suffix}"))
    CHECKS[arguments.check](CheckContext(work_directory, results, frame, arguments.um_per_px))
if any(results.iterdir()):
    print(f"Passed. Look at the screenshots in {results}.")
