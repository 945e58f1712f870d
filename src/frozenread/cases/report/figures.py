"""The figures of a report: their priority and their rendering."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO

import numpy as np
from PIL import Image
from reportlab.lib import colors
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfgen.canvas import Canvas

from frozenread.cases.copies import CaseCopy, ImageCopy
from frozenread.cases.image import ImageRecord
from frozenread.cases.report.fonts import BOLD
from frozenread.cases.report.paragraphs import create_paragraph
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box, Line, Point
from frozenread.frames.resampling import resize_image, resize_labels, scale_shape
from frozenread.labels.margin import Finding, MarginDistance
from frozenread.labels.margin_lines import DEFAULT_NAME, Color, Margin
from frozenread.labels.measurements import Measurements
from frozenread.labels.raster import as_cancer
from frozenread.reading.result import Verdict
from frozenread.rendering.overlay import CANCER_COLOR, USER_LABEL_COLOR, draw_overlay
from frozenread.rendering.patches import draw_reading
from frozenread.typing import UInt8Array

LEGEND = (
    "Cyan outline: cancer labelled by the pathologist. Yellow: suspected by the second reader. Hatched: not assessed. "
    "Green line: margin, dotted orange where tissue within the cut-off was not assessed. "
    "Dashed line: shortest distance to it. White line: ruler."
)
FIGURE_SIZE_MM = 86, 54
"""The width and height into which a figure is fitted."""
_MAX_SIDE_PX = 1050
"""300 dots an inch across half a page."""
_CLOSE_UP_PADDING = 1.7
"""The close-up's extent as a multiple of that of the distance line."""
_MIN_CLOSE_UP_UM, _MIN_CLOSE_UP_PX = 1000, 200
"""The least width of a close-up, which shows the glands around a short distance."""
_MAX_CLOSE_UP_FRACTION = 0.7
"""A close-up that spans more of the image than this, on both axes, would repeat the overview."""
_MARGIN_COLOR, _UNASSESSED_COLOR = colors.HexColor("#00e676"), colors.HexColor("#ff9614")
_LABEL_PT = 6


@dataclass(frozen=True)
class ReportFigure:
    """An image with vector lines over it. All coordinates are in the pixels of the whole original image."""

    caption: str
    by_pathologist: bool
    jpeg: bytes
    box: Box
    """The part of the original image that `jpeg` shows."""
    margins: tuple[Margin, ...] = ()
    rulers: tuple[Line, ...] = ()
    distances: tuple[MarginDistance, ...] = ()

    def draw_on_canvas(self, canvas: Canvas, width: float, height: float) -> None:
        """Draw on `canvas`, scaled to fit `width` and `height` in points, centred above its origin."""
        rows, columns = self.box.shape
        scale = min(width / columns, height / rows)
        canvas.translate((width - columns * scale) / 2, 0)
        canvas.drawImage(ImageReader(BytesIO(self.jpeg)), 0, 0, columns * scale, rows * scale)
        clip_path = canvas.beginPath()
        clip_path.rect(0, 0, columns * scale, rows * scale)
        canvas.clipPath(clip_path, stroke=0)
        canvas.setLineCap(1)
        canvas.setLineJoin(1)

        def to_page(point: Point) -> Point:
            return (point[0] - self.box.left) * scale, (self.box.bottom - point[1]) * scale

        shortest_lines = [
            (each.shortest, each.caption)
            for each in sorted(self.distances, key=lambda each: each.distance_px)
            if each.shortest
        ]
        for lines, color, dash in (
            ([margin.points for margin in self.margins], _MARGIN_COLOR, ()),
            ([line for each in self.distances for line in each.unassessed_stretches], _UNASSESSED_COLOR, (0.5, 2)),
            (self.rulers, colors.white, ()),
            ([line for line, _ in shortest_lines], colors.white, (2, 3)),
        ):
            for line in lines:
                _draw_polyline(canvas, [to_page(point) for point in line], color, dash)
        labels = [(((x0 + x1) / 2, (y0 + y1) / 2), text) for ((x0, y0), (x1, y1)), text in shortest_lines]
        if len(self.margins) > 1:
            labels += [(margin.points[0], margin.name) for margin in self.margins]
        visible_box = Box.from_points([(self.box.left, self.box.top), (self.box.right, self.box.bottom)], 1 / scale)
        visible_labels = [(to_page(point), text) for point, text in labels if visible_box.contains_point(point)]
        _draw_labels(canvas, visible_labels, (columns * scale, rows * scale))


def get_figure_priority(case: CaseCopy, field: ImageCopy) -> tuple[bool, ...]:
    """Return a sort key that puts clinically important images first, for `field` of `case`."""
    verdict = field.reading and field.reading.verdict
    measurements, reported = case.get_measurements(field), case.get_reported_measurements(field)
    margin = reported and reported.margin
    reasons = (
        margin and margin.finding in (Finding.TOUCHING, Finding.WITHIN_CUT_OFF, Finding.INDETERMINATE),
        measurements and measurements.foci,
        verdict is Verdict.SUSPICIOUS,
        field.drawn.margins,
        measurements,
        verdict is not Verdict.NEGATIVE,
    )
    return tuple(not reason for reason in reasons)


def find_close_up_box(field: ImageCopy, measurements: Measurements | None) -> Box | None:
    """Return the part of `field` around the shortest distance to any margin in `measurements`.

    Return None if there is no such distance, or if the overview already shows it at nearly the same size.
    """
    closest = measurements and measurements.closest_margin
    if not (closest and closest.shortest):
        return None
    shape, aspect = np.array(field.record.shape), FIGURE_SIZE_MM[0] / FIGURE_SIZE_MM[1]
    ends = np.array(closest.shortest)[:, ::-1]
    height, width = _CLOSE_UP_PADDING * np.ptp(ends, axis=0)
    width = max(width, height * aspect, _MIN_CLOSE_UP_PX, _MIN_CLOSE_UP_UM / (field.record.um_per_px or np.inf))
    size = np.minimum(np.ceil([width / aspect, width]), shape)
    if (size > _MAX_CLOSE_UP_FRACTION * shape).all():
        return None
    corner = np.rint(ends.mean(axis=0) - size / 2).clip(0, shape - size)
    return Box(*np.concatenate([corner, corner + size]).astype(int).tolist())


def count_figures(case: CaseCopy, field: ImageCopy) -> int:
    """Return the number of figures that `make_figures` returns for `case` and `field`, without rendering them."""
    has_two_overviews = bool(field.reading and field.drawn.reviewed)
    return 1 + has_two_overviews + (find_close_up_box(field, case.get_reported_measurements(field)) is not None)


def make_figures(title: str, case: CaseCopy, field: ImageCopy, verdict: str) -> list[ReportFigure]:
    """Return overviews of the reviewed labels and of the map, where they exist, and a close-up of the closest margin.

    Parameters
    ----------
    title, verdict : str
        The image's title and the model's verdict, for the captions.
    case : CaseCopy
        Supplies the measurements.
    field : ImageCopy
        With neither reviewed labels nor a reading, it gives one overview without outlines.
    """
    frame, labels, reading = field.load_frame(), field.get_labels(), field.reading
    measurements = case.get_reported_measurements(field)
    distances = measurements.margins if measurements else ()
    scale = _describe_scale(field.record)
    make_overview = partial(
        ReportFigure, box=Box.from_shape(frame.shape), margins=field.drawn.margins, rulers=field.drawn.rulers
    )
    figures = []
    if labels is not None:
        jpeg = _encode_jpeg(_draw_outlines(frame, labels, USER_LABEL_COLOR))
        figures.append(make_overview(f"{title} · Pathologist’s labels · {scale}", True, jpeg, distances=distances))
    if reading or labels is None:
        if reading:
            overlay = draw_reading(frame, reading, _MAX_SIDE_PX, 2)
        else:
            overlay = _draw_outlines(frame, np.zeros(frame.shape, np.uint8), CANCER_COLOR)
        caption = f"{title} · Second reader: {verdict.lower()} · {scale}"
        # Distances on edited labels need not end on the map's outlines.
        map_distances = distances if field.drawn.labels is None else ()
        figures.append(make_overview(caption, False, _encode_jpeg(overlay), distances=map_distances))
    if box := find_close_up_box(field, measurements):
        figures.insert(1, _make_close_up(title, case, field, box))
    return figures


def _make_close_up(title: str, case: CaseCopy, field: ImageCopy, box: Box) -> ReportFigure:
    """Return the figure of `box` with the labels that were measured, whether or not they are reviewed."""
    measurements = case.get_reported_measurements(field)
    assert measurements and measurements.closest_margin
    is_reviewed = case.get_measurements(field) is not None
    labels = as_cancer(case.measurement_inputs[field.record.id].labels.to_array(box))
    pixels = field.read_close_up(box)
    # Enlarged if necessary, so that outlines and the scale bar are as sharp as in the overview.
    shape = scale_shape(box.shape, _MAX_SIDE_PX / max(box.shape))
    um_per_px = field.record.um_per_px and field.record.um_per_px * box.shape[1] / shape[1]
    frame = Frame(resize_image(pixels, shape), um_per_px, synthetic=field.record.synthetic)
    overlay = _draw_outlines(frame, resize_labels(labels, shape), USER_LABEL_COLOR if is_reviewed else CANCER_COLOR)
    name = measurements.closest_margin.name
    subject = "Closest margin" if name == DEFAULT_NAME else f"Closest margin: {name}"
    caption = f"{title} · {subject} · {'Pathologist’s labels' if is_reviewed else 'Not reviewed'}"
    return ReportFigure(
        caption, is_reviewed, _encode_jpeg(overlay), box, field.drawn.margins, field.drawn.rulers, measurements.margins
    )


def _describe_scale(record: ImageRecord) -> str:
    if record.um_per_px is None:
        return "pixel size unknown"
    # The width too, since a margin may cross the lettering of the scale bar.
    return f"{record.source_um_per_px:.3g} µm/px, {record.shape[1] * record.um_per_px / 1000:.3g} mm wide"


def _draw_outlines(frame: Frame, labels: UInt8Array, color: Color) -> UInt8Array:
    return draw_overlay(frame, labels, _MAX_SIDE_PX, color=color, weight=2)


def _encode_jpeg(image: UInt8Array) -> bytes:
    buffer = BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=85, subsampling=0)
    return buffer.getvalue()


def _draw_polyline(canvas: Canvas, points: Sequence[Point], color: colors.Color, dash: Sequence[float]) -> None:
    path = canvas.beginPath()
    path.moveTo(*points[0])
    for point in points[1:]:
        path.lineTo(*point)
    for stroke_color, thickness, pattern in ((colors.black, 2.2, ()), (color, 1.1, dash)):
        canvas.setStrokeColor(stroke_color)
        canvas.setLineWidth(thickness)
        canvas.setDash(list(pattern))
        canvas.drawPath(path)


def _draw_labels(canvas: Canvas, labels: Sequence[tuple[Point, str]], figure_size: tuple[float, float]) -> None:
    """Draw each text of `labels` on white beside its anchor, inside `figure_size`. All lengths are in points.

    A label that would overlap an earlier one is left out, since a half-covered number reads as another number.
    """
    drawn_boxes: list[Box] = []
    for (x, y), text in labels:
        width, height = stringWidth(text, BOLD, _LABEL_PT) + 4, _LABEL_PT + 3
        left, bottom = min(max(x + 3, 0), figure_size[0] - width), min(max(y + 3, 0), figure_size[1] - height)
        box = Box.from_points([(left, bottom), (left + width, bottom + height)])
        if any(all((box & other).shape) for other in drawn_boxes):
            continue
        drawn_boxes.append(box)
        canvas.setFillColor(colors.white)
        canvas.rect(left, bottom, width, height, stroke=0, fill=1)
        paragraph = create_paragraph(text, BOLD, _LABEL_PT, colors.black)
        paragraph.wrap(10 * width, height)
        paragraph.drawOn(canvas, left + 2, bottom + 1)
