"""Readings as images and text, shared by the window, reports and the command line."""
