"""Controls that select or suggest the current objective, calibrate it and capture its blank field."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QWidget

from frozenread.acquisition.calibration import Calibration, CalibrationStore, format_resolution
from frozenread.acquisition.flat_field import measure_illumination
from frozenread.cases.image import PATHOLOGIST, CaseImage
from frozenread.cases.objectives import apply_default_scale, describe_objective_change, suggest_objective
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import load_frame
from frozenread.typing import UInt8Array
from frozenread.ui.commands import CommandRegistry, format_shortcut
from frozenread.ui.dialogs.files import choose_image
from frozenread.ui.microscope.calibration_dialog import CalibrationDialog
from frozenread.ui.microscope.live import LiveController
from frozenread.ui.microscope.pixel_size_dialog import PixelSizeDialog
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_label, make_row, make_tool_button, show_text, wrap_layout

NO_OBJECTIVE = "From the file"
GROUP = "Microscope"


class ObjectiveOffer:
    """Suggests the calibrated objective that matches the estimated pixel size; one shortcut accepts it."""

    def __init__(self, commands: CommandRegistry, accept: Callable[[str], object]) -> None:
        self.objective: str | None = None
        self._commands = commands
        commands.update_context(has_objective_offer=False)
        tip = "Confirm that this is the objective in place, and read at its calibration"
        self.action = commands.add_command(
            "Use the matching objective",
            lambda: self.objective and accept(self.objective),
            "M",
            tooltip=tip,
            category=GROUP,
            menu="Microscope/objectives",
            enablement="has_objective_offer",
        )
        self.action.setIconText(f"Confirm ({format_shortcut(self.action)})")
        self.action.setAutoRepeat(False)
        self._update_callbacks: list[Callable[[], None]] = []

    def create_widget(self) -> QWidget:
        """Return a new view of the suggestion, which is hidden while there is none."""
        label, button = make_label(role="warning"), make_tool_button(self.action, text=True)
        button.setProperty("role", "primary")
        layout = make_row(label, button)
        layout.setStretch(0, 1)
        widget = wrap_layout(layout)
        widget.hide()

        def update_widget() -> None:
            label.setText(f"This looks like {self.objective}. Is it?")
            widget.setVisible(self.objective is not None)

        self._update_callbacks.append(update_widget)
        return widget

    def set_objective(self, objective: str | None) -> None:
        if objective != self.objective:
            self.objective = objective
            self._commands.update_context(has_objective_offer=objective is not None)
            for update_widget in self._update_callbacks:
                update_widget()


class ObjectivePicker(QWidget):
    def __init__(self, services: AppServices, calibrations: CalibrationStore, live: LiveController) -> None:
        super().__init__()
        self._services, self._calibrations, self._live = services, calibrations, live
        self.box = QComboBox()
        self.box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.box.setMinimumContentsLength(8)
        # If focused by a click, it would consume the arrow keys that change the image.
        self.box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.box.setToolTip("The objective in use, for new frames. Existing frames keep their pixel size (O)")
        self.box.activated.connect(lambda index: self.select_objective(self.box.itemData(index)))
        self.other = make_label(role="warning", wrap=False)
        self.other.setToolTip("The frame on screen was not taken at the objective in use")
        self.offer = ObjectiveOffer(services.commands, self._accept_offer)
        live.view.card.body.addWidget(self.offer.create_widget())
        add = partial(services.commands.add_command, category=GROUP, menu="Microscope/objectives")
        next_objective = add("Next objective, for new frames", self._select_next_objective, ("O", "Shift+O"))
        services.commands.update_context(can_correct_scale=False)
        self.correct_action = add(
            "Correct this frame's pixel size…", self.correct_scale, "Shift+M", enablement="can_correct_scale"
        )
        calibrate = add("Calibrate an objective…", self.open_calibration, "Ctrl+K", "mdi6.ruler-square")
        blank = add("Capture a blank field…", self.capture_blank, "Ctrl+B", tooltip="Correct lamp and vignetting")
        self.commands = [self.offer.action, next_objective, self.correct_action, calibrate, blank]
        self.setLayout(make_row(make_label("Objective", wrap=False), self.box, self.other, make_tool_button(calibrate)))
        calibrations.changed.connect(self._update_widgets)
        services.workspace.added.connect(self._fill_in_scale)
        services.state.image_changed.connect(self._update_widgets)
        live.toggled.connect(self._update_widgets)
        for signal in (services.state.changed, live.suggested, live.toggled):
            signal.connect(self._update_offer)
        calibrations.changed.connect(self._update_offer)
        self._update_widgets()

    def _update_offer(self) -> None:
        """Update the suggested objective. It reveals no verdict, so it is also shown in read-first mode."""
        field, objective = self._get_correctable_image(), self._live.suggestion
        self._services.commands.update_context(can_correct_scale=field is not None and not field.is_read_only)
        if (
            field
            and field.reading
            and not (field.is_read_only or field.record.slide or field.record.scale_overrides_estimate)
        ):
            objective = suggest_objective(field.reading, self._calibrations)
        self.offer.set_objective(objective)

    def _update_widgets(self) -> None:
        in_use, field = self._calibrations.objective, self._get_correctable_image()
        self.box.clear()
        self.box.addItem(NO_OBJECTIVE, None)
        for name in self._calibrations.objectives:
            self.box.addItem(name, name)
        self.box.setCurrentIndex(max(0, self.box.findData(in_use)))
        differs = field is not None and not field.record.slide and field.record.objective != in_use
        size = f"{field.um_per_px:.3g} µm/px" if field and field.um_per_px else "no size"
        show_text(self.other, f"frame: {size}" if differs else None)

    def _get_correctable_image(self) -> CaseImage | None:
        """Return the current image, or None during the live view and for a study reader."""
        return (
            None
            if self._live.running or self._services.state.annotator != PATHOLOGIST
            else self._services.workspace.current
        )

    def _select_next_objective(self) -> None:
        if objective := self._calibrations.get_next_objective(self._calibrations.objective):
            self.select_objective(objective)
        else:
            self.open_calibration()

    def select_objective(self, objective: str | None) -> None:
        """Select the objective for new frames. No existing frame changes."""
        try:
            self._calibrations.select_objective(objective)
        except FrozenReadError as error:
            self._services.show_notification(str(error), error=True)
            self._update_widgets()
            return
        if objective and (field := self._get_correctable_image()):
            self._services.show_notification(describe_objective_change(field, self._calibrations, objective))

    def correct_scale(self) -> None:
        """Open the dialog that changes the pixel size of the frame on screen."""
        if field := self._get_correctable_image():
            objective = self.offer.objective or self._calibrations.objective
            PixelSizeDialog(self._services, self._calibrations, field, objective).open()

    def _accept_offer(self, objective: str) -> None:
        field = self._get_correctable_image()
        if field is None:
            self.select_objective(objective)
            return

        def select_objective() -> None:
            # Only the newest image indicates which objective is in use now.
            newest = max(
                reversed(self._services.workspace.list_all_fields()), key=lambda each: each.record.added, default=None
            )
            if field is newest and field.record.objective == objective:
                self.select_objective(objective)

        if field.um_per_px is not None:
            dialog = PixelSizeDialog(self._services, self._calibrations, field, objective)
            dialog.accepted.connect(select_objective)
            dialog.open()
        elif calibration := self._calibrations.find_calibration(objective, field.shape):
            field.set_scale(calibration.um_per_px, objective)
            select_objective()

    def _fill_in_scale(self, field: CaseImage) -> None:
        if notice := apply_default_scale(field, self._calibrations):
            self._services.show_notification(notice)

    def open_calibration(self) -> None:
        live_frame, field = self._live.live_frame, self._get_correctable_image()
        frame = (
            live_frame.frame if live_frame else self._services.state.frame if field and not field.record.slide else None
        )
        dialog = CalibrationDialog(self._services, self._calibrations, frame)
        dialog.accepted.connect(lambda: self.select_objective(self._calibrations.objective))
        dialog.open()

    def capture_blank(self) -> None:
        """Measure illumination from the live frame or a file; an open image may already be flat-field corrected."""
        objective = self._calibrations.objective
        if objective is None:
            self._services.show_notification(
                "Choose or calibrate an objective before capturing its blank field.", error=True
            )
        elif live_frame := self._live.live_frame:
            self._services.run_task(lambda: self._measure_blank(objective, live_frame.raw), self._save_blank)
        elif path := choose_image(self._services, "A picture of bare glass"):
            self._services.run_task(lambda: self._measure_blank(objective, load_frame(path).pixels), self._save_blank)

    def _measure_blank(self, objective: str, blank: UInt8Array) -> tuple[Calibration, UInt8Array]:
        shape = blank.shape[0], blank.shape[1]
        calibration = self._calibrations.find_calibration(objective, shape)
        if calibration is None:
            raise FrozenReadError(
                f"Calibrate {objective} for {format_resolution(shape)} pixels before its blank field."
            )
        return calibration, measure_illumination(blank)

    def _save_blank(self, measured: tuple[Calibration, UInt8Array]) -> None:
        self._calibrations.set_illumination(*measured)
        self._services.show_notification(
            f"New frames at {measured[0].objective} are corrected for the lamp and vignetting."
        )
