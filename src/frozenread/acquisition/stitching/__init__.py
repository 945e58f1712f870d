"""Stitching of overlapping camera frames. `mosaic.Mosaic` is the entry point, and `files` applies it to files."""
