import keras
import numpy as np

from frozenread.training.networks.weights import load_imagenet
from frozenread.training.papers.sitnik.architectures import DENSENET, RESNET, build_densenet201, build_resnet50
from tests.training.papers.sitnik.timm_features import IMAGE, SAMPLES, sample_features


def build_pretrained(encoder, repository, stages=4, channels=3):
    image = keras.Input((64, 64, channels))
    network = keras.Model(image, encoder(image, stages))
    load_imagenet(network, repository)
    return network


def assert_like_timm(features, name):
    with np.load(SAMPLES) as timm:
        assert timm[name].std() > 0.01
        np.testing.assert_allclose(sample_features(features), timm[name], atol=1e-4, rtol=1e-4)


def test_densenet201_gives_timms_features_at_every_level():
    levels = build_pretrained(build_densenet201, DENSENET)(IMAGE)
    assert [level.shape[-1] for level in levels] == [64, 128, 256, 896, 1920]
    for number, features in enumerate(levels):
        assert_like_timm(features, f"densenet{number}")


def test_the_dilated_resnet50_gives_timms_features():
    assert_like_timm(build_pretrained(build_resnet50, RESNET)(IMAGE), "resnet")


def test_a_nine_channel_stem_starts_as_the_original_on_the_mean_of_the_views():
    views = np.concatenate([IMAGE - 0.2, IMAGE, IMAGE + 0.2], axis=-1)
    assert_like_timm(build_pretrained(build_densenet201, DENSENET, stages=1, channels=9)(views)[0], "densenet0")
