import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QMenuBar

from frozenread.notices import RESEARCH_USE
from frozenread.settings import Settings
from tests.support.window import TIMEOUT_MS, make_frame, show_frame


def click_button(button):
    assert button.isVisible()
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def test_a_new_user_gets_the_notice_then_chooses_a_directory_and_calibrates_and_is_not_asked_again(
    qtbot, window, tmp_path, monkeypatch
):
    first = window.first_run
    first.show_next_step()
    assert RESEARCH_USE in first.text.text() and not first.directory.isVisible()
    assert show_frame(qtbot, window, make_frame((50, 50, 100, 100))).reading, "the notice must hold up no reading"
    click_button(first.understood)

    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: "")
    click_button(first.directory)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    click_button(first.directory)
    assert window.microscope.notice.action.isChecked() and "none yet" in first.text.text()

    click_button(first.calibrate)
    qtbot.waitUntil(lambda: QApplication.activeModalWidget() is not None, timeout=TIMEOUT_MS)
    dialog = QApplication.activeModalWidget()
    dialog.um_per_px.setValue(0.5)
    click_button(dialog.buttons.button(dialog.buttons.StandardButton.Save))
    assert first.text.text().endswith("Calibrated: 20×.")
    click_button(first.done)

    saved = Settings.load()
    assert (saved.research_use_accepted, saved.set_up_offered, saved.watched_directory) == (True, True, str(tmp_path))
    first.show_next_step()
    assert not first.isVisible()


@pytest.mark.parametrize("offered", [False, True])
def test_an_unfinished_set_up_resumes_and_a_finished_one_is_in_the_menu(open_window, offered):
    window = open_window(research_use_accepted=True, set_up_offered=offered)
    first = window.first_run
    first.show_next_step()
    assert first.isVisible() != offered
    if offered:
        menus = {action.text(): action for action in window.findChild(QMenuBar).actions()}
        menus["&Microscope"].menu().actions()[-1].trigger()
    click_button(first.files)
    click_button(first.done)
    assert not first.isVisible()
