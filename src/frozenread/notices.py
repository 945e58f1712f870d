"""Disclaimers that accompany a result in the window, the command line and the report."""

RESEARCH_USE = "For research use only. FrozenRead is not a medical device and does not make a diagnosis."
SYNTHETIC = "Synthetic practice frame, not patient tissue"


def format_estimated_scale(um_per_px: float) -> str:
    """Return the notice for a pixel size `um_per_px` that was estimated from the tissue."""
    return f"Pixel size estimated from the tissue (about {um_per_px:g} µm/px), so nothing is given in mm."
