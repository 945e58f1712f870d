"""The verdict on the current image, and the pathologist's first call, which precedes it in read-first mode."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton

from frozenread.cases.discordance import FIELD_CALLS, describe_discordance, describe_part_discordance
from frozenread.cases.image import PATHOLOGIST, CaseImage
from frozenread.cases.records import Finding
from frozenread.ui.research.model_picker import ModelPicker
from frozenread.ui.services import AppServices
from frozenread.ui.verdict.card import HIDDEN, NO_SCALE, UNREAD, VerdictCard
from frozenread.ui.verdict.strip import get_image_badge
from frozenread.ui.widgets.controls import make_label, make_row, make_tool_button, set_role, show_text, wrap_layout


class VerdictPanel(VerdictCard):
    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self._unrevealed: set[CaseImage] = set()
        """Images whose verdict has not yet been shown, because of read-first mode."""
        self.buttons: dict[Finding, QPushButton] = {}
        services.commands.update_context(is_call_pending=False)
        for key, (finding, text) in enumerate(FIELD_CALLS.items(), start=1):
            action = services.commands.add_command(
                f"My call: {text.lower()}",
                partial(self._record_first_call, finding),
                f"Ctrl+{key}",
                category="Frames",
                enablement="is_call_pending",
            )
            self.buttons[finding] = button = QPushButton(text)
            button.setToolTip(action.toolTip())
            # A focused button that is hidden passes the focus to the next one, which Space would then activate.
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.clicked.connect(action.trigger)
        self._call_buttons = wrap_layout(make_row(*self.buttons.values(), gap=4))
        self.own_call = make_label()
        self.body.addWidget(self._call_buttons)
        self.body.addWidget(self.own_call)
        self.models = services.commands.add_command(
            "Models…",
            lambda: ModelPicker(services).open(),
            tooltip="Choose the model, or import one",
            category="Window",
            menu="File/models",
        )
        self.model_name, self.other_model = make_label(role="muted"), make_label(role="warning")
        model_row = make_row(self.model_name, make_tool_button(self.models))
        model_row.setStretch(0, 1)
        self.body.addWidget(self.other_model)
        self.body.addLayout(model_row)
        services.state.changed.connect(self._update_state)
        services.scheduler.changed.connect(self._update_state)
        services.workspace.changed.connect(self._update_state)
        self._update_state()

    def _record_first_call(self, finding: Finding) -> None:
        # While the live view is shown, the call would apply to an image that is not visible.
        if self.isVisible() and (field := self._services.state.field):
            field.record_first_call(finding)

    def _update_state(self) -> None:
        services = self._services
        field, reading = services.state.field, services.state.reading
        is_call_pending = bool(
            field and field.concealed and not field.is_read_only and services.state.annotator == PATHOLOGIST
        )
        self._call_buttons.setVisible(is_call_pending)
        services.commands.update_context(is_call_pending=is_call_pending)
        self._show_model_name()
        if field is None:
            self.show_state(UNREAD, "" if services.workspace.current else "The second reader's verdict will show here.")
        elif services.state.is_concealed(field):
            study_note = "A study reader is labelling." if services.state.annotator != PATHOLOGIST else ""
            self.show_state(HIDDEN, "What is your call on this field?" if is_call_pending else study_note)
            # A missing pixel size reveals no result, and is more useful before the call than after it.
            show_text(self.cautions, NO_SCALE if is_call_pending and field.um_per_px is None else None)
        elif reading:
            self.show_reading(reading, field.record.synthetic)
        else:
            failure = services.scheduler.get_failure(field)
            self.show_state(get_image_badge(services, field), f"{failure} Press F5 to try again." if failure else "")
        self._show_discordance()

    def _show_model_name(self) -> None:
        reader, reading = self._services.scheduler.reader, self._services.state.reading
        name, caution = "none loaded", None
        if reader is None:
            self.limits.hide()
        else:
            manifest = reader.model.manifest
            name = manifest.name
            self.show_model(manifest.looks_for, manifest.limits, manifest.tissue)
            if reading and not self._services.is_reading_from_active_model:
                caution = f"Read by a model other than the one now in use ({name})."
        self.model_name.setText(f"Model: {reading.provenance.model if reading else name}")
        show_text(self.other_model, caution)

    def _show_discordance(self) -> None:
        services = self._services
        field = None if services.state.is_concealed(services.state.field) else services.state.field
        call, difference = (field.record.first_call, self._describe_discordance(field)) if field else (None, None)
        set_role(self.own_call, "danger" if difference else "muted")
        show_text(self.own_call, difference or (call and f"Your call, made first: {FIELD_CALLS[call].lower()}."))

        fields = services.workspace.list_all_fields()
        revealed = [
            each
            for each in fields
            if each in self._unrevealed and each.reading and not services.state.is_concealed(each)
        ]
        self._unrevealed = {each for each in fields if each.concealed or each in self._unrevealed} - set(revealed)
        if discordant := next(filter(self._describe_discordance, revealed), None):
            self._notify_discordance(discordant)

    def _describe_discordance(self, field: CaseImage) -> str | None:
        if difference := describe_discordance(field.record.first_call, field.verdict):
            return difference
        open_case = self._services.workspace.find_open_case(field.part_id)
        call = open_case.case.get_part(field.part_id).call if open_case and field.part_id else None
        return describe_part_discordance(call, field.verdict)

    def _notify_discordance(self, field: CaseImage) -> None:
        services = self._services
        if field is not services.state.field:
            # The message names the case, since it may outlast a case switch. It persists only if the image cannot be
            # shown.
            open_case = services.workspace.find_open_case(field.part_id)
            image_title = f"{open_case.case.title if open_case else 'Unfiled'}, {field.name}"
            services.show_notification(
                f"{image_title}: {self._describe_discordance(field)}",
                error=field not in services.workspace.list_fields(),
            )
        # Deferred until the workspace has notified all listeners of the call.
        services.tasks.post_to_main_thread(partial(services.go_to_worst_deposit, field))
