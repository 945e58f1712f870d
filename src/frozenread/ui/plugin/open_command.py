"""The plugin's menu command that opens files with FrozenRead's decoders and pixel sizes."""

import napari
from napari.layers import Layer
from napari.qt.threading import create_worker
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog

from frozenread.frames.formats.loader import SUFFIXES
from frozenread.frames.formats.slides.reader import SLIDE_SUFFIXES
from frozenread.ui.plugin.io import LayerData, read_layers


def show_open_dialog(viewer: napari.Viewer) -> None:
    """Ask for files, decode them in a worker thread, and add a layer to `viewer` for each frame."""

    def add_layers(layers: list[LayerData]) -> None:
        for layer_data in layers:
            viewer.add_layer(Layer.create(*layer_data))

    def open_files(paths: list[str]) -> None:
        create_worker(read_layers, paths, _connect={"returned": add_layers})

    patterns = " ".join(f"*{suffix}" for suffix in sorted(SUFFIXES | SLIDE_SUFFIXES))
    dialog = QFileDialog(QApplication.activeWindow(), "Open with FrozenRead")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.setNameFilters([f"Images ({patterns})", "All files (*)"])
    dialog.filesSelected.connect(open_files)
    dialog.exec()
