"""Training data: checks, the on-disk cache, sampling and augmentation. Nothing here imports Keras."""
