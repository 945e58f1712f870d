"""The report, export and import commands."""

from functools import partial
from pathlib import Path

from frozenread.cases.copies import CaseCopy
from frozenread.exports.case_files import BY_PATHOLOGIST, export_frames
from frozenread.exports.tables import write_readings
from frozenread.exports.training_set import ExportResult, export_training_set
from frozenread.labels.io.files import FORMATS, write_labels
from frozenread.rendering.text import format_map_source
from frozenread.typing import ProgressCallback
from frozenread.ui.dialogs.saving import CSV, save_directory, save_file
from frozenread.ui.exports.importing import open_import_dialog
from frozenread.ui.exports.quality_dialog import QualityDialog
from frozenread.ui.services import AppServices

GROUP = "Reports"


class ExportMenus:
    """Each command exports a snapshot taken when it is invoked, whatever arrives while its dialog is open."""

    def __init__(self, services: AppServices) -> None:
        self._services = services
        # Study readers must not obtain the map or another annotator's labels through an export.
        add = partial(services.commands.add_command, category=GROUP, menu="File/export", enablement="is_pathologist")
        self.import_labels = add(
            "Import labels…",
            partial(open_import_dialog, services),
            "Ctrl+I",
            tooltip="From a mask or from QuPath's GeoJSON",
            enablement="has_field",
        )
        self.labels = add(
            "Export your labels…",
            self._export_labels,
            tooltip="As a mask or as GeoJSON, once reviewed",
            enablement="has_field",
        )
        self.map = add(
            "Export the map…",
            self._export_map,
            tooltip="The second reader's map, as a mask or as GeoJSON",
            enablement="has_reading",
        )
        self.frames = add(
            "Export this case…",
            self._export_case,
            "Ctrl+E",
            tooltip="Frames, maps and reviewed labels, for other programs",
            enablement="is_pathologist and has_case",
        )
        self.readings = add("Export all readings…", self._export_readings, tooltip="A CSV of every case's readings")
        self.report = add(
            "Report…",
            self._export_report,
            "Ctrl+P",
            "mdi6.file-pdf-box",
            "Save this case's report as a PDF",
            menu="Case/reports",
            enablement="is_pathologist and has_case",
        )
        self.quality = add(
            "Quality review…",
            lambda: QualityDialog(services).open(),
            tooltip="Frozen calls against final diagnoses",
            menu="Case/reports",
        )
        self.training_set = add(
            "Export a training set…",
            self._export_training_set,
            tooltip="All reviewed labels, without identifiers",
            menu="Research/export",
        )

    def _export_report(self) -> None:
        if open_case := self._services.workspace.open_case:
            case = CaseCopy.of(open_case)

            def write_output(path: Path, progress: ProgressCallback) -> str:
                from frozenread.cases.report.content import write_report

                return write_report(path, case, progress)

            save_file(self._services, "Save the report", case.case.title, {".pdf": "PDF"}, write_output)

    def _export_case(self) -> None:
        if open_case := self._services.workspace.open_case:
            case = CaseCopy.of(open_case)
            save_directory(
                self._services,
                "Export this case",
                case.case.title,
                lambda directory, progress: export_frames(directory, case, progress),
            )

    def _export_labels(self) -> None:
        state = self._services.state
        if not (state.field and state.annotation):
            return
        snapshot, record = state.annotation.take_snapshot(), state.field.record
        if not (snapshot.reviewed and (labels := snapshot.labels)):
            self._services.show_notification(
                "These labels are not yours until you press Accept labels (Ctrl+Enter).", error=True
            )
            return
        source = state.annotator or BY_PATHOLOGIST

        def write_output(path: Path, _: ProgressCallback) -> None:
            write_labels(path, labels.to_array(), record.exported_um_per_px, source, record.slide)

        save_file(self._services, "Export your labels", f"{Path(record.name).stem} labels", FORMATS, write_output)

    def _export_map(self) -> None:
        state = self._services.state
        if state.field and (reading := state.reading):
            record = state.field.record

            def write_output(path: Path, _: ProgressCallback) -> None:
                write_labels(path, reading.labels(), reading.um_per_px, format_map_source(reading), record.slide)

            save_file(self._services, "Export the map", f"{Path(record.name).stem} map", FORMATS, write_output)

    def _export_readings(self) -> None:
        workspace, read_first = self._services.workspace, bool(self._services.settings.read_first)

        def write_output(path: Path, _: ProgressCallback) -> None:
            workspace.flush()
            write_readings(path, workspace.store, read_first=read_first)

        save_file(self._services, "Export all readings", "readings", CSV, write_output)

    def _export_training_set(self) -> None:
        workspace = self._services.workspace

        def write_output(directory: Path, progress: ProgressCallback) -> ExportResult:
            workspace.flush()
            return export_training_set(directory, workspace.store, progress)

        save_directory(self._services, "Export a training set", "training set", write_output)
