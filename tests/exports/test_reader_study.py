import pytest

from frozenread.cases.records import Finding
from frozenread.errors import FrozenReadError
from frozenread.exports.reader_study import compute_store_agreement, normalize_reader_name
from tests.support.exported_cases import MARGIN, OWN, add_case, add_field, make_box_labels


def test_only_named_readers_who_labelled_take_part_and_the_model_is_scored(workspace):
    _, part = add_case(workspace, call=None)
    field = add_field(workspace, part, model_map=make_box_labels(0, 10, 0, 10), own=OWN)
    for reader, width in {"A": 10, "B": 20, "C": 30}.items():
        assert not field.get_annotation(reader).to_array().any()
        field.get_annotation(reader).set_labels(make_box_labels(0, 10, 0, width))
    field.get_annotation("Only looked").add_margin(MARGIN)
    add_field(workspace, part).get_annotation("A").set_labels(OWN)
    workspace.flush()
    summary = compute_store_agreement(workspace.store).to_summary()
    assert [frame["name"] for frame in summary["frames"]] == ["27-0142, frame 1"]
    assert summary["reader_f1"] == pytest.approx({"A": 2 / 3, "B": 1, "C": 0.8})
    assert summary["model_f1"] == pytest.approx(2 / 3)
    assert compute_store_agreement(workspace.store, read_first=True).model is None
    field.record_first_call(Finding.POSITIVE)
    workspace.flush()
    assert compute_store_agreement(workspace.store, read_first=True).model is not None


def test_with_no_frame_labelled_twice_there_is_a_message(workspace):
    add_field(workspace, add_case(workspace)[1], own=OWN).get_annotation("A").set_labels(OWN)
    workspace.flush()
    with pytest.raises(FrozenReadError, match="two readers"):
        compute_store_agreement(workspace.store)


def test_one_reader_typed_in_two_ways_is_one_reader(workspace):
    for typed in ("Dr. Čačić", normalize_reader_name(" dr  cacic")):
        field = add_field(workspace, add_case(workspace)[1])
        for reader in (typed, "DR CACIC", "B"):
            field.get_annotation(reader).set_labels(OWN)
        assert list(field.annotations) == ["", typed, "B"]
    workspace.flush()
    assert set(compute_store_agreement(workspace.store).readers) == {"Dr. Čačić", "B"}
    with pytest.raises(FrozenReadError, match="needs a name"):
        normalize_reader_name(" . ")
