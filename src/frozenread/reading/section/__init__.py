"""Progressive reading of a whole section: a slide, a mosaic or a very large frame."""
