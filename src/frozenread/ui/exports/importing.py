"""Import of a label file into the current annotation."""

from collections.abc import Callable, Mapping
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QPixmap
from qtpy.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFileDialog, QFormLayout, QLabel, QScrollArea, QWidget

from frozenread.errors import FrozenReadError
from frozenread.labels.io.class_map import ClassPreview, UnknownClassesError
from frozenread.labels.io.files import LABEL_SUFFIXES, read_class_map
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.rendering.overlay import UNASSESSED_COLOR, USER_LABEL_COLOR
from frozenread.typing import UInt8Array
from frozenread.ui.dialogs.saving import create_file_dialog
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row, wrap_layout
from frozenread.ui.widgets.qimage import convert_array_to_qimage

LABEL_BY_MEANING = {"Cancer": CANCER, "Not cancer": NOT_CANCER, "Not assessed": NOT_ASSESSED}

_LABEL_COLORS = {CANCER: USER_LABEL_COLOR, NOT_ASSESSED: UNASSESSED_COLOR, NOT_CANCER: None}
_SWATCH_PX = 16


def open_import_dialog(services: AppServices) -> None:
    """Ask for a label file and import it as one undoable edit.

    The target is the image and annotator that are current in `services` at the time of the call.
    """
    field, annotation = services.state.field, services.state.annotation
    if not (field and annotation):
        return

    def import_file(path: Path, meanings: Mapping[str, int] | None = None) -> None:
        def load_file() -> tuple[UInt8Array, str] | ClassPreview:
            class_map = read_class_map(path, field.shape, meanings, slide=field.record.slide)
            try:
                return class_map.to_labels(), class_map.format_summary()
            except UnknownClassesError:
                return ClassPreview.from_class_map(class_map, field.load_frame().pixels)

        def handle_result(result: tuple[UInt8Array, str] | ClassPreview) -> None:
            if field not in services.workspace.list_all_fields():
                raise FrozenReadError("That frame was closed before its labels were imported.")
            if isinstance(result, ClassPreview):
                ClassesDialog(result, lambda meanings: import_file(path, meanings), services.window).open()
                return
            labels, summary = result
            annotation.set_labels(labels)
            services.show_notification(f"{summary} Undo restores the previous labels.")

        services.run_task(load_file, handle_result, services.report_error)

    patterns = " ".join(f"*{suffix}" for suffix in LABEL_SUFFIXES)
    dialog = create_file_dialog(services, "Import labels", import_file)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setNameFilters([f"Masks and GeoJSON ({patterns})", "All files (*)"])
    dialog.open()


class ClassesDialog(QDialog):
    """Asks for the label value of each class. An unknown class has no default: a wrong one would drop or add cancer."""

    def __init__(self, preview: ClassPreview, on_accepted: Callable[[dict[str, int]], object], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import labels")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._preview = preview
        self.choices = {each.name: QComboBox(placeholderText="Choose") for each in preview.classes}
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.confirm = buttons.addButton("Import", QDialogButtonBox.ButtonRole.AcceptRole)
        self.confirm.setToolTip("Import the regions with these meanings")
        class_image, self.result_image = QLabel(), QLabel()
        class_image.setPixmap(QPixmap.fromImage(convert_array_to_qimage(preview.draw_overlay(preview.colors))))
        images = make_row(
            make_column(make_label("Classes in the file", "muted"), class_image),
            make_column(
                make_label("Result: cancer is cyan, not assessed is dark", "muted", wrap=False), self.result_image
            ),
        )
        class_list = QScrollArea(widgetResizable=True)
        class_list.setWidget(wrap_layout(self._create_form()))
        question = make_label(f"What does each class in {preview.file_name} mean?")
        self.setLayout(make_column(question, images, class_list, buttons, margin=10))
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(
            lambda: on_accepted({name: LABEL_BY_MEANING[choice.currentText()] for name, choice in self.choices.items()})
        )
        self._update_preview()

    def _create_form(self) -> QFormLayout:
        form, preview = QFormLayout(), self._preview
        for label_class, color, fraction in zip(preview.classes, preview.colors, preview.area_fractions, strict=True):
            choice = self.choices[label_class.name]
            choice.addItems(list(LABEL_BY_MEANING))
            if label_class.label is not None:
                choice.setCurrentIndex(list(LABEL_BY_MEANING.values()).index(label_class.label))
            choice.setToolTip("What the regions of this class are")
            choice.currentIndexChanged.connect(self._update_preview)
            pixmap, swatch = QPixmap(_SWATCH_PX, _SWATCH_PX), QLabel()
            pixmap.fill(QColor(*color))
            swatch.setPixmap(pixmap)
            caption = make_label(f"{label_class.name} ({fraction:.1%} of the image)", wrap=False)
            form.addRow(wrap_layout(make_row(swatch, caption)), choice)
        return form

    def _update_preview(self) -> None:
        self.confirm.setEnabled(all(choice.currentIndex() >= 0 for choice in self.choices.values()))
        colors = [
            _LABEL_COLORS[LABEL_BY_MEANING.get(choice.currentText(), NOT_CANCER)] for choice in self.choices.values()
        ]
        self.result_image.setPixmap(QPixmap.fromImage(convert_array_to_qimage(self._preview.draw_overlay(colors))))
