"""The ways of applying a network to an image."""
