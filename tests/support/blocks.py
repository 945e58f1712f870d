"""A data set of pink frames, in which cancer is one dark block."""

from PIL import Image

from frozenread.datasets.dataset import open_dataset
from tests.support.window import make_frame

BOX = (20, 20, 100, 100)


def write_set(directory, cancers, benign=0):
    rows = ["image,mask,patient,um_per_px"]
    for index in range(cancers + benign):
        pixels = make_frame(*[BOX] * (index < cancers), shape=(150, 150)).pixels
        Image.fromarray(pixels).save(directory / f"{index}.png")
        Image.fromarray(pixels[..., 0] < 100).save(directory / f"{index}.mask.png")
        rows.append(f"{index}.png,{index}.mask.png,p{index},1")
    (directory / "set.csv").write_text("\n".join(rows))
    return open_dataset(directory / "set.csv")
