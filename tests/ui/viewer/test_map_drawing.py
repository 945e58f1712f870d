"""A classifier's reading in the window."""

import numpy as np

from frozenread.labels.annotation import Review
from frozenread.reading.result import Verdict
from frozenread.rendering.overlay import CANCER_COLOR
from tests.support.classified import patch_reading
from tests.support.window import LIVER, contains_color, grab_pixels, make_frame, map_to_widget, press_keys, show_frame


def grab_neighborhood(pane, x, y):
    position = map_to_widget(pane, x, y)
    return grab_pixels(pane.canvas)[position.y() - 6 : position.y() + 6, position.x() - 6 : position.x() + 6].astype(
        int
    )


def test_patches_are_coloured_by_score_skipped_tissue_is_dotted_and_the_labels_stay_empty(qtbot, window, reader):
    reader.read = lambda frame, progress=None: patch_reading(frame)
    field = show_frame(qtbot, window, make_frame())
    services = window.services
    for key in "13":
        press_keys(window, key)
        cancer, benign, skipped = (grab_neighborhood(services.map_pane, x, 162) for x in (40, 160, 300))
        assert (cancer[..., 0] - cancer[..., 2] > 50).all() and (benign[..., 2] - benign[..., 0] > 30).all()
        assert np.ptp(skipped[..., 0]) > 80 and contains_color(services.map_pane.canvas, CANCER_COLOR)
    assert field.verdict is Verdict.NEGATIVE and field.get_annotation().review is Review.EMPTY
    assert (grab_neighborhood(services.labels_pane, 40, 162) == LIVER).all()
