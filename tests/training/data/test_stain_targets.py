import numpy as np

from frozenread.tissue.stains import StainProfile
from frozenread.training.data.stain_targets import choose_targets


def test_the_targets_are_a_blue_and_a_red_frame_whose_nuclei_stand_out():
    def profile(blueness, eosin, apart):
        haematoxylin = np.array([0.5 + blueness, 0.75, 0.4 - blueness])
        vectors = [v / np.linalg.norm(v) for v in (haematoxylin, haematoxylin + apart * np.array([-1, 1, 0]))]
        return StainProfile(tuple(map(tuple, vectors)), (2.0, eosin))

    hues = np.linspace(-0.1, 0.1, 20)
    good = [profile(hue, 1.0, 0.4) for hue in hues]
    murky = [profile(1.5 * hue, 2.4, 0.4) for hue in hues]
    alike = [profile(1.5 * hue, 1.0, 0.1) for hue in (*hues, *hues)]
    blue, red = choose_targets([None, *murky, *alike, *good])
    assert good.index(blue) >= 15 and good.index(red) < 5
