"""The status bar: the research-use notice, job progress, and the reading's pixel size, model, device and time."""

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar, QSizePolicy, QStatusBar

from frozenread.notices import RESEARCH_USE
from frozenread.session.tasks import Job
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_label, make_tool_button

PROGRESS_INTERVAL_MS = 250
"""Work that ends sooner shows no progress bar."""


class StatusLine(QStatusBar):
    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self.setSizeGripEnabled(False)
        self.setFixedHeight(28)
        self.setContentsMargins(6, 0, 6, 0)
        notice = make_label(RESEARCH_USE, "muted", wrap=False)
        notice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.facts = make_label(role="muted", wrap=False)
        self.facts.setToolTip("The pixel size, the model, the device that it ran on, and how long the reading took")
        self.gpu_off = make_label("· GPU off", "muted", wrap=False)
        self.task = make_label(wrap=False)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(140)
        cancel = services.commands.add_command(
            "Cancel", self._cancel_job, "Ctrl+.", tooltip="Stop this work", category="Frames"
        )
        self.cancel = make_tool_button(cancel)
        self.addPermanentWidget(notice, 1)
        for widget in (self.task, self.bar, self.cancel, self.facts, self.gpu_off):
            self.addPermanentWidget(widget)
        self._progress_timer = QTimer(self, interval=PROGRESS_INTERVAL_MS)
        self._progress_timer.timeout.connect(self._show_progress)
        services.tasks.changed.connect(self._watch_progress)
        services.slide_detail.availability_changed.connect(self._update_facts)
        services.state.changed.connect(self._update_facts)
        services.scheduler.changed.connect(self._update_facts)
        self._show_progress()
        self._update_facts()

    def _get_visible_job(self) -> Job | None:
        return next((job for job in self._services.tasks.jobs if job.title and not job.cancelled), None)

    def _cancel_job(self) -> None:
        if job := self._get_visible_job():
            job.cancelled = True
        self._show_progress()

    def _watch_progress(self) -> None:
        if self._get_visible_job() is None:
            self._progress_timer.stop()
            self._show_progress()
        elif not self._progress_timer.isActive():
            self._progress_timer.start()

    def _show_progress(self) -> None:
        job = self._get_visible_job()
        for widget in (self.task, self.bar, self.cancel):
            widget.setVisible(job is not None)
        if job:
            self.task.setText(f"{job.title}…")
            self.bar.setValue(round(100 * job.fraction))

    def _update_facts(self) -> None:
        services = self._services
        field, reading, reader = services.state.field, services.state.reading, services.scheduler.reader
        facts = [f"{field.record.source_um_per_px:.3g} µm/px"] if field and field.um_per_px else []
        if services.slide_detail.is_missing:
            facts.append("slide file missing")
        if reading:
            if reading.scale_source == "estimated":
                facts.append(f"about {reading.to_full_resolution().read_um_per_px:g} µm/px (estimated)")
            source = reading.provenance
            facts += [source.model, _format_device(source.device), _format_duration(source.milliseconds)]
        else:
            facts += [reader.model.manifest.name, _format_device(reader.device)] if reader else ["No model loaded"]
        self.facts.setText(" · ".join(facts))
        trials = reader.device_selector.trials if reader and reader.device_selector.gpu is None else []
        failures = [trial.message for trial in trials if trial.failure]
        self.gpu_off.setVisible(bool(failures))
        self.gpu_off.setToolTip(" ".join([*failures, "Run frozenread doctor to try it again."]))


def _format_duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def _format_device(device: str) -> str:
    kind, colon, name = device.partition(":")
    return kind.upper() + colon + name
