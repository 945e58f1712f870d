"""Stand-ins for what a microscope produces: a colour chart, a blank field, saved files and video."""

import io

import cv2
import numpy as np
from PIL import Image

RED, BLUE = (200, 30, 30), (30, 30, 200)


def chart(shape=(240, 320)):
    """Red on the left, blue on the right."""
    pixels = np.empty((*shape, 3), np.uint8)
    pixels[:, : shape[1] // 2], pixels[:, shape[1] // 2 :] = RED, BLUE
    return pixels


def assert_is_chart(pixels, tolerance=6):
    height, width = pixels.shape[:2]
    np.testing.assert_allclose(pixels[height // 2, width // 4], RED, atol=tolerance)
    np.testing.assert_allclose(pixels[height // 2, 3 * width // 4], BLUE, atol=tolerance)


def texture(seed, shape=(240, 320)):
    coarse = np.random.default_rng(seed).integers(60, 240, (shape[0] // 8, shape[1] // 8, 3), np.uint8)
    return cv2.resize(coarse, shape[::-1])


def with_noise(pixels, seed, sigma=2):
    return (pixels + np.random.default_rng(seed).normal(0, sigma, pixels.shape)).round().clip(0, 255).astype(np.uint8)


def under_white_point(pixels, white_point=(0.95, 0.85, 0.7), fall_off=0.35, eyepiece=False):
    """`pixels` through tinted, vignetting optics, and perhaps the circle of an eyepiece."""
    height, width = pixels.shape[:2]
    y, x = np.mgrid[:height, :width]
    radius = np.hypot(y - height / 2, x - width / 2)
    light = 1 - fall_off * (radius / radius.max()) ** 2
    if eyepiece:
        light[radius > 0.48 * height] = 0.02
    return (pixels * light[..., None] * white_point).round().astype(np.uint8)


def encoded(pixels, kind="JPEG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, quality=95)
    return buffer.getvalue()


def write_video(path, images, fps=30):
    """Motion JPEG, by the one OpenCV writer that keeps odd sizes."""
    writer = None
    for pixels in images:
        codec = cv2.VideoWriter.fourcc(*"MJPG")
        writer = writer or cv2.VideoWriter(str(path), cv2.CAP_OPENCV_MJPEG, codec, fps, pixels.shape[1::-1])
        writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    writer.release()
    return path
