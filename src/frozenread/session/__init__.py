"""Application state without Qt: the open cases, the image on screen and the reading schedule."""
