"""FrozenRead inside someone's own napari."""
