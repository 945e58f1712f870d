"""The final search for overlaps between fragments that tracking left separate."""

import numpy as np

from frozenread.acquisition.stitching.graph import OBJECTIVE_GUESSES, SHEAR_GUESSES, PoseGraph, sample_evenly
from frozenread.acquisition.stitching.registration import Keypoints

# Pairs of keyframes that each method compares for one fragment. They bound the time for large separate fragments.
_TRANSLATION_PAIRS = 20_000
_KEYPOINT_PAIRS = 400
_HYPOTHESIS_PAIRS = 24
_MAX_KEYPOINT_CANDIDATES = 100


def merge_remaining_fragments(graph: PoseGraph) -> None:
    """Merge the fragments of `graph` that overlap, trying the cheapest method on all of them first."""
    keypoints: dict[int, Keypoints] = {}
    for method in ("translation", "keypoints", "hypotheses"):
        exhausted: set[tuple[int, int]] = set()
        while fragment := _choose_fragment(graph, exhausted):
            members = np.flatnonzero(graph.fragments == fragment[0]).tolist()
            others = np.flatnonzero(graph.fragments != fragment[0]).tolist()
            if method == "translation":
                queries = sample_evenly(members, _TRANSLATION_PAIRS // len(others))
                is_merged = any(graph.search_by_translation(index, others) for index in queries)
            elif method == "keypoints":
                others = sample_evenly(others, _MAX_KEYPOINT_CANDIDATES)
                queries = sample_evenly(members, _KEYPOINT_PAIRS // len(others))
                is_merged = any(graph.search_by_keypoints(index, others, keypoints) for index in queries)
            else:  # the nearest in capture order are the most likely to show the same tissue at another magnification
                pairs = [(index, other) for index in {members[0], members[-1]} for other in others]
                pairs.sort(key=lambda pair: abs(pair[0] - pair[1]))
                pair_count = max(2, _HYPOTHESIS_PAIRS // (len(np.unique(graph.fragments)) - 1))
                is_merged = any(
                    graph.search_by_guesses(*pair, OBJECTIVE_GUESSES + SHEAR_GUESSES) for pair in pairs[:pair_count]
                )
            if not is_merged:
                exhausted.add(fragment)


def _choose_fragment(graph: PoseGraph, exhausted: set[tuple[int, int]]) -> tuple[int, int] | None:
    """Return the label and size of the smallest fragment not in `exhausted`. The largest need not search."""
    labels, counts = np.unique(graph.fragments, return_counts=True)
    fragments = [(int(labels[index]), int(counts[index])) for index in np.argsort(counts, kind="stable")[:-1]]
    return next((fragment for fragment in fragments if fragment not in exhausted), None)
