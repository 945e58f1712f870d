"""Training of the network that estimates a frame's pixel size from its tissue."""
