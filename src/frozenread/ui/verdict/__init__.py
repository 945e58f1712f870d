"""The verdict card and the pathologist's first call."""
