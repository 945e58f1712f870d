"""Loaders for each data set layout."""
