"""Reports, exports, imports, study readers and the quality review, driven through the real window and its dialogs."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from frozenread.cases.records import FinalDiagnosis, Finding
from frozenread.labels.io.files import read_labels, write_labels
from frozenread.rendering.overlay import CANCER_COLOR
from tests.support.exported_cases import HOSTILE, OWN, SHAPE, add_case, add_field
from tests.support.window import (
    TIMEOUT_MS,
    contains_color,
    drag_mouse,
    make_frame,
    press_keys,
    process_events,
    show_frame,
)

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(autouse=True)
def non_native_file_dialogs():
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)


@pytest.fixture
def window(open_window, tmp_path, qtbot):
    """With a case whose accession number is hostile, and one frame with one focus."""
    window = open_window(research=True, export_directory=str(tmp_path))
    add_case(window.services.workspace, HOSTILE)
    show_frame(qtbot, window, make_frame((120, 20, 60, 40), shape=SHAPE, um_per_px=10.0))
    return window


@pytest.fixture
def submit_file_dialog(qtbot, window):
    """Answers the open file dialog: picks a format, types over the name it offers, and presses Enter."""

    def submit_file_dialog(name=None, format_down=0):
        dialog = QApplication.activeModalWidget()
        assert isinstance(dialog, QFileDialog)
        for _ in range(format_down):
            QTest.keyClick(dialog.findChild(object, "fileTypeCombo"), Qt.Key.Key_Down)
        box = dialog.findChild(QLineEdit, "fileNameEdit")
        if name:
            box.setText(name)
        QTest.keyClick(box, Qt.Key.Key_Return)
        process_events(qtbot, window)
        if QApplication.activeModalWidget() is None:
            activate_window(qtbot, window)

    return submit_file_dialog


def activate_window(qtbot, window):
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow, timeout=TIMEOUT_MS)


def get_cells(table):
    model = table.model()
    return [[model.index(row, at).data() for at in range(model.columnCount())] for row in range(model.rowCount())]


def test_the_report_is_saved_under_the_accession_number_inside_the_chosen_directory(
    window, submit_file_dialog, tmp_path
):
    press_keys(window, "Ctrl+P")
    submit_file_dialog()
    (saved,) = tmp_path.iterdir()
    assert saved.name == "O'Brien _b_=SUM(A1) __Čačić.pdf"
    assert HOSTILE in PdfReader(saved).pages[0].extract_text()


def test_a_case_exported_twice_gets_two_directories(window, submit_file_dialog, tmp_path):
    for _ in range(2):
        press_keys(window, "Ctrl+E")
        submit_file_dialog(str(tmp_path))
    names = sorted(path.parent.name for path in tmp_path.glob("*/frame-1.model.geojson"))
    assert names == ["O'Brien _b_=SUM(A1) __Čačić", "O'Brien _b_=SUM(A1) __Čačić (2)"]


def test_labels_are_exported_only_once_reviewed_and_in_the_chosen_format(window, submit_file_dialog, tmp_path, qtbot):
    with qtbot.waitSignal(window.services.notified) as told:
        window.exports.labels.trigger()
    assert "not yours" in told.args[0] and QApplication.activeModalWidget() is None
    window.exports.map.trigger()
    submit_file_dialog(format_down=1)
    assert np.count_nonzero(read_labels(tmp_path / "field map.ome.tif", SHAPE)) == 60 * 40
    window.services.state.annotation.set_labels(OWN)
    window.exports.labels.trigger()
    submit_file_dialog(format_down=2)
    assert np.array_equal(read_labels(tmp_path / "field labels.geojson", SHAPE), OWN)
    window.exports.training_set.trigger()
    submit_file_dialog(str(tmp_path))
    assert np.array_equal(Image.open(next(tmp_path.glob("training set/masks/*"))), OWN)
    window.exports.readings.trigger()
    submit_file_dialog()
    with (tmp_path / "readings.csv").open(encoding="utf-8-sig") as file:
        assert [(row["accession"], row["verdict"]) for row in csv.DictReader(file)] == [(HOSTILE, "suspicious")]


def test_an_import_asks_about_an_unknown_class_and_can_be_undone(window, submit_file_dialog, tmp_path, qtbot):
    write_labels(path := tmp_path / "a.geojson", OWN, None, "")
    path.write_text(path.read_text().replace('"Tumor"', json.dumps(HOSTILE)))
    press_keys(window, "Ctrl+I")
    submit_file_dialog("a.geojson")
    asked, annotation = QApplication.activeModalWidget(), window.services.state.annotation
    assert not asked.confirm.isEnabled()
    QTest.keyClick(asked.choices[HOSTILE], Qt.Key.Key_C)
    QTest.mouseClick(asked.confirm, LEFT)
    process_events(qtbot, window)
    assert annotation.reviewed and np.array_equal(annotation.to_array(), OWN)
    activate_window(qtbot, window)
    press_keys(window, "Ctrl+Z")
    assert not annotation.reviewed


@pytest.fixture
def class_dialog(window, submit_file_dialog, tmp_path):
    """The question about an ilastik mask, whose value 2 covers the cancer of `OWN`."""
    Image.fromarray(np.where(OWN == 255, 2, 1).astype(np.uint8)).save(tmp_path / "ilastik.png")
    press_keys(window, "Ctrl+I")
    submit_file_dialog("ilastik.png")
    return QApplication.activeModalWidget()


def test_an_ambiguous_mask_is_previewed_and_imported_as_chosen(window, class_dialog, qtbot):
    def get_preview_pixels():
        image = class_dialog.result_image.pixmap().toImage().scaled(*SHAPE[::-1])
        return np.array([[image.pixel(x, y) for x in range(SHAPE[1])] for y in range(SHAPE[0])])

    untinted = get_preview_pixels()
    QTest.keyClick(class_dialog.choices["2"], Qt.Key.Key_C)
    assert not class_dialog.confirm.isEnabled()
    QTest.keyClicks(class_dialog.choices["1"], "Not c")
    assert np.array_equal(get_preview_pixels() != untinted, OWN == 255)
    with qtbot.waitSignal(window.services.notified) as notification:
        QTest.mouseClick(class_dialog.confirm, LEFT)
    assert f"2 as cancer ({(OWN == 255).mean():.2%})" in notification.args[0]
    assert np.array_equal(window.services.state.annotation.to_array() == 255, OWN == 255)


def test_cancelling_the_class_dialog_imports_nothing(window, class_dialog, qtbot):
    QTest.keyClick(class_dialog.choices["2"], Qt.Key.Key_C)
    QTest.keyClick(class_dialog, Qt.Key.Key_Return)
    assert class_dialog.isVisible()
    QTest.keyClick(class_dialog, Qt.Key.Key_Escape)
    process_events(qtbot, window)
    assert QApplication.activeModalWidget() is None
    assert not window.services.state.annotation.can_undo


def test_a_mask_of_another_size_changes_nothing(window, submit_file_dialog, tmp_path, qtbot):
    Image.new("L", (10, 10)).save(tmp_path / "small.png")
    press_keys(window, "Ctrl+I")
    with qtbot.waitSignal(window.services.notified) as told:
        submit_file_dialog("small.png")
    assert told.args == ["small.png is 10 × 10 pixels, but the frame is 200 × 150.", True]
    assert not window.services.state.annotation.can_undo


def test_study_readers_label_unseen_and_their_agreement_is_shown(window, submit_file_dialog, tmp_path, qtbot):
    services, panel = window.services, window.readers
    assert contains_color(services.labels_pane, CANCER_COLOR, 10)
    drawn = []
    for name, end in (("Ana", 60), ("<b>Bo", 90), ("Cy", 110)):
        QTest.keyClicks(panel.name, f"{name}\r")
        assert not services.state.annotation.to_array().any() and services.state.reading is None
        assert not contains_color(services.labels_pane, CANCER_COLOR, 10) and not contains_color(
            services.map_pane, CANCER_COLOR, 10
        )
        assert not (panel.agreement.isEnabled() or window.exports.frames.isEnabled() or window.exports.map.isEnabled())
        press_keys(window, "B")
        drag_mouse(services.labels_pane, (30, 100), (end, 100))
        press_keys(window, "Ctrl+Return")
        drawn.append(services.state.annotation.to_array().ravel())
        QTest.mouseClick(panel.turn, LEFT)
    assert not services.state.field.get_annotation().can_undo and panel.state.text().endswith(": 3")

    QTest.mouseClick(panel.agreement, LEFT)
    process_events(qtbot, window)
    dialog = QApplication.activeModalWidget()
    kappa = f"{fleiss_kappa(aggregate_raters(np.transpose(drawn))[0]):.3f}"
    assert get_cells(dialog.table)[0][:2] == ["Frame 1", kappa] and get_cells(dialog.table)[0][-1] == "0.000"
    assert contains_color(dialog.vote, CANCER_COLOR, 60)
    QTest.keyClick(dialog.scope, Qt.Key.Key_Down)
    process_events(qtbot, window)
    assert get_cells(dialog.table)[0][:2] == [f"{HOSTILE}, frame 1", kappa]
    QTest.mouseClick(dialog.save_vote, LEFT)
    submit_file_dialog()
    assert np.array_equal(np.ravel(Image.open(tmp_path / "majority vote.png")), np.median(drawn, axis=0))
    dialog.reject()


def test_a_study_reader_who_finishes_without_accepting_is_told_so(window):
    QTest.keyClicks(window.readers.name, "Ana\r")
    press_keys(window, "B")
    drag_mouse(window.services.labels_pane, (30, 100), (60, 100))
    QTest.mouseClick(window.readers.turn, LEFT)
    assert "do not count yet: 1" in window.banner.label.text()


def test_a_final_diagnosis_is_entered_on_a_closed_case_and_counted(window, submit_file_dialog, tmp_path, qtbot):
    workspace = window.services.workspace
    shown = workspace.current
    file, part = add_case(workspace, "27-7", call=Finding.NEGATIVE)
    add_field(workspace, part)
    file.sign_out()
    workspace.close_case(file)
    window.exports.quality.trigger()
    process_events(qtbot, window)
    dialog = QApplication.activeModalWidget()
    assert [(row[0], row[8]) for row in get_cells(dialog.table)] == [
        ("27-7", "awaiting final"),
        (HOSTILE, "awaiting final"),
    ]

    table = dialog.table
    QTest.mouseClick(table.viewport(), LEFT, pos=table.visualRect(table.model().index(0, 0)).center())
    QTest.keyClick(dialog.final, Qt.Key.Key_P)
    QTest.keyClicks(dialog.final_text, "Metastasis\r")
    process_events(qtbot, window)
    assert workspace.store.load(file.id).case.parts[0].final == FinalDiagnosis(Finding.POSITIVE, "Metastasis")
    assert dialog.figures["Second reader right when it disagreed"].text() == "1 of 1 (100.0%)"
    assert len(workspace.open_cases) == 1 and workspace.current is shown
    QTest.mouseClick(dialog.save_parts, LEFT)
    submit_file_dialog()
    assert '"false negative"' in (tmp_path / "quality review.csv").read_text(encoding="utf-8-sig")

    QTest.keyClicks(dialog.final_text, ", treated\r")
    with qtbot.waitSignal(dialog.destroyed):
        dialog.reject()
    process_events(qtbot, window)
    workspace.flush()
    assert workspace.store.load(file.id).case.parts[0].final.text == "Metastasis, treated"
