"""The research panel that starts a study reader's labelling session and opens the agreement dialog."""

from qtpy.QtWidgets import QFrame, QLineEdit, QPushButton

from frozenread.cases.image import PATHOLOGIST
from frozenread.errors import FrozenReadError
from frozenread.exports.reader_study import MAX_NAME_LENGTH, normalize_reader_name
from frozenread.labels.annotation import Review
from frozenread.ui.exports.agreement_dialog import AgreementDialog
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row


class ReadersPanel(QFrame):
    """The name is typed, not selected, so that a reader cannot open another's labels by accident."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._services = services
        self.name = QLineEdit(placeholderText="Your name")
        self.name.setToolTip("Type the same name again to go on with your labels")
        self.name.setMaxLength(MAX_NAME_LENGTH)
        self.turn = QPushButton()
        self.turn.setToolTip("Label from nothing, with the map and everyone else's labels hidden")
        self.state = make_label(role="muted")
        self.agreement = QPushButton("Agreement…")
        self.agreement.setToolTip("The readers' majority vote, kappa and F1")
        heading = make_label("Several readers", "heading")
        self.setLayout(make_column(heading, make_row(self.name, self.turn), self.state, self.agreement, margin=8))

        self.name.returnPressed.connect(self._toggle_session)
        self.turn.clicked.connect(self._toggle_session)
        self.agreement.clicked.connect(lambda: AgreementDialog(services).open())
        services.state.changed.connect(self._update_state)
        services.settings.events.research.connect(self._end_session)
        self._update_state()

    def _toggle_session(self) -> None:
        services = self._services
        if services.state.annotator != PATHOLOGIST:
            self._end_session()
            return
        try:
            services.state.set_annotator(normalize_reader_name(self.name.text()))
        except FrozenReadError as error:
            services.report_error(error)
        else:
            services.labels_pane.canvas.setFocus()

    def _end_session(self) -> None:
        services, reader = self._services, self._services.state.annotator
        self.name.clear()
        services.state.set_annotator(PATHOLOGIST)
        if reader == PATHOLOGIST:
            return
        if count := sum(
            field.get_annotation(reader).review is Review.PARTLY for field in services.workspace.list_all_fields()
        ):
            services.show_notification(
                f"Frames that {reader} edited without Accept labels do not count yet: {count}.", error=True
            )

    def _update_state(self) -> None:
        services = self._services
        is_study_reader = services.state.annotator != PATHOLOGIST
        self.name.setEnabled(not is_study_reader)
        self.agreement.setEnabled(not is_study_reader)
        self.turn.setText("Finish" if is_study_reader else "Label")
        if is_study_reader:
            self.state.setText(f"{services.state.annotator} is labelling. A frame counts once you press Accept labels.")
        else:
            annotations = services.state.field.annotations.items() if services.state.field else ()
            count = sum(annotation.reviewed for reader, annotation in annotations if reader != PATHOLOGIST)
            self.state.setText(f"Readers who have labelled this frame: {count}")
