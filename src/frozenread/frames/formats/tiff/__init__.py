"""TIFF and its dialects: series and pages, channel order, and pixel size."""
