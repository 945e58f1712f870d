"""The commands that open images: the file dialog, drop, paste and the practice frame."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QMimeData
from qtpy.QtGui import QGuiApplication, QImage

from frozenread.cases.image import CaseImage
from frozenread.frames.frame import convert_array_to_frame
from frozenread.frames.practice import load_practice_frame
from frozenread.session.workspace import UNASSIGNED
from frozenread.ui.dialogs.files import choose_images, choose_slide
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.qimage import convert_qimage_to_rgba


class OpenCommands:
    """The File menu's commands that add an image, and the one that relinks a slide."""

    def __init__(self, services: AppServices) -> None:
        self._services = services
        add = partial(services.commands.add_command, category="Frames", menu="File/open")
        self.open = add(
            "Open…", self._show_open_dialog, "Ctrl+O", "mdi6.folder-open-outline", "Open frames or slides from files"
        )
        self.paste = add("Paste a frame", self._paste_clipboard, "Ctrl+V", "mdi6.content-paste")
        self.practice = add(
            "Practice frame", self.open_practice, "F12", "mdi6.school-outline", "Open a synthetic frame"
        )
        self.locate = add(
            "Locate the slide…", self._locate_slide, tooltip="Find this slide's moved file", enablement="has_slide"
        )

    def open_mime_data(self, content: QMimeData) -> bool:
        """Open the files in `content`, or else its bitmap, which has no pixel size. Return False if it has neither."""
        if paths := [Path(url.toLocalFile()) for url in content.urls() if url.isLocalFile()]:
            self._services.loader.open_paths(paths)
            return True
        image = QImage(content.imageData()) if content.hasImage() else QImage()
        if not image.isNull():
            self._services.loader.open_frames(
                lambda _: [convert_array_to_frame(convert_qimage_to_rgba(image), "Pasted frame")]
            )
        return not image.isNull()

    def open_practice(self) -> None:
        """Open the practice frame as an unassigned image, so that it never joins a patient's case."""
        workspace, action_count = self._services.workspace, self._services.state.action_count

        def show_practice(practice: CaseImage) -> None:
            if not self._services.state.is_idle_since(action_count):
                return
            self._services.replace_panes(None)
            if existing := next((field for field in workspace.unassigned if field.record.synthetic), None):
                workspace.show_field(existing)
            else:
                workspace.add_field(practice, UNASSIGNED)

        self._services.run_task(lambda: CaseImage.from_frame(load_practice_frame()), show_practice)

    def _show_open_dialog(self) -> None:
        services = self._services
        if paths := choose_images(services, "Open frames or slides", services.settings.open_directory):
            services.settings.open_directory = str(paths[0].parent)
            services.loader.open_paths(paths)

    def _locate_slide(self) -> None:
        if (field := self._services.state.field) and (path := choose_slide(self._services, "Locate the slide")):
            self._services.loader.relink_slide(field, path)

    def _paste_clipboard(self) -> None:
        content = QGuiApplication.clipboard().mimeData()
        if not (content and self.open_mime_data(content)):
            self._services.show_notification("The clipboard holds no picture and no file.", error=True)
