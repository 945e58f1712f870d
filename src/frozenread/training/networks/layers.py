"""Building blocks of ImageNet encoders. Layer names and padding are timm's, so its weights load unchanged."""

from typing import Any

from keras import layers

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardize_input(image: Any) -> Any:
    """Standardize `image`, from 0 to 1, by ImageNet's statistics. Every three channels are one RGB image."""
    images = image.shape[-1] // 3
    scale = [1 / std for std in IMAGENET_STD]
    offset = [-mean / std for mean, std in zip(IMAGENET_MEAN, IMAGENET_STD, strict=True)]
    return layers.Rescaling(scale * images, offset * images, dtype="float32")(image)


def add_conv_block(x: Any, width: int, size: int, stride: int, name: str, norm_name: str, rate: int = 1) -> Any:
    """Apply to `x` a convolution `name` (`width` filters of `size`, `stride`, dilation `rate`) and `norm_name`."""
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    padding = "same" if stride == 1 else "valid"
    return add_batch_norm(
        layers.Conv2D(width, size, stride, padding, dilation_rate=rate, use_bias=False, name=name)(x), norm_name
    )


def add_batch_norm(x: Any, name: str) -> Any:
    """Apply to `x` a batch normalization called `name`."""
    return layers.BatchNormalization(momentum=0.97, epsilon=1e-5, name=name)(x)


def add_stem(image: Any, name: str, norm_name: str) -> tuple[Any, Any]:
    """Return features of `image` at strides 2 and 4 from the ResNet and DenseNet stem, `name` and `norm_name`."""
    x = layers.ReLU()(add_conv_block(standardize_input(image), 64, 7, 2, name, norm_name))
    return x, layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
