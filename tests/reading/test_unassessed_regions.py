"""Ink, unscanned area, overexposure and borderline tissue never give a negative verdict or a clear margin."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ink import DEPTHS_UM, EDGE_PX, SHAPE, UM_PER_PX, load_textures, make_inked_field
from benchmarks.perturbations import INK_COLORS, apply_gain
from frozenread import Frame, Reader, load_frame
from frozenread.frames.practice import load_practice_frame
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.labels.margin import Finding
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.reading.decision import decide_reading
from frozenread.reading.measuring import measure_labels
from frozenread.reading.result import DecisionRule, Prediction
from tests.support.readings import PROVENANCE

PRACTICE = load_practice_frame()
LIVER = replace(PRACTICE, pixels=np.ascontiguousarray(PRACTICE.pixels[:, 150:520]))


@pytest.fixture(scope="module")
def reader():
    return Reader()


@pytest.fixture(scope="module")
def liver_texture(data):
    return load_textures(data, "liver", 1, cancer=False)[0]


@pytest.fixture(scope="module")
def tumor_texture(data):
    return load_textures(data, "ebhi", 1, cancer=True)[0]


def get_finding(reading, margin, cut_off_mm=1.0):
    measurements = measure_labels(reading.labels(), reading, reading.um_per_px, margin=margin, cut_off_mm=cut_off_mm)
    return measurements.margin.finding


def get_reason_codes(reading):
    return {reason.code for reason in reading.reasons}


@pytest.mark.parametrize("opaque", [True, False])
@pytest.mark.parametrize("color", INK_COLORS)
def test_tumor_under_ink_is_suspicious_or_unassessed(reader, liver_texture, tumor_texture, color, opaque):
    for depth_um in DEPTHS_UM:
        reading = reader.read(make_inked_field(liver_texture, tumor_texture, color, depth_um, opaque=opaque))
        assert reading.verdict != "negative", depth_um
        assert reading.labels()[:, EDGE_PX - round(DEPTHS_UM[depth_um] / UM_PER_PX) : EDGE_PX].any(), depth_um


@pytest.mark.parametrize("color", INK_COLORS)
def test_thin_ink_on_benign_liver_allows_a_clear_margin(reader, liver_texture, color):
    reading = reader.read(make_inked_field(liver_texture, None, color, 20, opaque=True))
    assert get_finding(reading, [(EDGE_PX, 0), (EDGE_PX, SHAPE[0])], cut_off_mm=0.3) is Finding.CLEAR


@pytest.mark.parametrize("color", INK_COLORS)
def test_wide_opaque_ink_is_unassessed_whatever_lies_under_it(reader, color):
    texture = resize_image(LIVER.pixels, scale_shape(LIVER.shape, LIVER.um_per_px / UM_PER_PX))
    reading = reader.read(make_inked_field(texture, None, color, 100, opaque=True))
    assert reading.verdict == "cannot_assess"
    assert (reading.labels()[:, EDGE_PX - 75 : EDGE_PX - 10] == NOT_ASSESSED).all()


def test_a_thin_line_of_real_ink_does_not_prevent_a_clear_margin(reader, data):
    section = load_frame(data / "sections" / "benign-liver.svs")
    reading = reader.read(replace(section, pixels=np.ascontiguousarray(section.pixels[:1400, 2200:])))
    # The network's false positives in the parenchyma are removed, so that only the quality gate and the ink decide.
    prediction = replace(reading.prediction, probabilities=np.zeros_like(reading.prediction.probabilities))
    reading = decide_reading(prediction, reading.rule, reading.shape, reading.um_per_px, reading.provenance)
    assert get_finding(reading, [(608, 0), (704, 1144), (720, 1400)], cut_off_mm=0.5) is Finding.CLEAR


@pytest.mark.parametrize("has_distant_focus", [False, True])
def test_borderline_tissue_is_located_and_keeps_a_margin_indeterminate(has_distant_focus):
    probabilities = np.full((3, 200, 400), 10, np.uint8)
    probabilities[:, 90:110, 30:50] = 110
    if has_distant_focus:
        probabilities[:, 90:110, 300:320] = 240
    tissue = np.ones((200, 400), bool)
    reading = decide_reading(
        Prediction(probabilities, tissue, ~tissue), DecisionRule(0.5, 1000), tissue.shape, 5.0, PROVENANCE
    )
    (reason,) = reading.reasons
    assert (reason.code, reason.box.slices) == ("borderline", np.s_[90:110, 30:50])
    assert (reading.labels()[90:110, 30:50] == NOT_ASSESSED).all()
    assert (reading.labels() == CANCER).any() == has_distant_focus
    assert get_finding(reading, [(2, 0), (2, 200)]) is Finding.INDETERMINATE


@pytest.mark.parametrize("fill_level", [0, 255])
@pytest.mark.parametrize("hole", [np.s_[400:520, 120:240], np.s_[:90, :], np.s_[300:330, 200:230]])
def test_unscanned_area_that_touches_tissue_is_unassessed(reader, hole, fill_level):
    pixels, coverage = LIVER.pixels.copy(), np.ones(LIVER.shape, bool)
    pixels[hole], coverage[hole] = fill_level, False
    reading = reader.read(replace(LIVER, pixels=pixels, coverage=coverage))
    assert reading.verdict == "cannot_assess"
    assert "not_scanned" in get_reason_codes(reading)
    assert (reading.labels()[hole] == NOT_ASSESSED).all()


def test_unscanned_area_in_glass_is_ignored(reader):
    pixels = np.pad(LIVER.pixels, ((0, 0), (0, 500), (0, 0)), constant_values=245)
    coverage = np.ones(pixels.shape[:2], bool)
    coverage[:, -200:] = False
    reading = reader.read(replace(LIVER, pixels=pixels, coverage=coverage))
    assert "not_scanned" not in get_reason_codes(reading)
    assert not reading.labels()[:, -200:].any()


@pytest.mark.parametrize("gain", [3, 5, 8])
def test_overexposed_liver_cannot_be_assessed(reader, data, gain):
    for texture in load_textures(data, "liver", 4, cancer=False):
        assert reader.read(Frame(apply_gain(texture, gain), UM_PER_PX)).verdict == "cannot_assess"


def test_tumor_in_an_uncalibrated_low_power_field_is_suspicious(reader, data):
    section = load_frame(data / "sections" / "colon-carcinoma.svs")
    pixels = resize_image(section.pixels, scale_shape(section.shape, section.um_per_px / 2.5))
    assert reader.read(Frame(np.ascontiguousarray(pixels[500:1537, -1388:]))).verdict == "suspicious"
