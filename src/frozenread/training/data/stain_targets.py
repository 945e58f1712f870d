"""Selection of the two stain targets of the normalized views."""

from collections.abc import Iterable

import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.tissue.stains import StainProfile

MAX_AMOUNT = 3.5
"""A frame whose stain is deeper than this has clipped to black in some channel."""


def choose_targets(profiles: Iterable[StainProfile | None]) -> tuple[StainProfile, StainProfile]:
    """Return a typical blue and a typical red one of `profiles`, among those with distinct stains and dark nuclei.

    Liver that is normalized to a target with eosin as dense as its haematoxylin becomes a uniform purple.
    """
    fitted = [profile for profile in profiles if profile]
    if not fitted:
        raise FrozenReadError("No training frame looks like H&E, so there is no stain to normalise to.")
    fitted = [profile for profile in fitted if max(profile.maxima) < MAX_AMOUNT] or fitted
    distinct = sorted(fitted, key=lambda profile: np.dot(*profile.vectors))[: len(fitted) // 2 + 1]
    distinct = sorted(distinct, key=lambda profile: profile.maxima[1] / profile.maxima[0])[: len(distinct) // 2 + 1]
    distinct.sort(key=lambda profile: profile.vectors[0][0] - profile.vectors[0][2])
    quarter = len(distinct) // 4 + 1
    return _find_median_profile(distinct[-quarter:]), _find_median_profile(distinct[:quarter])


def _find_median_profile(profiles: list[StainProfile]) -> StainProfile:
    colors = np.array([(np.transpose(profile.vectors) * profile.maxima).ravel() for profile in profiles])
    return profiles[int(np.abs(colors - np.median(colors, axis=0)).sum(axis=1).argmin())]
