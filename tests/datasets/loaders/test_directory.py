import pytest
from PIL import Image

from frozenread.datasets.dataset import open_dataset
from frozenread.errors import FrozenReadError


def write_images(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(directory / name)
    return directory


def test_benign_and_cancer_directories_label_their_frames_at_any_depth(tmp_path):
    names = "train/Benign/p1/a.png", "train/CANCER/p1/a.png", "test/p2/cancer/a.jpg", "train/cancer/.thumbnails/a.png"
    samples = open_dataset(write_images(tmp_path, *names), 1)
    actual = {(sample.split, sample.patient, sample.cancer, sample.mask) for sample in samples}
    assert actual == {("train", "p1", False, None), ("train", "p1", True, None), ("test", "p2", True, None)}


def test_without_patient_directories_each_frame_is_its_own_patient(tmp_path):
    samples = open_dataset(write_images(tmp_path, "benign/1.png", "benign/2.png", "cancer/1.png"), 1)
    assert len({sample.patient for sample in samples}) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [("tumour/1.png", "not in a folder called benign or cancer"), ("cancer/benign/1.png", "in both")],
)
def test_frame_with_no_label_or_two_labels_is_refused_by_name(tmp_path, name, message):
    with pytest.raises(FrozenReadError, match=f"1.png .*{message}"):
        open_dataset(write_images(tmp_path, "benign/0.png", name), 1)
