"""The dialog that calibrates an objective from a typed pixel size or a line on a stage micrometer."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QComboBox, QDialog, QDialogButtonBox, QFormLayout, QPushButton

from frozenread.acquisition.calibration import (
    MAX_NAME_LENGTH,
    UM_PER_PX_RANGE,
    Calibration,
    CalibrationStore,
    compute_line_pixel_size,
    format_resolution,
)
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import load_frame
from frozenread.frames.frame import Frame
from frozenread.ui.dialogs.files import choose_image
from frozenread.ui.microscope.micrometer import MicrometerView
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import NumberBox, make_column, make_label, make_row, show_text

COMMON_OBJECTIVES = ("4×", "10×", "20×", "40×")
INSTRUCTIONS = "Type the pixel size, or show a stage micrometer, drag a line along it and give that line's length."
MAX_LINE_UM = 50_000
Button = QDialogButtonBox.StandardButton


class CalibrationDialog(QDialog):
    """Calibrates the resolution of the image that it shows. Accepting it selects that objective."""

    def __init__(self, services: AppServices, calibrations: CalibrationStore, frame: Frame | None) -> None:
        # The floating live view stays on top of all but its own dialogs.
        super().__init__(QApplication.activeWindow() or services.window)
        self.setWindowTitle("Calibrate an objective")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._services, self._calibrations = services, calibrations
        self.view = MicrometerView()
        self.view.setMinimumSize(640, 480)
        self.objective = QComboBox()
        self.objective.setEditable(True)
        self.objective.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.objective.addItems(list(dict.fromkeys([*calibrations.objectives, *COMMON_OBJECTIVES])))
        self.objective.setCurrentText(calibrations.objective or "20×")
        self.objective.setToolTip(f"Choose an objective, or type a name of up to {MAX_NAME_LENGTH} characters")
        self.um_per_px = _make_number_box(UM_PER_PX_RANGE[1], 4, " µm/px", "The width of one pixel on the slide")
        self.length = _make_number_box(MAX_LINE_UM, 1, " µm", "The true length of the line, read off the micrometer")
        self._resolution = make_label()
        self._saved_label = make_label(role="muted")
        self.error_label = make_label(role="warning")
        self.other_image = _make_button("Use another picture…", "Open a picture from this camera without filing it")
        self.remove_blank = _make_button("Forget the blank field", "Stop correcting lamp colour and vignetting")
        self.remove = _make_button("Delete this calibration", "Frames that were taken with it keep their pixel size")
        self.buttons = QDialogButtonBox(Button.Save | Button.Cancel)
        self.buttons.button(Button.Save).setToolTip("Remember this calibration and use its objective for new frames")
        self.buttons.button(Button.Cancel).setToolTip("Close without saving")
        self._create_layout()
        self.objective.currentTextChanged.connect(self._show_saved)
        self.view.drawn.connect(self._update_pixel_size)
        self.length.valueChanged.connect(self._update_pixel_size)
        self.other_image.clicked.connect(self._open_image)
        self.remove_blank.clicked.connect(lambda: self._remove_calibration(include_pixel_size=False))
        self.remove.clicked.connect(lambda: self._remove_calibration(include_pixel_size=True))
        self.buttons.accepted.connect(self._save_calibration)
        self.buttons.rejected.connect(self.reject)
        self.show_frame(frame)
        self.objective.setFocus()

    def _create_layout(self) -> None:
        form = QFormLayout()
        form.addRow("Objective", self.objective)
        form.addRow("Pixel size", self.um_per_px)
        form.addRow("Line's length", self.length)
        form.addRow("Camera", self._resolution)
        instructions = make_label(INSTRUCTIONS)
        instructions.setFixedWidth(280)
        saved = (self._saved_label, self.remove_blank, self.remove)
        side = make_column(instructions, form, self.error_label, self.other_image, None, *saved, self.buttons)
        layout = make_row(self.view, side, margin=10, gap=10)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    def show_frame(self, frame: Frame | None) -> None:
        self.view.frame, self.view.line = frame, None
        self.view.update()
        self._resolution.setText(f"{format_resolution(frame.shape)} pixels" if frame else "No picture yet")
        self.buttons.button(Button.Save).setEnabled(frame is not None)
        show_text(
            self.error_label, None if frame else "A calibration needs a picture from the camera, for its resolution."
        )
        self._show_saved()

    def _find_saved_calibration(self) -> Calibration | None:
        frame = self.view.frame
        return self._calibrations.find_calibration(self.objective.currentText().strip(), frame.shape) if frame else None

    def _show_saved(self) -> None:
        saved = self._find_saved_calibration()
        self._saved_label.setText(f"Saved: {saved.um_per_px:.4g} µm/px" if saved else "")
        self.remove.setVisible(saved is not None)
        self.remove_blank.setVisible(saved is not None and saved.illumination is not None)

    def _update_pixel_size(self) -> None:
        if self.view.line is None:
            return
        if not self.length.value():
            self.length.setFocus()
            self.length.selectAll()
            return
        try:
            measured = self._make_calibration(compute_line_pixel_size(*self.view.line, self.length.value())).um_per_px
            show_text(self.error_label, None)
        except FrozenReadError as error:
            measured = 0
            show_text(self.error_label, str(error))
        self.um_per_px.setValue(measured)

    def _make_calibration(self, um_per_px: float) -> Calibration:
        assert self.view.frame is not None
        if not um_per_px:
            raise FrozenReadError(INSTRUCTIONS)
        return Calibration(self.objective.currentText().strip(), um_per_px, self.view.frame.shape)

    def _open_image(self) -> None:
        if path := choose_image(self._services, "A picture from this camera"):
            self._load_image(path)

    def _load_image(self, path: Path) -> None:
        self._services.run_task(
            lambda: load_frame(path), self.show_frame, lambda error: show_text(self.error_label, str(error))
        )

    def _save_calibration(self) -> None:
        try:
            self._calibrations.add_calibration(self._make_calibration(self.um_per_px.value()))
        except FrozenReadError as error:
            show_text(self.error_label, str(error))
        else:
            self.accept()

    def _remove_calibration(self, include_pixel_size: bool) -> None:
        saved = self._find_saved_calibration()
        assert saved is not None
        try:
            if include_pixel_size:
                self._calibrations.remove_calibration(saved)
            else:
                self._calibrations.set_illumination(saved, None)
        except FrozenReadError as error:
            show_text(self.error_label, str(error))
        self._show_saved()


def _make_number_box(maximum: float, decimals: int, unit: str, tip: str) -> NumberBox:
    box = NumberBox()
    box.setDecimals(decimals)
    box.setMaximum(maximum)
    box.setSuffix(unit)
    box.setToolTip(tip)
    box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
    return box


def _make_button(text: str, tip: str) -> QPushButton:
    button = QPushButton(text)
    button.setToolTip(tip)
    button.setAutoDefault(False)
    return button
