"""Generation of COMPONENTS.txt: every package in the frozen program, with its licence."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from building.target import PACKAGING_DIRECTORY, ROOT, VERSION, Target

FORBIDDEN_PACKAGES = {"keras", "readline", "tensorflow"}
"""Installers exclude training, and readline would put the whole program under the GPL."""
_LICENCE_FILE_PATTERN = re.compile(
    r"(licen[cs]e|copying|notice|thirdpartynotices)[^/]*(?<!\.py)$|/licenses/", re.IGNORECASE
)
_SEE_TEXT = "see its text below"


@dataclass(frozen=True)
class Component:
    name: str
    version: str
    licence: str
    texts: tuple[Path, ...]


def write_components(target: Target) -> None:
    """Write COMPONENTS.txt and LICENSE.txt into the frozen program of `target`."""
    sources = {target.prefix / name for name in json.loads((target.work / "sources.json").read_bytes())}
    components = find_components(sources, target.prefix, target.site_packages)
    if forbidden := FORBIDDEN_PACKAGES & {each.name.lower() for each in components}:
        sys.exit(f"The program must not hold {', '.join(sorted(forbidden))}.")
    (target.frozen / "COMPONENTS.txt").write_text(format_component_list(components), encoding="utf-8")
    shutil.copyfile(ROOT / "LICENSE", target.frozen / "LICENSE.txt")


def find_components(sources: set[Path], prefix: Path, site_packages: Path) -> list[Component]:
    """Return the packages under `prefix` and `site_packages` that own `sources`. Exit if a file has no owner."""
    # Compare without case: on Windows, a DLL is recorded with the spelling that its importer uses.
    components, unmatched = set(), {str(path).lower(): path for path in sources}
    for component, files in (*_iter_wheels(site_packages), *_iter_conda_packages(prefix)):
        for name in unmatched.keys() & {str(path).lower() for path in files}:
            components.add(component)
            del unmatched[name]
    for path in sorted(unmatched.values()):
        if path.is_relative_to(prefix) or not (component := _find_debian_package(path)):
            sys.exit(f"No package owns {path}, so its licence is not known.")
        components.add(component)
    return sorted(components, key=lambda each: each.name.lower())


def format_component_list(components: Iterable[Component]) -> str:
    """Return the text of COMPONENTS.txt: a table of `components`, then their licence texts."""
    table, texts = [], []
    for each in components:
        table.append(f"{each.name:<26}{each.version:<20}{each.licence}")
        texts += [(f"{each.name}: {path.name}", path) for path in each.texts]
    texts += [
        (f"Not included in its wheel: {path.name}", path)
        for path in sorted((PACKAGING_DIRECTORY / "licences").iterdir())
    ]
    texts += [(f"The model {path.parent.name}", path) for path in sorted(ROOT.glob("models/*/README.md"))]
    introduction = (
        f"FrozenRead {VERSION} holds these components. Their licence texts follow, with those of the libraries inside\n"
        "them, and then the models' cards with the terms of their data. Qt, PySide6 and FFmpeg are used unchanged\n"
        "under the LGPL, as separate files in _internal that you may replace. The Qt Project publishes their source.\n"
        "libheif and libde265 (in pi_heif) and python-bidi are also used unchanged under the LGPL, as separate files\n"
        "that you may replace. Their source is at github.com/strukturag and github.com/MeirKriheli/python-bidi.\n"
        "So are OpenSlide, the libraries inside openslide_bin, and openslide-python: see github.com/openslide.\n"
    )
    sections = (f"\n{'=' * 100}\n{title}\n{'=' * 100}\n{path.read_text('utf-8', 'replace')}" for title, path in texts)
    return "\n".join([introduction, *table, *sections])


def _iter_wheels(site_packages: Path) -> Iterator[tuple[Component, set[Path]]]:
    for wheel in distributions(path=[str(site_packages)]):
        names = [file.as_posix() for file in wheel.files or ()]
        texts = tuple(site_packages / name for name in names if _LICENCE_FILE_PATTERN.search(name))
        yield Component(wheel.name, wheel.version, _get_licence(wheel), texts), {site_packages / name for name in names}


def _get_licence(wheel: Distribution) -> str:
    """Return the licence name from one of three metadata fields. `License` may hold a full text, which is ignored."""
    metadata = wheel.metadata
    classifiers = [each.split(" :: ")[-1] for each in metadata.get_all("Classifier", ()) if each.startswith("License")]
    short_names = [each for each in metadata.get_all("License", ()) if len(each) < 80]
    return "; ".join(metadata.get_all("License-Expression") or short_names or classifiers) or _SEE_TEXT


def _iter_conda_packages(prefix: Path) -> Iterator[tuple[Component, set[Path]]]:
    for path in sorted((prefix / "conda-meta").glob("*.json")):
        record = json.loads(path.read_bytes())
        texts = sorted(filter(Path.is_file, Path(record["extracted_package_dir"], "info", "licenses").rglob("*")))
        component = Component(record["name"], record["version"], record["license"], tuple(texts))
        yield component, {prefix / name for name in record["files"]}


def _find_debian_package(path: Path) -> Component | None:
    if sys.platform != "linux":
        return None
    search = subprocess.run(["dpkg-query", "--search", f"*/{path.name}"], capture_output=True, text=True, check=False)
    if search.returncode:
        return None
    package = search.stdout.split(": ")[0]
    version = subprocess.check_output(["dpkg-query", "--show", "--showformat=${Version}", package], text=True)
    name = package.split(":")[0]
    return Component(name, version, _SEE_TEXT, (Path("/usr/share/doc", name, "copyright"),))
