import tracemalloc

import h5py
import numpy as np
import pytest
from statsmodels.stats.inter_rater import fleiss_kappa

from frozenread import FrozenReadError
from frozenread.datasets.dataset import open_dataset, select_split, split_for_training
from frozenread.datasets.loaders.cocahis import Fact, check_facts, describe_facts
from tests.support.cocahis_files import write_cocahis


@pytest.fixture
def path(tmp_path):
    return write_cocahis(tmp_path / "CoCaHis.hdf5", side=32)


def test_a_frame_comes_with_its_stored_views_its_annotators_and_their_vote(path):
    sample = open_dataset(path)[2]
    frame, labels = sample.load()
    with h5py.File(path) as file:
        for pixels, name in zip((frame.pixels, *sample.stored_views()), ("raw", "sn1", "sn2"), strict=True):
            assert np.array_equal(pixels, file["HE"][name][2])
    assert (labels[:, :16] == 255).all() and not labels[:, 16:].any()
    assert {name: (each[0] == 255).sum() for name, each in sample.annotations().items()} == {
        f"GT{number}": 12 + number for number in range(1, 8)
    }
    assert frame.um_per_px == 0.33 and open_dataset(path.parent, 0.5)[0].load()[0].um_per_px == 0.5


def test_any_value_above_zero_is_cancer_even_128(path):
    with h5py.File(path, "r+") as file:
        file["GT/GT_majority_vote"][0] = 128
    assert (open_dataset(path)[0].load()[1] == 255).all()


def test_the_files_split_is_kept_and_validation_takes_training_patients(path):
    samples = open_dataset(path)
    train, validation = split_for_training(samples)
    assert [sample.patient for sample in select_split(samples, None)] == ["5", "6"]
    assert sorted(sample.patient for sample in train + validation) == ["1", "2", "3", "4"] and len(validation) == 1


@pytest.mark.parametrize(
    "patients", [["7", "07", "8"], np.array([b"7", b"7 ", b"8"]), [7.0, 7.0, 8.0], [[7], [7], [8]]]
)
def test_numbers_may_be_stored_as_text(tmp_path, patients):
    splits = np.array([b"Train", b"train", b"test"])
    path = write_cocahis(tmp_path / "set.h5", splits, 16, train_test_split=splits, patient_num=patients)
    assert [(each.patient, each.split) for each in open_dataset(path)] == [
        ("7", "train"),
        ("7", "train"),
        ("8", "test"),
    ]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"patient_num": ["1", "01"]}, "frame 2: its patient is in both train and test"),
        ({"patient_num": [1]}, "2 frames, but 1 values of patient_num"),
        ({"train_test_split": ["train", "other"]}, "frame 2: the split 'other'"),
    ],
)
def test_a_shared_patient_or_a_faulty_attribute_is_refused(tmp_path, attributes, message):
    with pytest.raises(FrozenReadError, match=message):
        open_dataset(write_cocahis(tmp_path / "set.hdf5", ("train", "test"), 16, **attributes))


def test_wrong_layout_and_truncated_file_are_refused(path):
    content = path.read_bytes()
    with h5py.File(path, "r+") as file:
        del file["GT/GT3"]
    with pytest.raises(FrozenReadError, match="it has no GT/GT3"):
        open_dataset(path)
    with h5py.File(path, "r+") as file:
        file["GT/GT3"] = np.zeros((6, 32, 31))
    with pytest.raises(FrozenReadError, match=r"GT/GT3 has the shape \(6, 32, 31\)"):
        open_dataset(path)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(FrozenReadError, match="incomplete"):
        open_dataset(path)
    with pytest.raises(FrozenReadError, match="was not found"):
        open_dataset(path.with_name("gone.hdf5"))


def test_a_file_of_the_real_size_is_read_a_frame_at_a_time(path):
    with h5py.File(path, "r+") as file:
        for group in file.values():
            for name, stack in list(group.items()):
                shape = (82, 1037, 1388, *stack.shape[3:])
                del group[name]
                group.create_dataset(name, shape, np.uint8, fillvalue=1)
        file["HE"].attrs.update(train_test_split=["test"] * 82, patient_num=range(82), image_num=range(82))
    tracemalloc.start()
    frame, _ = open_dataset(path)[81].load()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert frame.shape == (1037, 1388) and peak < 3 * frame.pixels.nbytes


def test_the_facts_are_measured_from_the_file(tmp_path):
    samples = open_dataset(write_cocahis(tmp_path / "set.hdf5", ("train", "test"), 16, image_num=["23", "1"]))
    votes = sum(np.arange(16) < 4 + annotator for annotator in range(1, 8))
    kappa = fleiss_kappa(np.column_stack([votes, 7 - votes]))
    facts = check_facts(samples)
    assert [fact.found for fact in facts] == [
        "2 of 16 × 16",
        "2",
        "1 and 1",
        "50.00%",
        f"{kappa:.2f}",
        f"{kappa:.4f}",
        "-",
    ]
    assert "cancer pixels 50.00%, not 32.75%" in describe_facts(facts)


def test_description_lists_only_the_facts_that_differ():
    facts = [Fact("patients", "19", "19"), Fact("kappa", "0.74", "0.74")]
    assert "has the known facts" in describe_facts(facts)
    assert describe_facts([*facts, Fact("frames", "82", "81")]).endswith("differs from the paper: frames 81, not 82.")
