"""The editing tools, their overlays on the labels pane, and the measurements."""
