"""Model folders, the runtime, tiling and voting: a frame goes in and a reading comes out."""
