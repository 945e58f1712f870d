"""The application window and the napari plugin; the only importer of Qt."""
