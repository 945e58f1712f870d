"""Backend-neutral Keras networks, their weights and their optimizer."""
