"""Packaging errors that would otherwise appear only in an installed program, after a long build."""

import ast
import configparser
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from frozenread.frames.formats.loader import SUFFIXES
from frozenread.frames.formats.slides.reader import SLIDE_SUFFIXES

ROOT = Path(__file__).parents[2]
PACKAGING = ROOT / "packaging"


@pytest.fixture(autouse=True)
def add_packaging_to_path(monkeypatch):
    monkeypatch.syspath_prepend(PACKAGING)


def iter_application_imports():
    for path in (ROOT / "src").rglob("*.py"):
        if not {"training", "plugin"} & set(path.relative_to(ROOT).parts):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_application_imports_no_excluded_module():
    from building.contents import EXCLUDED, QT_MODULES

    names = set(iter_application_imports())
    assert not {name for name in names if f"{name}.".startswith(tuple(f"{each}." for each in EXCLUDED))}
    assert {"QtMultimedia"} < {name.split(".")[1] for name in names if name.startswith("qtpy.")} <= set(QT_MODULES)


def test_lazily_imported_libraries_need_no_excluded_module():
    from building.contents import EXCLUDED

    script = (
        f"import sys; sys.modules.update(dict.fromkeys({EXCLUDED}))\n"
        "from frozenread.frames.formats import dicom, tiff\n"
        "from skimage.segmentation import felzenszwalb, quickshift, slic, watershed"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_open_with_is_offered_for_every_suffix_that_opens():
    assert (
        set(re.findall(r"\$\{action\} (\.\w+)", (PACKAGING / "windows/installer.nsi").read_text()))
        == SUFFIXES | SLIDE_SUFFIXES
    )


def test_the_menu_entry_names_a_command_that_exists():
    entry = configparser.RawConfigParser()
    entry.read(PACKAGING / "linux/frozenread.desktop")
    _, *arguments, _ = entry["Desktop Entry"]["Exec"].split()
    subprocess.run([sys.executable, PACKAGING / "launcher.py", *arguments, "--help"], check=True, capture_output=True)


def test_launcher_runs_only_frozenread_modules_with_dash_m():
    def run_launcher(*arguments):
        return subprocess.run([sys.executable, PACKAGING / "launcher.py", *arguments], capture_output=True, text=True)

    assert "Usage: frozenread read" in run_launcher("-m", "frozenread.__main__", "read", "--help").stdout
    assert run_launcher("-m", "this").returncode == 2


@pytest.fixture
def site_packages(tmp_path):
    for name, licence in (("used", "License-Expression: MIT"), ("unused", "License: BSD")):
        info = tmp_path / f"{name}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.4\nName: {name}\nVersion: 1.2\n{licence}\n")
        (info / "LICENSE").write_text(f"The terms of {name}.")
        (tmp_path / f"{name}.py").touch()
        (info / "RECORD").write_text(f"{name}.py,,\n{info.name}/LICENSE,,\n")
    return tmp_path


def test_component_list_has_only_bundled_packages_with_their_licences(site_packages):
    from building.components import find_components, format_component_list

    text = format_component_list(find_components({site_packages / "USED.py"}, site_packages, site_packages))
    assert re.search(r"^used +1\.2 +MIT$", text, re.MULTILINE) and "The terms of used." in text
    assert "The terms of unused." not in text and "GNU LESSER GENERAL PUBLIC LICENSE" in text


@pytest.mark.parametrize(
    ("package", "expected_texts"),
    [
        ("pi_heif", ["libheif and libde265 (in pi_heif)", "Name: libde265\nLicense: LGPLv3"]),
        ("bidi", ["python-bidi: COPYING.LESSER", "python-bidi: LICENSE-THIRD-PARTY.yml"]),
        ("uharfbuzz", ["uharfbuzz: LICENSE", "HarfBuzz, which is compiled into uharfbuzz"]),
    ],
)
def test_the_list_of_components_gives_the_terms_of_bundled_native_libraries(package, expected_texts):
    from building.components import find_components, format_component_list

    source = Path(find_spec(package).origin)
    text = format_component_list(find_components({source}, source.parents[1], source.parents[1]))
    assert [expected for expected in expected_texts if expected not in text] == []


def test_file_without_an_owning_package_fails_the_build(site_packages):
    from building.components import find_components

    with pytest.raises(SystemExit, match=r"stray\.dll"):
        find_components({site_packages / "used.py", site_packages / "stray.dll"}, site_packages, site_packages)


def test_network_check_detects_internet_sockets_but_not_the_x11_socket():
    from checking.consultation import find_network_calls

    display = '7 connect(3, {sa_family=AF_UNIX, sun_path=@"/tmp/.X11-unix/X99"}, 21) = 0'
    calls = [
        '7 connect(5, {sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("192.0.2.1")}, 16) = 0',
        '8 sendto(6, "x", 1, 0, {sa_family=AF_INET6, sin6_port=htons(53)}, 28) = 1',
    ]
    assert find_network_calls("\n".join([display, *calls])) == calls
