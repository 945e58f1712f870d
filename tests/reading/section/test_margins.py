"""Margin proposals on constructed sections, and on the real inked liver."""

import cv2
import numpy as np
import pytest
import shapely

from frozenread import Frame, open_slide
from frozenread.frames.practice import WHITE_POINT
from frozenread.reading.section.margins import find_inked_margins, find_tissue_edges
from tests.support.constructed_sections import EDGE_X, SHAPE, make_section

INKS = {"Black": (30, 28, 30), "Blue": (30, 70, 170), "Green": (30, 120, 70), "Yellow": (225, 200, 40)}


def paint_edge(pixels, color, rows=slice(None)):
    pixels[rows, EDGE_X - 20 : EDGE_X] = color
    return pixels


@pytest.mark.parametrize(("name", "color"), [*INKS.items(), ("Orange", (235, 130, 30))])
def test_an_inked_edge_is_found_with_its_color_to_10_um(name, color):
    (margin,) = find_inked_margins(Frame(paint_edge(make_section(), color), 1.0))
    xs, ys = np.transpose(margin.points)
    assert margin.name == f"{name} ink"
    assert xs == pytest.approx(EDGE_X, abs=10)
    assert np.ptp(ys) > SHAPE[0] - 50


def test_two_inks_give_two_margins_and_a_short_gap_does_not_split_one():
    pixels = make_section()
    for color, top, bottom in ((INKS["Black"], 0, 400), (INKS["Black"], 600, 1100), (INKS["Green"], 1100, 1800)):
        paint_edge(pixels, color, slice(top, bottom))
    black, green = find_inked_margins(Frame(pixels, 1.0))
    assert (black.name, green.name) == ("Black ink", "Green ink")
    assert sorted(y for _, y in black.points)[-1] == pytest.approx(1100, abs=50)


def test_without_ink_only_the_tissue_edge_is_offered_and_never_the_image_border():
    pixels = make_section((500, 500, 300, 300))
    cv2.line(pixels, (2700, 100), (2700, 1700), INKS["Blue"], 170)  # a pen mark on the coverslip
    frame = Frame(pixels, 1.0)
    (edge,) = find_tissue_edges(frame)
    assert find_inked_margins(frame) == []
    assert (edge.name, edge.color) == ("Tissue edge", None)
    assert [x for x, _ in edge.points] == pytest.approx([EDGE_X] * len(edge.points), abs=10)


def test_ink_all_round_a_specimen_gives_a_closed_line():
    pixels = make_section()
    outside = np.hypot(*np.subtract(np.indices(SHAPE), 900)) > 700
    cv2.circle(pixels, (900, 900), 700, INKS["Black"], 40)
    pixels[outside] = WHITE_POINT
    (margin,) = find_inked_margins(Frame(pixels, 1.0))
    assert shapely.LineString(margin.points).length == pytest.approx(2 * np.pi * 700, rel=0.03)
    assert np.hypot(*np.subtract(margin.points, 900).T) == pytest.approx(700, abs=10)


def test_the_ink_of_a_real_liver_section_is_found(data):
    with open_slide(data / "sections/benign-liver.svs") as slide:
        (margin,) = find_inked_margins(slide)
    expected = shapely.points([(2808, 0), (2904, 1144), (3049, 2504), (3013, 3472), (2883, 4032)])
    assert margin.name == "Black ink"
    assert shapely.distance(expected, shapely.LineString(margin.points)).max() < 60


def test_pale_fat_inside_a_real_section_is_not_its_edge(data):
    with open_slide(data / "sections/colon-carcinoma.svs") as slide:
        assert find_tissue_edges(slide) == []
