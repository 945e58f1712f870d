import json

import numpy as np
import pytest
import shapely

from frozenread.cases.copies import CaseCopy
from frozenread.cases.image import CaseImage
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.exports.case_files import export_frames
from frozenread.frames.formats.loader import load_frame
from frozenread.frames.geometry import rasterize_stroke
from frozenread.labels.io.files import FORMATS, read_class_map, read_labels
from frozenread.labels.io.margin_file import load_margin
from tests.support.exported_cases import HOSTILE, MAP, MARGIN, OWN, SHAPE, UM_PER_PX, add_case, add_field
from tests.support.slides import make_texture, write_svs


def test_frames_maps_and_reviewed_labels_come_back_from_every_format(workspace, tmp_path):
    file, part = add_case(workspace)
    field = add_field(workspace, part, own=OWN)
    field.get_annotation().add_margin(MARGIN)
    field.get_annotation(HOSTILE).set_labels(MAP)
    export_frames(out := tmp_path / "out", CaseCopy.of(file))
    frame = load_frame(out / "frame-1.ome.tif")
    assert np.array_equal(frame.pixels, field.load_frame().pixels) and frame.um_per_px == pytest.approx(UM_PER_PX)
    for suffix in FORMATS:
        assert np.array_equal(read_labels(out / f"frame-1.pathologist{suffix}", SHAPE), OWN)
        assert np.array_equal(read_labels(out / f"frame-1.model{suffix}", SHAPE), MAP)
    about = json.loads((out / "frame-1.json").read_text())
    assert about["pathologist"]["margin"]["distance_mm"] == pytest.approx(0.6)
    assert about["model"]["verdict"] == "suspicious"
    (study,) = (out / "readers").rglob("*.png")
    assert study.parent.name == "1 O'Brien _b_=SUM(A1) __Čačić" and np.array_equal(read_labels(study, SHAPE), MAP)


def test_unreviewed_labels_and_a_concealed_map_stay_behind(workspace, tmp_path):
    file, part = add_case(workspace, call=None)
    add_field(workspace, part)
    add_field(workspace, file.add_part()).get_annotation().paint_region(
        rasterize_stroke((30, 120), (40, 120), 9, SHAPE), 255
    )
    export_frames(tmp_path / "shown", CaseCopy.of(file))
    workspace.set_read_first(True)
    export_frames(tmp_path / "hidden", CaseCopy.of(file))
    assert not list(tmp_path.rglob("*.pathologist.*"))
    assert (tmp_path / "shown/frame-2-1.model.png").exists() and not list(tmp_path.glob("hidden/*.model.*"))
    about = json.loads((tmp_path / "hidden/frame-2-1.json").read_text())
    assert about["pathologist"] is about["model"] is None


def test_an_export_never_mixes_with_another_and_leaves_nothing_when_cancelled(workspace, tmp_path):
    def raise_cancelled(fraction):
        if fraction:
            raise CancelledError

    file, part = add_case(workspace)
    add_field(workspace, part)
    add_field(workspace, part)
    with pytest.raises(CancelledError):
        export_frames(tmp_path / "out", CaseCopy.of(file), progress=raise_cancelled)
    assert not list(tmp_path.iterdir())
    export_frames(tmp_path, CaseCopy.of(file))
    with pytest.raises(FrozenReadError, match="already holds files"):
        export_frames(tmp_path, CaseCopy.of(file))
    assert (tmp_path / "frame-2.json").exists()


def test_an_amendment_keeps_the_drawing_that_was_signed_out_even_if_its_frame_goes(workspace, tmp_path):
    file, part = add_case(workspace)
    redrawn, deleted = add_field(workspace, part, own=OWN), add_field(workspace, part, own=MAP)
    redrawn.get_annotation().add_margin(MARGIN)
    file.sign_out()
    export_frames(tmp_path / "signed", CaseCopy.of(file))
    assert not list(tmp_path.glob("signed/sign-out-*"))
    file.start_amendment("Not cancer after all")
    (
        redrawn.get_annotation().clear_labels(),
        redrawn.get_annotation().confirm_review(),
        redrawn.get_annotation().set_margins([]),
        workspace.delete_field(deleted),
    )
    file.sign_out()
    workspace.flush()
    export_frames(out := tmp_path / "amended", CaseCopy.of(workspace.store.load(file.id)))
    assert [directory.name for directory in out.glob("sign-out-*")] == ["sign-out-1"]
    for name, labels in {"frame-1": OWN * 0, "sign-out-1/frame-1": OWN, "sign-out-1/frame-2": MAP}.items():
        assert np.array_equal(read_labels(out / f"{name}.pathologist.png", SHAPE), labels)
    previous, signed = (
        json.loads((directory / "frame-1.json").read_text()) for directory in (out / "sign-out-1", tmp_path / "signed")
    )
    assert previous.items() <= signed.items() and previous["pathologist"]["margin"]["distance_mm"] == pytest.approx(0.6)


def test_a_slides_geojson_is_in_full_resolution_pixels_and_imports_onto_its_working_grid(workspace, tmp_path):
    open_case, part = add_case(workspace)
    slide_path = write_svs(tmp_path / "section.svs", make_texture((2400, 2999)), um_per_px=1.1)
    image = workspace.add_field(CaseImage.from_slide(slide_path), part.id)
    labels = np.zeros(image.shape, np.uint8)
    labels[200:300, 900:] = 255
    image.get_annotation().set_labels(labels)
    image.get_annotation().add_margin([(100, 0), (100, 800)], "Hilar")
    export_frames(tmp_path / "case", CaseCopy.of(open_case))

    path = tmp_path / "case" / "frame-1.pathologist.geojson"
    (feature,) = json.loads(path.read_text())["features"]
    assert shapely.geometry.shape(feature["geometry"]).bounds == (2700, 600, 2999, 900)
    assert load_margin(tmp_path / "case" / "frame-1.margins.geojson") == ((300, 0), (300, 2400))
    assert json.loads((tmp_path / "case" / "frame-1.json").read_text())["downsample"] == 3
    assert np.array_equal(read_class_map(path, image.shape, slide=image.record.slide).to_labels(), labels)
