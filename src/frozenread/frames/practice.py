"""The synthetic practice frame of tumour glands in liver. Run this module to regenerate its resource file.

The generator builds haematoxylin and eosin concentration maps and renders them by the Beer-Lambert law. Lengths are in
pixels of 0.5 µm. Sizes follow histology: hepatocytes 22 µm with 8 µm nuclei, tumour nuclei 6 x 15 µm, lymphocytes 6 µm.
"""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frozenread.frames.frame import Frame
from frozenread.paths import RESOURCES
from frozenread.typing import BoolArray, Float32Array, UInt8Array

PRACTICE_FILE = RESOURCES / "practice.jpg"
UM_PER_PX = 0.5


def load_practice_frame() -> Frame:
    """Load the 1388 x 1037 px frame: from left to right an inked resection margin, liver and a metastasis."""
    with Image.open(PRACTICE_FILE) as image:
        return Frame(np.array(image), UM_PER_PX, "Practice frame", synthetic=True)


HEIGHT, WIDTH = 1037, 1388
ABSORBANCE = np.array([[0.66, 0.92, 0.36], [0.13, 0.86, 0.40], [1.0, 1.0, 1.0]], np.float32)
"""RGB optical density of one unit of haematoxylin, eosin and black ink."""
WHITE_POINT = (246, 243, 244)
CENTRAL_VEIN = (345, 610)
GLANDS = (
    ((905, 150), (150, 108), 25),
    ((1235, 130), (175, 118), -25),
    ((1075, 435), (235, 150), 12),
    ((1375, 560), (85, 165), 10),
    ((865, 735), (108, 140), -20),
    ((1175, 845), (180, 150), -35),
    ((905, 1010), (130, 85), 10),
    ((715, 440), (74, 62), 60),
)
"""The centre, half axes and tilt in degrees of each tumour gland."""

Points = NDArray[np.intp]
Concentration = NDArray[np.floating] | float


@dataclass(frozen=True, eq=False)
class Drawing:
    """The rendered (H, W, 3) `pixels` and the (H, W) ground-truth masks."""

    pixels: UInt8Array
    epithelium: BoolArray
    liver: BoolArray
    ink: BoolArray


def _blur_image(image: Float32Array | BoolArray, sigma: float) -> Float32Array:
    return cast(Float32Array, cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma))


def _compute_signed_distance(mask: BoolArray) -> Float32Array:
    """Return each pixel's distance to the boundary of `mask`: positive inside, negative outside."""
    inside, outside = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (mask, ~mask))
    return cast(Float32Array, inside - outside)


def _compute_gradient_angle(field: Float32Array) -> Float32Array:
    """Return the direction of the smoothed gradient of `field`, in degrees."""
    down, right = np.gradient(_blur_image(field, 6))
    return cast(Float32Array, np.degrees(np.arctan2(down, right)))


class _StainCanvas:
    """Haematoxylin and eosin concentration maps, with the random generator that draws on them."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.y, self.x = np.indices((HEIGHT, WIDTH), np.float32)
        self.haematoxylin = np.zeros((HEIGHT, WIDTH), np.float32)
        self.eosin = np.zeros((HEIGHT, WIDTH), np.float32)

    def make_noise(self, size: float) -> Float32Array:
        """Return smooth noise with unit standard deviation and a feature size of about `size` px."""
        knots = self.random.standard_normal((int(HEIGHT / size) + 2, int(WIDTH / size) + 2), np.float32)
        noise = _blur_image(
            cast(Float32Array, cv2.resize(knots, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)), size / 4
        )
        return noise / np.float32(noise.std())

    def warp_field(self, field: Float32Array, size: float, amplitude: float) -> Float32Array:
        x, y = self.x + amplitude * self.make_noise(size), self.y + amplitude * self.make_noise(size)
        return cast(Float32Array, cv2.remap(field, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))

    def sample_points(self, mask: BoolArray, spacing: int, attempt_count: int) -> Points:
        """Return (N, 2) random x and y positions inside `mask`, at least `spacing` px apart."""
        free = mask.astype(np.uint8)
        points = []
        for x, y in self.random.permutation(np.argwhere(mask))[:attempt_count, ::-1].tolist():
            if free[y, x]:
                points.append((x, y))
                cv2.circle(free, (x, y), spacing, 0, cv2.FILLED)
        return np.array(points)

    def apply_stain(self, mask: BoolArray, haematoxylin: Concentration, eosin: Concentration) -> None:
        opacity = _blur_image(mask, 0.8)
        self.haematoxylin += opacity * (haematoxylin - self.haematoxylin)
        self.eosin += opacity * (eosin - self.eosin)

    def draw_nuclei(
        self, points: Points, axes: tuple[float, float], orientation: Float32Array, concentration: float, pallor: float
    ) -> None:
        """Draw ellipses with semi-axes `axes` at `points`; `pallor` (0 to 1) lightens their centres."""
        density = np.zeros((HEIGHT, WIDTH), np.float32)
        for x, y in points.tolist():
            length, width = 2 * np.array(axes) * self.random.lognormal(0, 0.13) * self.random.lognormal(0, 0.07, 2)
            angle = float(orientation[y, x] + self.random.normal(0, 10))
            rim = concentration * self.random.lognormal(0, 0.16)
            cv2.ellipse(density, ((x, y), (length + 2, width + 2), angle), 0, cv2.FILLED)
            cv2.ellipse(density, ((x, y), (length, width), angle), rim, cv2.FILLED)
            core = rim * (1 - pallor * self.random.uniform(0.3, 1))
            cv2.ellipse(density, ((x, y), (max(length - 4, 1), max(width - 4, 1)), angle), core, cv2.FILLED)
            cv2.circle(density, (x + int(self.random.integers(-2, 3)), y), 2, rim * (1 + pallor / 2), cv2.FILLED)
        density = self.warp_field(density, 7, 0.6)
        chromatin = (
            _blur_image(density, 0.6)
            / np.maximum(_blur_image(density > 0.05, 0.6), 0.3)
            * (1 + 0.16 * self.make_noise(2.2))
        )
        self.apply_stain(density > 0.3 * concentration, chromatin, 0.4)

    def make_streaks(self, orientation: Float32Array, length: int) -> Float32Array:
        """Return noise with unit standard deviation, averaged over ±`length` px along `orientation` (degrees)."""
        grain, radians = self.make_noise(2.5), np.radians(orientation)
        total = np.zeros_like(grain)
        for step in range(-length, length + 1, 2):
            x, y = self.x + step * np.cos(radians), self.y + step * np.sin(radians)
            total += cv2.remap(grain, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        return total / np.float32(total.std())


def _draw_liver(canvas: _StainCanvas, liver: BoolArray) -> None:
    """Draw plates of hepatocytes, separated by sinusoids that drain to a central vein."""
    from_vein = np.hypot(canvas.x - CENTRAL_VEIN[0], 1.25 * (canvas.y - CENTRAL_VEIN[1]))
    outwards = _compute_gradient_angle(from_vein) + 14 * canvas.make_noise(70)
    channels = _blur_image(canvas.make_streaks(outwards, 44), 6.5)
    channels = canvas.warp_field(channels / channels.std(), 16, 1.8)
    vein = canvas.warp_field(from_vein, 40, 4)
    blood_space = ((np.abs(channels) < 0.17 + 0.15 * canvas.make_noise(32)) | (vein < 44)) & liver
    plates = _compute_signed_distance(liver & ~blood_space)

    centers = canvas.sample_points(plates > 8, 32, 30_000)
    seeds = np.ones((HEIGHT, WIDTH), np.uint8)
    seeds[centers[:, 1], centers[:, 0]] = 0
    _, cells = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    tone = canvas.random.normal(0, 1, int(cells.max()) + 1).astype(np.float32)[np.asarray(cells, np.int32)]
    walls = cv2.morphologyEx(cells.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    membranes = canvas.warp_field(_blur_image(walls, 0.9), 14, 1.5) + np.exp(-np.abs(plates) / 2)
    granules = 1 + 0.11 * canvas.make_noise(2.2) + 0.08 * canvas.make_noise(5) + 0.07 * tone + 0.35 * membranes
    canvas.apply_stain(
        liver, (0.17 + 0.03 * canvas.make_noise(9)) * granules, (0.55 + 0.03 * canvas.make_noise(150)) * granules
    )
    canvas.apply_stain(liver & (vein < 52), 0.14, 0.6 + 0.15 * canvas.make_streaks(outwards + 90, 8))
    canvas.apply_stain(blood_space, 0.02, 0.05 + 0.04 * canvas.make_noise(4).clip(-1))

    inclusions = np.zeros((HEIGHT, WIDTH), np.uint8)
    for x, y in canvas.sample_points(_compute_signed_distance(blood_space) > 3, 11, 170).tolist():
        cv2.ellipse(inclusions, ((x, y), (12, canvas.random.uniform(6, 12)), x * y % 180), 1, cv2.FILLED)
    for x, y in canvas.sample_points(plates > 14, 40, 22).tolist():
        cv2.circle(inclusions, (x, y), int(canvas.random.integers(4, 14)), 2, cv2.FILLED)
    canvas.apply_stain(inclusions == 1, 0.05, 1.2)  # red cells
    canvas.draw_nuclei(centers[canvas.random.random(len(centers)) < 0.8], (8, 7.4), outwards, 1.3, 0.45)
    canvas.apply_stain(inclusions == 2, 0.01, 0.03)  # fat
    canvas.draw_nuclei(canvas.sample_points(liver & (np.abs(plates) < 2), 30, 210), (7, 2.8), outwards, 1.6, 0)


def _draw_stroma(canvas: _StainCanvas, stroma: BoolArray, glands: Float32Array) -> None:
    """Draw collagen and fibroblasts around the glands, and lymphocytes at the interface with the liver."""
    around = _compute_gradient_angle(glands) + 90 + 9 * canvas.make_noise(45)
    fibres = (1 + 0.42 * canvas.make_streaks(around, 16) + 0.12 * canvas.make_noise(12)).clip(0.05)
    canvas.apply_stain(stroma, 0.15 * fibres, 0.42 * fibres)
    canvas.draw_nuclei(canvas.sample_points(stroma & (glands < -5), 17, 620), (11, 2.9), around, 1.25, 0.25)
    front = (np.abs(_compute_signed_distance(stroma | (glands > 0)) - 10) < 22 + 13 * canvas.make_noise(60)) & (
        glands < -8
    )
    canvas.draw_nuclei(canvas.sample_points(front, 11, 330), (5, 4.6), around, 1.9, 0)
    canvas.draw_nuclei(canvas.sample_points(stroma & (glands < -6), 14, 130), (5, 4.4), around, 1.8, 0)


def _draw_glands(canvas: _StainCanvas, glands: Float32Array) -> BoolArray:
    """Draw stratified columnar cells around cribriform lumens with dirty necrosis; return the epithelium mask."""
    hollow = _blur_image(glands, 8) + 13 * canvas.make_noise(55) > 76
    slits = (canvas.make_noise(38) > 1.05) & (glands > 42)
    lumens = canvas.warp_field(_blur_image(hollow | slits, 3), 10, 1.2) > 0.5
    from_lumen = -_compute_signed_distance(lumens)
    epithelium = (glands > 0) & ~lumens
    inwards = _compute_gradient_angle(glands / np.maximum(glands + from_lumen, 1))
    columns = 1 + 0.13 * canvas.make_streaks(inwards, 12) + 0.08 * canvas.make_noise(3) + 0.08 * canvas.make_noise(30)
    apical = np.exp(-from_lumen.clip(0) / 10)
    canvas.apply_stain(epithelium, (0.58 - 0.22 * apical) * columns, (0.44 + 0.25 * apical) * columns)
    canvas.apply_stain(lumens, 0.02, 0.03)

    debris = (from_lumen < -8 + 4 * canvas.make_noise(14)) & (canvas.make_noise(5) > -0.9)
    canvas.apply_stain(debris, 0.2, 0.55 + 0.17 * canvas.make_noise(3))
    canvas.draw_nuclei(canvas.sample_points(debris, 7, 260), (2.8, 2.2), 90 * canvas.make_noise(5), 1.8, 0)
    nuclear = (glands > 12) & (from_lumen > 19)
    canvas.draw_nuclei(canvas.sample_points(nuclear, 14, 9000), (14, 5.6), inwards, 1.45, 0.45)
    canvas.draw_nuclei(canvas.sample_points(nuclear, 21, 2500), (14.5, 6.2), inwards, 1.8, 0.45)
    canvas.draw_nuclei(canvas.sample_points(epithelium & (glands > 20), 40, 45), (5, 3.5), inwards, 2.8, 0)  # mitoses
    canvas.apply_stain((np.abs(glands + 2) < 1.5) & (canvas.make_noise(60) > 0.8), 0.03, 0.06)  # retraction clefts
    return epithelium


def draw_practice(seed: int = 7) -> Drawing:
    """Generate the practice frame and its ground-truth masks from the random `seed`."""
    canvas = _StainCanvas(seed)
    outlines = np.zeros((HEIGHT, WIDTH), np.uint8)
    for center, axes, tilt in GLANDS:
        cv2.ellipse(outlines, center, axes, tilt, 0, 360, 1, cv2.FILLED)
    glands = _compute_signed_distance(
        canvas.warp_field(canvas.warp_field(_blur_image(outlines > 0, 4), 120, 13), 40, 3.5) > 0.5
    )
    tumour = (_blur_image(glands, 22) + 7 * canvas.make_noise(50) > -58) | (canvas.x > 900) | (glands > -12)
    from_edge = canvas.x - 105 + 0.06 * canvas.y + 11 * canvas.make_noise(130) + 2.5 * canvas.make_noise(14)
    liver = ~tumour & (from_edge > 0)

    _draw_liver(canvas, liver)
    _draw_stroma(canvas, tumour & (glands <= 0), glands)
    epithelium = _draw_glands(canvas, glands)
    canvas.apply_stain(from_edge <= 0, 0, 0)
    ink = (from_edge > -9 + 3 * canvas.make_noise(9)) & (from_edge < 7 + 3 * canvas.make_noise(18))

    concentrations = np.dstack(
        [canvas.haematoxylin, canvas.eosin, _blur_image(ink, 1.2) * (3.2 + 0.5 * canvas.make_noise(4))]
    )
    off_axis = np.hypot(canvas.x / WIDTH - 0.5, canvas.y / HEIGHT - 0.5)[..., None]
    light = _blur_image(np.exp(-concentrations.clip(0) @ ABSORBANCE), 0.7) * WHITE_POINT * (1 - 0.08 * off_axis**2)
    pixels = (light + canvas.random.normal(0, 1.3, light.shape)).clip(0, 255).round().astype(np.uint8)
    return Drawing(pixels, epithelium, liver & ~ink, ink)


if __name__ == "__main__":
    Image.fromarray(draw_practice().pixels).save(PRACTICE_FILE, quality=90, subsampling=0)
