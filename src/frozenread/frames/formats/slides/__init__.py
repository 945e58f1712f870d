"""Whole-slide formats. `reader` selects a decoder, and each decoder returns a `SlideContent`."""
