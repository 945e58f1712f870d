"""Label images: editing and undo, superpixels, foci, margins and inter-rater agreement."""
