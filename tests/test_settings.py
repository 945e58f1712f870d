import json
import sys

import pytest

from frozenread.errors import FrozenReadError
from frozenread.settings import FORMAT_VERSION, Settings, get_user_directory


def test_choices_are_remembered():
    assert Settings.load().read_first is None
    Settings(theme="light", read_first=True, open_directory="D:/Čačić").save()
    loaded = Settings.load()
    assert (loaded.theme, loaded.read_first, loaded.open_directory) == ("light", True, "D:/Čačić")


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (json.dumps({"version": FORMAT_VERSION + 1, "theme": "sepia"}), "newer"),
        (json.dumps({"version": FORMAT_VERSION, "theme": "sepia"}), "cannot be read"),
        ('{"version": 1, "the', "cannot be read"),
        ("[]", "cannot be read"),
        ("", "cannot be read"),
    ],
)
def test_newer_or_damaged_settings_are_refused_untouched(stored, message):
    path = get_user_directory() / "settings.json"
    path.write_text(stored)
    with pytest.raises(FrozenReadError, match=message):
        Settings.load()
    assert path.read_text() == stored


@pytest.mark.parametrize("content", [b"", b"\0" * 300, b"[]", b'{"version": 1, "the', b'{"version": 1, "theme": 3}'])
def test_damaged_settings_give_the_defaults_and_are_kept(content):
    (get_user_directory() / "settings.json").write_bytes(content)
    notices = []
    settings = Settings.load(on_damage=notices.append)
    assert settings.model_dump() == Settings().model_dump()
    settings.save()
    (kept_path,) = get_user_directory().glob("damaged-*settings.json")
    assert kept_path.read_bytes() == content and str(kept_path) in notices[0]


def test_newer_settings_are_not_treated_as_damage():
    (get_user_directory() / "settings.json").write_text(json.dumps({"version": FORMAT_VERSION + 1}))
    with pytest.raises(FrozenReadError, match="newer"):
        Settings.load(on_damage=pytest.fail)


def test_every_setting_has_a_stored_key():
    Settings().save()
    stored = json.loads((get_user_directory() / "settings.json").read_bytes())
    assert len(stored.keys() - {"version"}) == len(Settings.model_fields)


def test_a_file_saved_from_notepad_with_a_byte_order_mark_is_read():
    (get_user_directory() / "settings.json").write_text('{"version": 1, "theme": "light"}', encoding="utf-8-sig")
    assert Settings.load().theme == "light"


def test_the_directory_is_made_for_its_user_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("FROZENREAD_HOME", str(tmp_path / "new" / "home"))
    assert get_user_directory().is_dir()
    assert sys.platform == "win32" or get_user_directory().stat().st_mode & 0o077 == 0
