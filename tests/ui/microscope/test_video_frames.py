import cv2
import numpy as np
import pytest
from PySide6.QtMultimedia import QtVideo
from qtpy.QtCore import QSize
from qtpy.QtGui import QImage
from qtpy.QtMultimedia import QVideoFrame, QVideoFrameFormat

from frozenread.errors import FrozenReadError
from frozenread.ui.microscope import video_frames
from frozenread.ui.microscope.video_frames import convert_video_frame
from frozenread.ui.widgets.qimage import convert_qimage_to_array
from tests.support.microscope import assert_is_chart, chart, encoded, texture

Format, Space, Range = QVideoFrameFormat.PixelFormat, QVideoFrameFormat.ColorSpace, QVideoFrameFormat.ColorRange
SHAPE = HEIGHT, WIDTH = 48, 70
SPOTS = np.s_[HEIGHT // 2, [10, 60]]


def make_planes(name):
    """The chart as OpenCV encodes it, in BT.601 at studio range."""
    if name in ("YUYV", "UYVY"):
        return [cv2.cvtColor(chart(SHAPE), getattr(cv2, f"COLOR_RGB2YUV_{name}")).reshape(HEIGHT, -1)]
    flat = cv2.cvtColor(chart(SHAPE), cv2.COLOR_RGB2YUV_I420).ravel()
    y, (u, v) = flat[: HEIGHT * WIDTH].reshape(SHAPE), flat[HEIGHT * WIDTH :].reshape(2, HEIGHT // 2, -1)
    return {
        "YUV420P": [y, u, v],
        "YV12": [y, v, u],
        "IMC1": [y, v, u],
        "IMC3": [y, u, v],
        "P010": [np.dstack([0 * y, y]).reshape(HEIGHT, -1), np.dstack([0 * u, u, 0 * v, v]).reshape(HEIGHT // 2, -1)],
        "YUV422P": [y, u.repeat(2, 0), v.repeat(2, 0)],
        "NV12": [y, np.dstack([u, v]).reshape(HEIGHT // 2, -1)],
        "NV21": [y, np.dstack([v, u]).reshape(HEIGHT // 2, -1)],
    }[name]


def make_video_frame(name, space=Space.ColorSpace_BT601, levels=Range.ColorRange_Video, surface=None):
    surface = surface or QVideoFrameFormat(QSize(WIDTH, HEIGHT), getattr(Format, f"Format_{name}"))
    surface.setColorSpace(space)
    surface.setColorRange(levels)
    frame = QVideoFrame(surface)
    assert frame.map(QVideoFrame.MapMode.WriteOnly)
    for index, plane in enumerate(make_planes(name)):
        memory = np.frombuffer(frame.bits(index), np.uint8)
        stride = frame.bytesPerLine(index)
        memory[: len(plane) * stride].reshape(-1, stride)[:, : plane.shape[1]] = plane
    frame.unmap()
    return frame


@pytest.mark.parametrize("name", ["YUYV", "UYVY", "NV12", "NV21", "YUV420P", "YUV422P", "YV12", "IMC1", "IMC3", "P010"])
def test_a_red_and_blue_chart_keeps_its_colors_in_every_camera_format(qapp, name):
    pixels = convert_video_frame(make_video_frame(name))
    assert pixels.shape == (*SHAPE, 3)
    assert_is_chart(pixels, tolerance=3)


@pytest.mark.parametrize("levels", [Range.ColorRange_Video, Range.ColorRange_Full])
def test_an_hdmi_signal_in_bt709_has_the_colors_that_qt_gives(qapp, levels):
    frame = make_video_frame("NV12", Space.ColorSpace_BT709, levels)
    np.testing.assert_allclose(
        convert_video_frame(frame)[SPOTS], convert_qimage_to_array(frame.toImage())[SPOTS], atol=3
    )


@pytest.mark.parametrize("name", ["YUV420P", "YV12", "P010"])
@pytest.mark.parametrize(
    ("space", "levels"),
    [(Space.ColorSpace_BT601, Range.ColorRange_Full), (Space.ColorSpace_AdobeRgb, Range.ColorRange_Unknown)],
)
def test_full_range_bt601_has_the_colors_of_jpeg(qapp, name, space, levels):
    y, u, v = make_planes("YUV420P")
    expected = cv2.cvtColor(np.dstack([y, *(c.repeat(2, 0).repeat(2, 1) for c in (v, u))]), cv2.COLOR_YCrCb2RGB)
    pixels = convert_video_frame(make_video_frame(name, space, levels))
    np.testing.assert_allclose(pixels[SPOTS], expected[SPOTS], atol=1)


@pytest.mark.parametrize("kind", [QImage.Format.Format_RGB32, QImage.Format.Format_RGBA8888])
def test_a_chart_from_a_camera_that_sends_rgb_is_exact(qapp, kind):
    pixels = chart(SHAPE)
    image = QImage(pixels.data, WIDTH, HEIGHT, 3 * WIDTH, QImage.Format.Format_RGB888).convertToFormat(kind)
    np.testing.assert_array_equal(convert_video_frame(QVideoFrame(image)), pixels)


def make_uniform_frame(surface, plane_values):
    frame = QVideoFrame(surface)
    assert frame.map(QVideoFrame.MapMode.WriteOnly)
    for index, values in enumerate(plane_values):
        np.frombuffer(frame.bits(index), np.uint8).reshape(-1, np.size(values))[:] = values
    frame.unmap()
    return frame


@pytest.mark.parametrize(
    ("height", "space", "red_yuv"),
    [
        # The 8-bit code values of 100% red in each standard.
        (480, Space.ColorSpace_Undefined, (81, 90, 240)),
        (720, Space.ColorSpace_Undefined, (63, 102, 240)),
        (720, Space.ColorSpace_BT601, (81, 90, 240)),
        (720, Space.ColorSpace_BT2020, (74, 97, 240)),
    ],
)
def test_color_space_is_the_declared_one_or_bt709_for_untagged_hd(qapp, height, space, red_yuv):
    surface = QVideoFrameFormat(QSize(64, height), Format.Format_YUV420P)
    surface.setColorSpace(space)
    np.testing.assert_allclose(convert_video_frame(make_uniform_frame(surface, red_yuv))[9, 9], (255, 0, 0), atol=2)


@pytest.mark.parametrize("order", ["ARGB", "XRGB", "BGRA", "BGRX", "ABGR", "XBGR", "RGBA", "RGBX"])
@pytest.mark.parametrize("unused_value", [0, 255])
def test_rgb_byte_orders_ignore_the_fourth_byte(qapp, order, unused_value):
    values = [{"R": 200, "G": 100, "B": 50}.get(channel, unused_value) for channel in order]
    surface = QVideoFrameFormat(QSize(64, 48), getattr(Format, f"Format_{order}8888"))
    assert convert_video_frame(make_uniform_frame(surface, [values]))[9, 9].tolist() == [200, 100, 50]


@pytest.mark.parametrize("direction", QVideoFrameFormat.Direction)
@pytest.mark.parametrize("rotation", QtVideo.Rotation)
@pytest.mark.parametrize("mirrored", [False, True])
def test_orientation_matches_qt(qapp, direction, rotation, mirrored):
    surface = QVideoFrameFormat(QSize(WIDTH, HEIGHT), Format.Format_NV12)
    surface.setScanLineDirection(direction)
    surface.setRotation(rotation)
    surface.setMirrored(mirrored)
    frame = make_video_frame("NV12", surface=surface)
    assert frame.map(QVideoFrame.MapMode.ReadWrite)
    np.frombuffer(frame.bits(0), np.uint8)[: 16 * frame.bytesPerLine(0)] = 16  # breaks the vertical symmetry
    frame.unmap()
    assert np.abs(convert_video_frame(frame).astype(int) - convert_qimage_to_array(frame.toImage())).mean() < 4


def add_segment_padding(data):
    return data.replace(b"\xff\xda", b"\0\0\xff\xda", 1)


@pytest.mark.parametrize("transform", [bytes, add_segment_padding])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9", b"\xff\xd9" + bytes(500), bytes(500) + b"\xff\xd9"], ids=len)
def test_complete_mjpeg_frame_decodes_with_any_padding(transform, ending):
    data = encoded(texture(0))
    expected = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    np.testing.assert_allclose(video_frames.decode_mjpeg_frame(transform(data)[:-2] + ending), expected, atol=4)


@pytest.mark.parametrize("transform", [bytes, add_segment_padding])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9", bytes(200_000), bytes(200_000) + b"\xff\xd9"], ids=len)
def test_torn_mjpeg_frame_is_rejected(transform, ending):
    data = transform(encoded(texture(0)))
    with pytest.raises(FrozenReadError, match="incomplete MJPEG"):
        video_frames.decode_mjpeg_frame(data[: len(data) // 2] + ending)
