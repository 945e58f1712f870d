"""Data set tables with the headers, encodings and spellings that people and spreadsheets use."""

import unicodedata

import pytest

from frozenread import FrozenReadError
from frozenread.datasets.dataset import open_dataset, select_split

TABLE = "image,label,patient,split,um_per_px\na.png,cancer,p1,train,0.5\nb.png,benign,p2,val,1.15\n"
EXPECTED = [(True, "p1", "train", 0.5), (False, "p2", "val", 1.15)]


@pytest.fixture
def open_table(tmp_path):
    def open_table(text, encoding="utf-8", image_name="a.png"):
        for name in (image_name, "b.png"):
            (tmp_path / name).touch()
        (tmp_path / "set.csv").write_bytes(text.replace("a.png", image_name).encode(encoding))
        return open_dataset(tmp_path / "set.csv")

    return open_table


def get_fields(samples):
    return [(sample.cancer, sample.patient, sample.split, sample.um_per_px) for sample in samples]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("patient", name) for name in ("patient_id", "PatientID", "Patient No.", "subject")),
        *(("split", name) for name in ("set", "Subset", "data split")),
        *(("um_per_px", name) for name in ("µm/px", "μm/pixel", "MPP", "Pixel size (µm)", "microns per pixel")),
        *(("image", name) for name in ("File name", "image_path")),
        ("train", "Training"),
        ("val", "validation set"),
        ("cancer", "Malignant"),
        ("benign", "not cancer"),
        ("0.5", '"0,5 µm"'),
        ("0.5", "\uff10\uff0e\uff15"),
        ("\n", "\r"),
        ("\n", ",notes\n"),
    ],
)
def test_synonym_gives_the_result_of_the_clean_table(open_table, old, new):
    assert get_fields(open_table(TABLE.replace(old, new))) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new"),
    [("patient", "case_id"), ("patient", "Patinet"), ("split", "fold"), ("um_per_px", "pixel size (nm)")],
)
def test_uncertain_header_is_named_with_the_expected_column(open_table, old, new):
    with pytest.raises(FrozenReadError, match=f"no {old} column") as raised:
        open_table(TABLE.replace(old, new))
    assert repr(new) in str(raised.value)


def test_exact_column_name_takes_precedence_over_a_synonym(open_table):
    table = "".join(f"{extra},{line}\n" for extra, line in zip(("set", "A", "B"), TABLE.splitlines(), strict=True))
    assert get_fields(open_table(table)) == EXPECTED


def test_patient_in_two_splits_is_detected_under_synonyms(open_table):
    with pytest.raises(FrozenReadError, match="in both train and val"):
        open_table(TABLE.replace("patient", "patient_id").replace("split", "set").replace("p2", "p1"))


@pytest.mark.parametrize("header", ["µm/px", "um_per_px"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-8-sig"])
@pytest.mark.parametrize("image_name", ["a.png", "Müller.png", "foie gelé.png", "hígado ñ.png", "Sørensen–1.png"])
def test_encoding_does_not_change_the_result(open_table, header, encoding, image_name):
    table = TABLE.replace(",", ";").replace("0.5", "0,5").replace("um_per_px", header)
    assert get_fields(open_table(table, encoding, image_name)) == EXPECTED


@pytest.mark.parametrize(("table_form", "file_form"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_file_is_found_in_either_unicode_normalization_form(open_table, tmp_path, table_form, file_form):
    (image_path := tmp_path / unicodedata.normalize(file_form, "gelé.png")).touch()
    samples = open_table(TABLE.replace("a.png", unicodedata.normalize(table_form, "gelé.png")))
    assert samples[0].image.samefile(image_path)


def test_split_option_accepts_the_same_spellings(open_table):
    assert get_fields(select_split(open_table(TABLE), "Validation")) == EXPECTED[1:]
