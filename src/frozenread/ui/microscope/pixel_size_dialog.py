"""The dialog that corrects the pixel size of one existing frame."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout

from frozenread.acquisition.calibration import UM_PER_PX_RANGE, CalibrationStore
from frozenread.cases.image import CaseImage
from frozenread.errors import FrozenReadError
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import NumberBox, make_column, make_label, show_text


class PixelSizeDialog(QDialog):
    """Changes the pixel size of `field` when accepted, even if another image has become current."""

    def __init__(
        self, services: AppServices, calibrations: CalibrationStore, field: CaseImage, objective: str | None
    ) -> None:
        """`objective` is selected at first, if it has a calibration for the resolution of `field`."""
        super().__init__(services.window)
        self.setWindowTitle("Correct this frame's pixel size")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(420)
        self._services, self._calibrations, self._field = services, calibrations, field
        self.objective = QComboBox()
        self.objective.setToolTip("The objective through which this frame was captured")
        self.objective.addItem("Type the size", None)
        for name in calibrations.objectives:
            if not field.record.slide and calibrations.find_calibration(name, field.shape):
                self.objective.addItem(name, name)
        self.um_per_px = NumberBox()
        self.um_per_px.setDecimals(4)
        self.um_per_px.setMaximum(UM_PER_PX_RANGE[1])
        self.um_per_px.setSuffix(" µm/px")
        self.um_per_px.setToolTip("The width of one pixel on the slide")
        self.um_per_px.setValue(field.record.source_um_per_px or 0)
        self.effect, self.error = make_label(role="warning"), make_label(role="danger")
        self.error.hide()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Change this frame", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        form = QFormLayout()
        form.addRow("Objective", self.objective)
        form.addRow("Pixel size", self.um_per_px)
        current = make_label(f"{field.name}\nPixel size now: {field.record.describe_scale()}.")
        self.setLayout(make_column(current, form, self.effect, self.error, buttons, margin=10))
        buttons.accepted.connect(self._apply_scale)
        buttons.rejected.connect(self.reject)
        self.objective.currentIndexChanged.connect(self._show_calibration)
        self.um_per_px.valueChanged.connect(self._show_effect)
        self.objective.setCurrentIndex(max(0, self.objective.findData(objective)))
        self._show_effect()
        (self.objective if self.objective.currentIndex() else self.um_per_px).setFocus(Qt.FocusReason.TabFocusReason)

    def _show_calibration(self) -> None:
        calibration = self._calibrations.find_calibration(self.objective.currentData(), self._field.shape)
        self.um_per_px.setEnabled(calibration is None)
        if calibration:
            self.um_per_px.setValue(calibration.um_per_px)

    def _show_effect(self) -> None:
        previous = self._field.record.source_um_per_px
        factor = self.um_per_px.value() / previous if previous else 0
        effect = f"Every length on this frame, the margin distance included, is multiplied by {factor:.3g}."
        show_text(self.effect, effect if round(factor, 2) not in (0, 1) else None)

    def _apply_scale(self) -> None:
        objective = self.objective.currentData()
        calibration = self._calibrations.find_calibration(objective, self._field.shape)
        try:
            if self._field not in self._services.workspace.list_all_fields():
                raise FrozenReadError("That frame is no longer open.")
            self._field.set_scale(calibration.um_per_px if calibration else self.um_per_px.value(), objective)
        except FrozenReadError as error:
            show_text(self.error, str(error))
        else:
            self.accept()
