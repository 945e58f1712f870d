from dataclasses import replace

import pytest
from PIL import Image

from frozenread import FrozenReadError
from frozenread.datasets.dataset import open_dataset, select_split, split_for_training

CLEAN_TABLE = (
    "image,mask,label,patient,split,um_per_px\na.png,a.mask.png,cancer,p1,train,0.5\nb.png,,benign,p2,test,1.15\n"
)


def write_image(path, mode="RGB", size=(8, 6)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, "white").save(path)


@pytest.fixture
def open_table(tmp_path):
    for name, mode in [("a.png", "RGB"), ("b.png", "RGB"), ("a.mask.png", "L")]:
        write_image(tmp_path / name, mode)
    write_image(tmp_path / "small.png", "L", (4, 4))

    def open_table(text):
        (tmp_path / "set.csv").write_bytes(text.encode())
        return open_dataset(tmp_path / "set.csv")

    return open_table


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN_TABLE.replace("\n", "\r\n"),
        CLEAN_TABLE.replace(",", ";").replace("0.5", "0,5"),
        CLEAN_TABLE.replace(",", "\t"),
        CLEAN_TABLE.replace(",", " , "),
        "Liver set, 2026\n\n" + CLEAN_TABLE.replace("\nb", "\n,,,,,\n\nb"),
        CLEAN_TABLE.replace("image", "Image").replace("um_per_px", "µm per px").replace("cancer", "CANCER"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_as_the_clean_one(open_table, text):
    clean = open_table(CLEAN_TABLE)
    assert [(sample.cancer, sample.um_per_px) for sample in clean] == [(True, 0.5), (False, 1.15)]
    assert [replace(sample, location="") for sample in open_table(text)] == [
        replace(sample, location="") for sample in clean
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b.png", "gone.png", "row 3: the image 'gone.png' is missing"),
        ("b.png", "a.png", "row 3: its image is also in"),
        ("benign", "maybe", "row 3: the label 'maybe'"),
        ("benign", "", "row 3: it has neither"),
        ("p2", "P1", "row 3: its patient is in both train and test"),
        ("1.15", "1,15", "row 3: it has more cells"),
        ("1.15", "-1", "row 3: the um_per_px '-1'"),
        ("1.15", "", "row 3: b.png has no pixel size"),
        ("test", "", "row 3: some frames have a split"),
        ("a.mask.png", "small.png", "row 2: small.png is 4 × 4"),
        ("cancer", "benign", "row 2: it is labelled benign"),
        ("image", "file", "no header"),
    ],
)
def test_error_message_names_the_row(open_table, old, new, message):
    with pytest.raises(FrozenReadError, match=message):
        [sample.load() for sample in open_table(CLEAN_TABLE.replace(old, new))]


def test_the_test_split_is_scored_by_default_and_a_missing_one_is_named(open_table):
    samples = open_table(CLEAN_TABLE)
    assert select_split(samples, None) == samples[1:]
    with pytest.raises(FrozenReadError, match=r"no val split \(it has: test, train\)"):
        select_split(samples, "val")


@pytest.mark.parametrize(("image", "mask"), [("{}/{}.JPG", "{}/{}_mask.png"), ("Images/{}/{}.tif", "Masks/{}/{}.png")])
def test_a_plain_directory_is_paired_and_validated_by_patient(tmp_path, image, mask):
    for patient in range(10):
        for field in "xy":
            write_image(tmp_path / image.format(patient, field))
            write_image(tmp_path / mask.format(patient, field), "L")
    train, validation = split_for_training(open_dataset(tmp_path, 0.5))
    assert (len(train), len(validation)) == (16, 4)
    assert not {sample.patient for sample in train} & {sample.patient for sample in validation}
    assert (train[0].load()[1] == 255).all()
    train[0].mask.unlink()
    with pytest.raises(FrozenReadError, match="has no mask"):
        open_dataset(tmp_path, 0.5)


def test_directories_called_training_and_testing_are_splits_and_not_patients(tmp_path):
    for split in ("Training", "Validation", "Testing"):
        write_image(tmp_path / split / "Benign" / "1.png")
    assert [sample.split for sample in open_dataset(tmp_path, 0.5)] == ["test", "train", "val"]


@pytest.mark.parametrize("cancer_count", range(2, 6))
def test_validation_gets_both_labels_if_training_keeps_both(tmp_path, cancer_count):
    for number in range(7):
        write_image(tmp_path / ("cancer" if number < cancer_count else "benign") / f"{number}.png")
    train, validation = ({each.cancer for each in split} for split in split_for_training(open_dataset(tmp_path, 0.5)))
    assert train == validation == {True, False}


@pytest.mark.parametrize(("first", "second"), [("007", "7"), ("7", "7.0"), ("Jos\u00e9", "Jose\u0301")])
def test_a_patient_spelt_in_two_ways_cannot_be_in_two_splits(open_table, first, second):
    with pytest.raises(FrozenReadError, match="row 3: its patient is in both train and test"):
        open_table(CLEAN_TABLE.replace("p1", first).replace("p2", second))


def test_two_spellings_of_a_patient_are_not_split_for_validation(open_table):
    samples = open_table("image,label,patient\na.png,cancer,007\nb.png,benign,7\n")
    with pytest.raises(FrozenReadError, match="at least two patients"):
        split_for_training(samples)
