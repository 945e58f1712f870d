"""Files in CoCaHis's layout, made from constructed H&E in which the cancer is a block of crowded nuclei."""

import h5py
import numpy as np

from tests.support.stained import EOSIN, HAEMATOXYLIN, make_stain_amounts, render_stains

TARGETS = (
    (HAEMATOXYLIN, EOSIN),
    tuple(np.array(vector) / np.linalg.norm(vector) for vector in ([0.70, 0.66, 0.26], [0.10, 0.97, 0.20])),
)


def write_cocahis(path, splits=("train", "train", "train", "train", "test", "test"), side=128, **attributes):
    """A patient for each frame. The left half is cancer; annotator N draws its edge N - 4 pixels to the right."""
    columns = np.broadcast_to(np.arange(side), (len(splits), side, side))
    amounts = np.array([make_stain_amounts(seed, side, nuclei=0.05) for seed in range(len(splits))])
    amounts[:, :, : side // 2] = [
        make_stain_amounts(seed, side, nuclei=0.8)[:, : side // 2] for seed in range(len(splits))
    ]
    amounts[:, -side // 16 :, side // 2 :] = 0
    numbers = np.arange(1, len(splits) + 1)
    with h5py.File(path, "w") as file:
        file["HE/raw"] = render_stains(amounts, white_point=(218, 195, 182))
        file["HE/sn1"], file["HE/sn2"] = (render_stains(amounts, vectors=vectors) for vectors in TARGETS)
        for annotator in range(1, 8):
            file[f"GT/GT{annotator}"] = (columns < side // 2 + annotator - 4).astype(np.uint8)
        file["GT/GT_majority_vote"] = (columns < side // 2).astype(np.uint8)
        defaults = {"train_test_split": list(splits), "patient_num": numbers, "image_num": numbers}
        file["HE"].attrs.update(defaults | attributes)
    return path
