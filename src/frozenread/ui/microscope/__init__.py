"""Microscope input: objectives, the watched directory and the live view."""
