import numpy as np
import pytest

from frozenread import Frame
from frozenread.datasets.deposits import insert_deposit
from tests.support.stained import make_stain_amounts, render_stains

HOST = Frame(render_stains(make_stain_amounts(0, 400, 0.1)), 0.5)
DONOR = Frame(render_stains(make_stain_amounts(1, 200, 0.7)), 1)
TUMOUR = np.full(DONOR.shape, 255, np.uint8)


@pytest.mark.parametrize("diameter_um", [50, 150])
def test_deposit_changes_only_a_disc_of_the_requested_diameter(diameter_um):
    frame, labels = insert_deposit(HOST, DONOR, TUMOUR, diameter_um, np.random.default_rng(0))
    assert np.count_nonzero(labels) * 0.5**2 == pytest.approx(np.pi * (diameter_um / 2 - 2) ** 2, rel=0.03)
    y, x = np.nonzero((frame.pixels != HOST.pixels).any(axis=2))
    assert np.hypot(y - 199.5, x - 199.5).max() * 0.5 == pytest.approx(diameter_um / 2, abs=1)


def test_no_deposit_is_made_if_it_does_not_fit_or_the_donor_has_no_tumour():
    random = np.random.default_rng(0)
    assert insert_deposit(HOST, DONOR, TUMOUR, 300, random) is None
    assert insert_deposit(HOST, DONOR, 0 * TUMOUR, 100, random) is None
