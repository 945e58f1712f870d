"""Regenerates timm_features.npz, a sample of the outputs of timm's encoders for one image. Needs torch and timm."""

from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).with_suffix(".npz")
IMAGE = np.random.default_rng(0).random((1, 16, 16, 3), np.float32).repeat(4, axis=1).repeat(4, axis=2)


def sample_features(features):
    """500 scattered values of a (1, H, W, channels) map."""
    return np.random.default_rng(0).choice(np.ravel(features), 500, replace=False)


def main():
    import timm
    import torch

    features_by_name = {}

    def record_features(name, layer_names, **options):
        network = timm.create_model(name, pretrained=True, **options).eval()
        for key, layer_name in layer_names.items():
            network.get_submodule(layer_name).register_forward_hook(
                lambda _, __, output, key=key: features_by_name.update(
                    {key: sample_features(output.detach().permute(0, 2, 3, 1).numpy())}
                )
            )
        image = (IMAGE - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
        network(torch.tensor(image, dtype=torch.float32).permute(0, 3, 1, 2))

    layer_names = ["norm0", "transition1.conv", "transition2.conv", "transition3.conv", "norm5"]
    record_features(
        "densenet201.tv_in1k",
        {f"densenet{level}": f"features.{layer_name}" for level, layer_name in enumerate(layer_names)},
    )
    record_features("resnet50.tv_in1k", {"resnet": "layer4"}, output_stride=16)
    np.savez(SAMPLES, **features_by_name)


if __name__ == "__main__":
    main()
