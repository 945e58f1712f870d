"""The network against the implementation that its weights come from."""

import numpy as np

from frozenread.training.networks.weights import load_imagenet
from frozenread.training.papers.salvi.inception import BLOCKS, IMAGENET, build_backbone

TIMM = """
3.6907 1.6865 0.0651 0.1681 0.3993 0.5637 0.0000 0.0686 0.7809 0.6726 0.2233 0.2548 0.0472 0.3883 0.3976 0.1291
0.0000 0.2437 0.2732 0.0001 0.4055 0.6099 0.4938 0.0557 0.0011 0.5364 0.4513 0.0352 0.0265 0.1181 0.0000 0.0000
0.7340 0.5503 0.9592 0.0000 0.4859 1.1266 0.0834 0.0000 0.0000 0.0492 0.0000 0.0000 0.0147 0.0000 0.0765 0.0000
0.0000 0.0000 0.0685 0.0176 0.4766 0.0000 0.0000 0.0000 0.5149 0.0000 0.0000 0.0000 0.0083 0.0000 0.0670 0.0648
"""
"""Every 157th of the means of timm's eleven Mixed blocks, end to end, for the image below scaled to ±1."""


def test_every_block_gives_the_features_that_timm_gives():
    network = build_backbone(139, list(BLOCKS))
    load_imagenet(network, IMAGENET)
    features = network(np.random.default_rng(0).random((1, 139, 139, 3), np.float32)).numpy()
    assert features.shape == (1, 10_048)
    assert np.allclose(features[0, ::157], np.array(TIMM.split(), float), atol=2e-4)
