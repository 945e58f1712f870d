"""The sign-out dialog: a preview of the report's text, with warnings."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QTextBrowser

from frozenread.cases.copies import CaseCopy
from frozenread.cases.open_case import OpenCase
from frozenread.errors import FrozenReadError
from frozenread.ui.dialogs.forms import ConfirmationDialog, elide_text, format_case_name
from frozenread.ui.services import AppServices

if TYPE_CHECKING:
    from frozenread.cases.report.layout import Row
    from frozenread.cases.report.preview import SignOutPreview

OUTDATED_MESSAGE = "The case changed while this was open. Check the new text, then sign out."


class SignOutDialog(ConfirmationDialog):
    """Signs `open_case` out only in the state that the preview shows."""

    def __init__(self, services: AppServices, open_case: OpenCase) -> None:
        self.preview = QTextBrowser()
        self.preview.setToolTip("What the report will say")
        self.preview.setPlaceholderText("Measuring…")
        question = (
            f"Sign out {format_case_name(open_case.case)} as {elide_text(open_case.case.details.pathologist, 80)}?"
        )
        super().__init__(
            services, f"{question} Later changes will be amendments.", "Sign out", self._sign_out, self.preview
        )
        self.resize(820, 580)
        self._open_case = open_case
        self._load_preview()

    def _load_preview(self) -> None:
        case = self._previewed = CaseCopy.of(self._open_case)
        self.confirm_button.setEnabled(False)

        def compute_preview() -> SignOutPreview:
            # Importing ReportLab takes too long for the UI thread.
            from frozenread.cases.report.preview import build_preview

            return build_preview(case)

        self.services.run_task(compute_preview, self._show_preview, self.show_error)

    def _show_preview(self, preview: SignOutPreview) -> None:
        if self.is_closed:
            return
        warnings = list(preview.warnings)
        if count := sum(not field.record.synthetic for field in self.services.workspace.unassigned):
            warnings.append(f"Unfiled frames, which may belong to this case: {count}.")
        items = "".join(f"<li>{escape(warning)}</li>" for warning in warnings)
        sections = [
            f"<h3>Check before signing</h3><ul>{items}</ul>" if warnings else "",
            _format_section("Pathologist’s call", preview.pathologist),
            _format_section("Second reader", preview.second_reader),
        ]
        self.preview.setHtml("".join(sections))
        self.confirm_button.setEnabled(True)

    def _sign_out(self) -> None:
        # A frame or a reading can arrive while the dialog is open.
        if (self._open_case.case, self._open_case.get_measurement_inputs()) != (
            self._previewed.case,
            self._previewed.measurement_inputs,
        ):
            self._load_preview()
            raise FrozenReadError(OUTDATED_MESSAGE)
        self._open_case.sign_out()


def _format_section(title: str, rows: Sequence[Row]) -> str:
    cells = "".join(
        f'<tr><td width="130">{escape(row.label)}</td>'
        f'<td style="font-weight: {"bold" if row.strong else "normal"}">{escape(row.text)}</td></tr>'
        for row in rows
    )
    return f'<h3>{title}</h3><table cellpadding="2">{cells}</table>'
