"""Collections of volumes as they are really laid out: which mask, label and patient each has."""

from itertools import product

import numpy as np
import pandas as pd
import pydicom
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gputex as library
from gputex.core.arrays import numbered
from gputex.io.masks.choice import MaskChoice
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.pairing import with_shared_masks
from tests.medical import ras, save_nifti, save_series, save_structure_set, square, tissue
from tests.textures import gputex

MEANS = ("--features", "intensity", "--value-range", "0,1")
GTV, LIVER = [square(2.5, 8.5, z) for z in range(2, 7)], [square(4.5, 12.5, z) for z in range(5, 11)]


def extract(source, *options, status=0):
    said = gputex("extract", source, "-o", output := source.parent / "t.csv", *MEANS, *options, status=status)
    return pd.read_csv(output) if status < 2 else None, said.stderr


def label_table(folder, header, lines):
    (path := folder / "labels.csv").write_text("\n".join([header, *lines]))
    return path


@pytest.fixture
def planned(tmp_path, random):
    """Six patients, each with a series and a structure set."""
    for k in range(6):
        folder = tmp_path / "in" / f"p{k}"
        save_series(folder / "ct", tissue(random), SeriesInstanceUID=f"1.2.{k}", PatientID=f"P{k}")
        save_structure_set(folder / "rs.dcm", f"1.2.{k}", {"GTV": GTV, "Liver": LIVER}, PatientID=f"P{k}")
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("images", "mask"),
    [
        (["in/{}/image.nii.gz"], "in/{}/mask.nii.gz"),
        (["in/{}/imaging.nii.gz"], "masks/{}/segmentation.nii.gz"),
        (["in/{0}/{0}_flair.nii.gz", "in/{0}/{0}_t1ce.nii.gz"], "in/{0}/{0}_seg.nii.gz"),
        (["in/{}_0000.nii.gz", "in/{}_0001.nii.gz"], "masks/{}.nii.gz"),
        (["in/{}/study/CT"], "masks/{}.nii.gz"),
        (["in/{}/CT"], "in/{}/label.nii.gz"),
    ],
)
def test_the_usual_layouts_pair(tmp_path, random, images, mask):
    expected = []
    for k, case in enumerate(["case-1", "case-2"]):
        inside = np.zeros((12, 14, 16), np.uint8)
        inside[k : 6 + k, 2:9, 3:10] = 1
        save_nifti(tmp_path / mask.format(case), inside)
        for image in images:
            (save_nifti if "." in image else save_series)(
                tmp_path / image.format(case), volume := tissue(random)
            )
            expected.append(volume[inside > 0].mean())
    assert_allclose(
        extract(tmp_path / "in", "--masks", tmp_path / mask.partition("/")[0])[0].intensity_mean, expected
    )
    assert len(extract(tmp_path / "in")[0]) == len(expected)


def test_a_case_without_a_mask_borrows_none(tmp_path, random):
    for name in ("lung_001", "lung_002", "p/image"):
        save_nifti(tmp_path / "in" / f"{name}.nii", tissue(random))
    for name in ("lung_001", "lung_mask", "q/mask"):
        save_nifti(tmp_path / "masks" / f"{name}.nii", np.ones((12, 14, 16), np.uint8))
    table, said = extract(tmp_path / "in", "--masks", tmp_path / "masks", status=1)
    assert table.file.tolist() == ["lung_001.nii"] and said.count("column mask") == 2


@pytest.mark.parametrize("folder", ["{k}", "{k}/{other}", "scans/{k}/CT"])
def test_numbered_slices_and_series_take_no_other_cases_mask(tmp_path, random, folder):
    for k in range(1, 5):
        slices = save_series(
            tmp_path / "in" / folder.format(k=k, other=k % 3 + 1), tissue(random, shape=(6, 8, 8))
        )
        if k < 4:
            save_nifti(tmp_path / "masks" / f"{k}.nii.gz", np.full((6, 8, 8), k, np.uint8))
    table, said = extract(tmp_path / "in", "--masks", tmp_path / "masks", status=1)
    assert table.object.tolist() == [1, 2, 3] and f"{slices[0].name}: there is no mask" in said


def test_a_mask_serves_no_two_patients_and_no_other_folder(planned, tmp_path, random):
    save_nifti(tmp_path / "masks" / "in.nii", inside := np.ones((12, 14, 16), np.uint8))
    said = gputex(
        "extract", tmp_path, "--masks", tmp_path / "masks", "-o", tmp_path / "t.csv", status=2
    ).stderr
    assert said.count("there is no mask") >= 6
    save_nifti(tmp_path / "one" / "case9" / "ct.nii", tissue(random))
    save_nifti(tmp_path / "other" / "case1" / "ct.nii", inside)
    assert "there is no mask" in extract(tmp_path / "one", "--masks", tmp_path / "other", status=2)[1]


def test_a_column_of_series_wins_over_one_with_suffixes(planned, tmp_path, random):
    save_nifti(planned / "pet.nii", tissue(random))
    table, _ = extract(planned, "--labels", label_table(tmp_path, "file,pet", ["p1/ct,pet.nii"]))
    assert table.file[0].startswith("p1/ct/") and table.pet[0] == "pet.nii"


def test_objects_may_be_written_as_floats_but_not_left_empty(planned, tmp_path):
    labels = label_table(tmp_path, "file,object", ["p0/ct,2.0", "p1/ct,", "p2/ct,1.0"])
    options = ("--masks", planned, "--labels", labels)
    assert "row 3: object is empty" in extract(planned, *options, status=2)[1]
    assert extract(planned, *options, "--skip-missing")[0].object.tolist() == [2, 1]


@pytest.mark.parametrize(("column", "meant"), [("slice", "page"), ("structure", "object")])
def test_numbers_that_would_pick_nothing_are_refused(tmp_path, random, column, meant):
    save_nifti(tmp_path / "in" / "a.nii", tissue(random))
    mask = save_nifti(tmp_path / "m.nii", np.ones((12, 14, 16), np.uint8))
    options = ("--labels", label_table(tmp_path, f"file,{column}", ["a.nii,1"]), "--masks", mask)
    assert (
        f"call it {meant}"
        in extract(tmp_path / "in", *options, *["--slices"] * (column == "slice"), status=2)[1]
    )


def test_predictions_say_which_mask_they_are_of_and_are_labels_again(planned, tmp_path):
    for k, (name, side) in product(range(6), [("small", 5), ("large", 11)]):
        save_nifti(
            planned / f"p{k}/{name}.nii", (np.indices((12, 14, 16)).max(axis=0) < side).astype(np.uint8)
        )
    lines = [f"p{k}/ct,p{k}/{name}.nii,{name}" for k in range(6) for name in ("small", "large")]
    given = (planned, "--labels", label_table(tmp_path, "file,mask,class", lines))
    gputex("train", *given, "--features", "ibsi", "-o", model := tmp_path / "m.gputex")
    gputex("predict", model, *given, "-o", tmp_path / "p.csv")
    again = (planned, "--labels", tmp_path / "p.csv", "--label", "prediction")
    gputex("evaluate", *again, "--features", "ibsi", "--cv", 2, "--predictions", tmp_path / "e.csv")
    for name in ("p.csv", "e.csv"):
        table = pd.read_csv(tmp_path / name)
        assert len(table) == 12 and (table["mask"].str[3:] == table.prediction + ".nii").all()


@pytest.mark.parametrize("column", ["structure", "object"])
def test_a_label_table_picks_structures_by_name(planned, tmp_path, column):
    lines = [f"p{k}/ct,{name},{name[-1]}" for k in range(6) for name in ["gtv", " Liver"][: 1 + (k < 4)]]
    labels = label_table(tmp_path, f"file,{column},grade", lines)
    table, _ = extract(planned, "--masks", planned, "--labels", labels)
    assert table.structure.tolist() == ["GTV", "Liver"] * 4 + ["GTV"] * 2
    assert table.grade.tolist() == ["v", "r"] * 4 + ["v"] * 2
    gputex("extract", planned, "--masks", planned, *MEANS, "-o", stored := tmp_path / "all.parquet")
    for images in (
        library.Images(planned, masks=planned, labels=labels),
        library.Images(stored, labels=labels),
    ):
        assert (
            library.evaluate(images, library.Recipe("intensity"), cv=2).truth.tolist() == table.grade.tolist()
        )


def test_a_column_called_structure_stays_the_users_where_masks_have_no_names(tmp_path, random):
    save_nifti(tmp_path / "in" / "a.nii", tissue(random))
    save_nifti(tmp_path / "masks" / "a.nii", np.ones((12, 14, 16), np.uint8))
    labels = label_table(tmp_path, "file,structure", ["a.nii,lamellar"])
    table, _ = extract(tmp_path / "in", "--masks", tmp_path / "masks", "--labels", labels)
    assert table.structure.tolist() == ["lamellar"]


def test_a_missing_structure_stops_no_other(planned, tmp_path):
    labels = label_table(tmp_path, "file,object", ["p0/ct,1", "p1/ct,9", "p2/ct,2", "p2/ct,7"])
    table, said = extract(planned, "--masks", planned, "--labels", labels, status=1)
    assert table.object.tolist() == [1, 2]
    assert "no structure 9; it has GTV, Liver" in said and "object 7, which row 5" in said
    said = extract(planned, "--masks", planned, "--structure", "GTV", "--structure", "Livre")[1]
    assert "No mask gave the structure livre" in said


def test_a_structure_that_was_never_drawn_has_a_row_with_a_note(planned):
    save_structure_set(planned / "p0" / "rs.dcm", "1.2.0", {"GTV": GTV, "Node": []})
    table, _ = extract(planned / "p0", "--masks", planned / "p0")
    assert table.structure.tolist() == ["GTV", "Node"] and table.note.notna().tolist() == [False, True]


def test_structures_of_another_patient_or_frame_of_reference_fail(planned, tmp_path, random):
    save_structure_set(planned / "own.dcm", "1.2.0", {"GTV": GTV}, PatientID="P0", FrameOfReferenceUID="1.1")
    for name, world in [("pet", "1.1"), ("mr", "1.9")]:
        save_series(planned / name, tissue(random), PatientID="P0", FrameOfReferenceUID=world)
    labels = label_table(tmp_path, "file,mask", ["p1/ct,own.dcm", "pet,own.dcm", "mr,own.dcm"])
    table, said = extract(planned, "--labels", labels, status=1)
    assert table.file.str.startswith("pet").tolist() == [True]
    assert "another patient" in said and "another frame of reference" in said and "P0" not in said
    with pytest.raises(ValueError, match="another patient"):
        library.read_mask(planned / "own.dcm", like=library.read_volume(planned / "p1" / "ct").resampled(2))


def test_groups_that_split_a_patient_are_named(planned, tmp_path, random):
    save_series(planned / "again", tissue(random), PatientID="P0")
    for group, warned in [(0, False), (9, True)]:
        lines = [*(f"p{k}/ct,{k % 2},{k}" for k in range(6)), f"again,0,{group}"]
        labels = label_table(tmp_path, "file,class,visit", lines)
        said = gputex("evaluate", planned, "--labels", labels, "--group", "visit", *MEANS, "--cv", 2).stderr
        assert ("other groups than the rest of their patients'" in said) == warned


@pytest.mark.parametrize("damaged", [lambda _: b"", lambda data: data[:200], lambda data: bytes(len(data))])
def test_a_series_fails_with_a_damaged_slice_at_its_end(tmp_path, random, damaged):
    slices = save_series(tmp_path / "in", tissue(random), prefix="IM")
    (tmp_path / "in" / "report.dcm").write_bytes(damaged(slices[0].read_bytes()))
    assert len(extract(tmp_path / "in", status=1)[0]) == 1
    slices[-1].write_bytes(damaged(slices[-1].read_bytes()))
    extract(tmp_path / "in", status=2)
    with pytest.raises(ValueError, match=f"{slices[-1].name}, which is named like its slices"):
        library.read_volume(tmp_path / "in")


def test_a_spacing_in_the_wrong_unit_is_refused(tmp_path, random):
    save_nifti(tmp_path / "in" / "a.nii", tissue(random), ras((0.002, 0.0002, 0.0002)))
    assert "2×0.2×0.2 µm" in extract(tmp_path / "in", "--spacing", 0.2, status=2)[1]


@pytest.mark.parametrize("spacing", [0.7, (2, 1, 1)])
def test_a_tiff_mask_is_resampled_with_its_volume(tmp_path, random, spacing):
    volume = library.read_volume(save_nifti(tmp_path / "a.nii", tissue(random))).resampled(spacing)
    inside = np.zeros((12, 14, 16), np.uint8)
    inside[4:10, 2:9, 3:10] = 1
    tifffile.imwrite(tmp_path / "m.tif", inside)
    placed = library.read_mask(save_nifti(tmp_path / "m.nii", inside), like=volume)
    assert_array_equal(library.read_mask(tmp_path / "m.tif", like=volume), placed)
    with pytest.raises(TypeError, match=r"pass its \.data"):
        library.ranklet_features(volume, ndim=3)


@pytest.mark.parametrize("listed", [False, True])
def test_the_modalities_of_a_case_stay_in_one_fold(tmp_path, random, listed):
    """Classes are arbitrary and a case's two files nearly equal, so only a leak gets most of them right."""
    lines = []
    for k in range(12):
        volume, case = tissue(random), f"{'ab'[k % 2]}/case{k}"
        save_nifti(tmp_path / "masks" / f"{case}.nii", np.ones(volume.shape, np.uint8))
        for modality in (0, 1):
            save_nifti(tmp_path / "in" / f"{case}_000{modality}.nii", volume + modality)
            lines.append(f"{case}_000{modality}.nii,{case}.nii,{case[0]}")
    labels = label_table(tmp_path, "file,mask,class", lines) if listed else None
    images = library.Images(tmp_path / "in", masks=tmp_path / "masks", labels=labels)
    library.extract(images, stored := tmp_path / "t.parquet", recipe := library.Recipe("ranklet"))
    for source in (images, stored):
        assert library.evaluate(source, recipe, cv="loo").summary()["accuracy"] < 0.7
    apart = library.Images(tmp_path / "in")
    assert library.evaluate(apart, recipe, cv="loo").summary()["accuracy"] > 0.9


def test_shared_masks_and_patients_tie_files_together(tmp_path):
    served = {
        "t1": ["l1"],
        "t2": ["l1", "l2"],
        "pet": ["l2"],
        "a": ["a"],
        "b": ["all"],
        "c": ["all"],
        "d": ["d"],
    }
    cases = [
        Case(name, masks=tuple(MaskChoice((tmp_path / mask,)) for mask in masks))
        for name, masks in served.items()
    ]

    def groups(cases):
        return numbered(case.patient or case.name for case in with_shared_masks(cases)).tolist()

    assert groups(cases) == [0, 0, 0, 1, 2, 2, 3]
    with_ids = [case._replace(patient=b"P") if case.name in ("pet", "a") else case for case in cases]
    assert groups(with_ids) == [0, 0, 0, 0, 1, 1, 2]


def test_a_mask_that_is_named_like_its_image_is_never_that_image(tmp_path, random):
    for name in ("a.nii", "b.nii"):
        save_nifti(tmp_path / "in" / name, tissue(random))
    save_nifti(tmp_path / "masks" / "a.nii", np.ones((12, 14, 16), np.uint8))
    labels = ("--labels", label_table(tmp_path, "file,mask", ["a.nii,a.nii", "b.nii,b.nii"]))
    assert extract(tmp_path / "in", *labels, status=2)[1].count("is that image itself") == 2
    said = extract(tmp_path / "in", *labels, "--masks", tmp_path / "masks", status=2)[1]
    assert "row 3: the mask of b.nii is that image itself" in said and "row 2" not in said


def test_a_map_names_the_structure_that_its_mask_lacks(planned, tmp_path):
    chosen = ("--masks", planned / "p0" / "rs.dcm", "--structure", "GTV", "--structure", "Livre")
    said = gputex("map", planned / "p0" / "ct", *chosen, *MEANS, "--tile", 3, "-o", tmp_path / "m.nii").stderr
    assert "No mask gave the structure livre." in said


@pytest.mark.parametrize("end", [0, -1])
@pytest.mark.parametrize(("fault", "cause"), [("position", "has no position"), ("size", "differ in size")])
def test_a_series_fails_with_a_slice_at_its_end_that_does_not_fit(tmp_path, random, end, fault, cause):
    slices = save_series(tmp_path / "in", volume := tissue(random))
    dataset = pydicom.dcmread(slices[end])
    if fault == "position":
        del dataset.ImagePositionPatient
    else:
        dataset.Rows, dataset.PixelData = 10, volume[end, :10].tobytes()
    dataset.save_as(slices[end])
    assert cause in extract(tmp_path / "in", status=2)[1]
    with pytest.raises(ValueError, match=cause):
        library.read_volume(slices[5])
    means = extract(tmp_path / "in", "--slices")[0].intensity_mean
    assert len(means) == 12 and np.isin(volume[1:-1].mean(axis=(1, 2)).round(6), means.round(6)).all()

    dataset.ImageType = ["DERIVED", "SECONDARY", "SCREEN SAVE"]
    dataset.save_as(slices[end])
    assert_array_equal(library.read_volume(slices[5]).data, np.delete(volume, end, axis=0))


@pytest.mark.parametrize(("side", "warned"), [(1.05, False), (2, True)])
def test_slices_with_unlike_pixels_are_named(tmp_path, random, side, warned):
    save_nifti(tmp_path / "in" / "a.nii", tissue(random), ras((5, 1, 1)))
    save_nifti(tmp_path / "in" / "b.nii", tissue(random), ras((3, side, side)))
    said = gputex(
        "extract", tmp_path / "in", "--ibsi-aggregation", "2d-merged", "-o", tmp_path / "t.csv"
    ).stderr
    assert (f"their pixels measure 1 mm to {side} mm" in said) == warned


@pytest.mark.parametrize(("mask", "status"), [("case_018", 2), ("case_018_seg", 2), ("lesion2", 0)])
def test_a_lone_volume_takes_a_lone_mask_but_not_another_cases(tmp_path, random, mask, status):
    save_nifti(tmp_path / "in" / "case_017.nii", tissue(random))
    save_nifti(tmp_path / "masks" / f"{mask}.nii", np.ones((12, 14, 16), np.uint8))
    said = extract(tmp_path / "in", "--masks", tmp_path / "masks", status=status)[1]
    assert ("there is no mask" in said) == bool(status)


def test_an_object_in_no_whole_tile_has_a_row_with_a_note(tmp_path, random):
    labels = np.zeros((12, 14, 16), np.uint8)
    for name in ("empty", "two"):
        save_nifti(tmp_path / "in" / f"{name}.nii", tissue(random))
        save_nifti(tmp_path / "masks" / f"{name}.nii", labels)
        labels[:8, :8, :8], labels[9:] = 1, 2
    table, _ = extract(tmp_path / "in", "--masks", tmp_path / "masks", "--tile", 8)
    assert table.object.tolist() == [0, 1, 2] and table.note.notna().tolist() == [True, False, True]


def test_a_table_says_that_it_cannot_compare_patients(planned, tmp_path, random):
    labels = label_table(tmp_path, "file,class", [f"p{k}/ct,{k % 2}" for k in range(6)])
    gputex("extract", planned, *MEANS, "-o", stored := tmp_path / "t.parquet")
    for k in range(2):
        save_series(tmp_path / "later" / str(k), tissue(random), PatientID=f"P{k}")
    (tested := tmp_path / "later.csv").write_text("file,class\n0,0\n1,1")
    options = ("--labels", labels, "--test", tmp_path / "later", "--test-labels", tested)
    assert "A table keeps no patient IDs" in gputex("evaluate", stored, *options).stderr


def test_thin_volumes_get_features_for_regression_that_they_can_hold(tmp_path, random):
    for k in range(6):
        save_nifti(tmp_path / "in" / f"{k}.nii", tissue(random, 1 + k / 6, (8, 16, 16)), ras((3, 1, 1)))
    labels = label_table(tmp_path, "file,y", [f"{k}.nii,{k}" for k in range(6)])
    trained = library.train(
        library.Images(tmp_path / "in", labels=labels, targets=["y"]), tmp_path / "m.gputex"
    )
    assert trained[1] == 6


def test_a_template_mask_leaves_too_few_groups_and_the_error_says_so(tmp_path, random):
    save_nifti(tmp_path / "template.nii", np.ones((12, 14, 16), np.uint8))
    for k in range(6):
        save_nifti(tmp_path / "in" / f"{k}.nii", tissue(random, 0.5 + k % 2))
    lines = [f"{k}.nii,template.nii,{k % 2},{k}" for k in range(6)]
    table = label_table(tmp_path, "file,mask,class,subject", lines)
    job = ("evaluate", tmp_path / "in", "--labels", table, "--features", "ibsi", "--cv", 3)
    said = gputex(*job, status=2).stderr
    assert "these share template.nii" in said and "--group" in said
    assert "each group together" in gputex(*job, "--group", "subject").stdout
