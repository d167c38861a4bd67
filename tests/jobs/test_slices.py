"""Masks and labels that go by the single slices of a DICOM series."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gputex as library
from gputex.pipeline.inputs.discovery import discover
from tests.jobs.test_cohorts import MEANS, extract, label_table
from tests.medical import save_nifti, save_series, tissue
from tests.textures import gputex


@pytest.fixture
def inside():
    mask = np.zeros((12, 14, 16), np.uint8)
    for k in range(2, 7):
        mask[k, 1 : 3 + k, 3:10] = 255
    return mask


def save_png(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize("prefix", ["IM", "1.2.840."])
@pytest.mark.parametrize("saved", [range(12), range(2, 7), [4]])
def test_each_slice_may_have_a_flat_mask(tmp_path, random, inside, prefix, saved):
    slices = save_series(tmp_path / "in" / "p", volume := tissue(random), prefix=prefix)
    for k in saved:
        save_png(tmp_path / "masks" / "p" / f"{slices[k].name}.png", inside[k])
    drawn, masks = [k for k in saved if inside[k].any()], ("--masks", tmp_path / "masks")
    assert_allclose(
        extract(tmp_path / "in", *masks)[0].intensity_mean, [volume[drawn][inside[drawn] > 0].mean()]
    )
    table, _ = extract(tmp_path / "in", *masks, "--slices")
    assert table.page.tolist() == drawn
    assert_allclose(table.intensity_mean, [volume[k][inside[k] > 0].mean() for k in drawn])


def test_a_series_with_a_gap_takes_flat_masks_but_no_volume(tmp_path, random, inside):
    slices = save_series(tmp_path / "in", tissue(random), prefix="IM")
    slices[8].unlink()
    said = extract(tmp_path / "in", "--slices", "--masks", save_nifti(tmp_path / "m.nii", inside), status=2)[
        1
    ]
    assert "has a gap" in said and "give --slices" not in said
    save_png(tmp_path / "masks" / f"{slices[4].name}.png", inside[4])
    assert extract(tmp_path / "in", "--slices", "--masks", tmp_path / "masks")[0].page.tolist() == [4]
    save_png(tmp_path / "masks" / f"{slices[5].name}.png", inside[5, :9])
    said = extract(tmp_path / "in", "--slices", "--masks", tmp_path / "masks", status=2)[1]
    assert "is not one picture of 14×16" in said


@pytest.mark.parametrize(
    ("header", "cells", "box"),
    [
        ("mask", "key.png", np.s_[1:7, 3:10]),
        ("row,col,height,width", "2,3,4,5", np.s_[2:6, 3:8]),
        ("page,row,col,height,width", "0,2,3,4,5", np.s_[2:6, 3:8]),
    ],
)
@pytest.mark.parametrize("options", [(), ("--slices",)])
def test_a_flat_mask_or_a_box_is_of_the_slice_that_is_named(
    tmp_path, random, inside, header, cells, box, options
):
    slices = save_series(tmp_path / "in", volume := tissue(random))
    save_png(tmp_path / "key.png", inside[4])
    labels = label_table(tmp_path, f"file,{header}", [f"{slices[7].name},{cells}"])
    table, _ = extract(tmp_path / "in", "--labels", labels, *options)
    assert table.file.astype(str).tolist() == [slices[7].name]
    assert_allclose(table.intensity_mean, [volume[7][box].mean()])


def test_slices_may_have_labels_of_their_own(tmp_path, random):
    slices = save_series(tmp_path / "in", volume := tissue(random), prefix="IM")
    labels = ("--labels", label_table(tmp_path, "file,class", [f"{slices[k].name},{k}" for k in (3, 9)]))
    table = extract(tmp_path / "in", *labels, "--slices")[0].sort_values("class")
    assert_allclose(table.intensity_mean, volume[[3, 9]].mean(axis=(1, 2)))
    with pytest.raises(ValueError, match="Any slice stands for its series"):
        library.evaluate(library.Images(tmp_path / "in", labels=labels[1]))
    label_table(tmp_path, "file,class", [f"{slices[3].name},a"])
    assert len(extract(tmp_path / "in", *labels, "--slices")[0]) == 12


@pytest.mark.parametrize(
    ("description", "options", "by_number"),
    [
        ("ImageJ=1.54f", (), True),
        ("ImageJ=1.54f", ("--mask-orientation", "upright"), False),
        ("ImageJ=1.11a", (), False),
        ("", (), False),
        ("", ("--mask-orientation", "stored"), True),
    ],
)
def test_imagej_stacks_slices_by_their_numbers(tmp_path, random, inside, description, options, by_number):
    numbers, volume = random.permutation(12).tolist(), tissue(random)
    save_series(tmp_path / "in", volume, each=lambda k: {"InstanceNumber": numbers[k]})
    pages, text = (
        inside[np.argsort(numbers)] if by_number else inside,
        f"{description}\nimages=12\nslices=12\n",
    )
    tifffile.imwrite(tmp_path / "m.tif", pages, description=text, metadata=None)
    table, _ = extract(tmp_path / "in", "--masks", tmp_path / "m.tif", *options)
    assert_allclose(table.intensity_mean, [volume[inside > 0].mean()])


def test_imagejs_calibration_gives_the_values_back(tmp_path, random):
    volume = tissue(random) - 500
    described = {"axes": "TYX", "cf": 0, "c0": -32768.0, "c1": 1.0, "spacing": 2.5, "unit": "mm"}
    stored = (volume.astype(int) + 32768).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata=described, resolution=(2, 2))
    assert_array_equal((found := library.read_volume(tmp_path / "a.tif")).data, volume)
    assert found.spacing == (2.5, 0.5, 0.5)


@pytest.mark.parametrize(("second", "warned"), [(6, True), (0, False)])
def test_a_series_in_two_folders_is_named(tmp_path, random, second, warned):
    for folder, start in [("a", 0), ("b", second)]:

        def place(k, start=start):
            return {"ImagePositionPatient": [0, 0, start + k]}

        save_series(tmp_path / "in" / folder, tissue(random)[:6], each=place, SeriesInstanceUID="1.2")
    assert ("lie in several folders" in extract(tmp_path / "in")[1]) == warned


@pytest.mark.parametrize("masked", [False, True])
def test_named_slices_are_pages_of_their_series_for_images_and_tables_alike(tmp_path, random, masked):
    lines, expected, whole = [], [], np.ones((12, 14, 16), np.uint8)
    for p in range(4):
        slices = save_series(tmp_path / "in" / f"p{p}", volume := tissue(random), prefix="IM")
        save_nifti(tmp_path / "masks" / f"p{p}.nii", whole)
        shutil.copy(slices[3], slices[3].with_name("A copy"))
        lines += [f"p{p}/{slices[k].name},{k}" for k in (5, 9)]
        expected += volume[[5, 9]].mean(axis=(1, 2)).tolist()
    options = ("--slices", *(("--masks", tmp_path / "masks") if masked else ()))
    table, _ = extract(
        tmp_path / "in", "--labels", labels := label_table(tmp_path, "file,class", lines), *options
    )
    assert table.page.tolist() == table["class"].tolist() == [5, 9] * 4
    assert_allclose(table.intensity_mean, expected)
    gputex("extract", tmp_path / "in", *options, *MEANS, "-o", stored := tmp_path / "all.parquet")
    gputex("evaluate", stored, "--labels", labels, "--cv", 2, "--predictions", tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv").page.tolist() == [5, 9] * 4

    label_table(tmp_path, "file,page", [lines[1].replace(",9", ",0")])
    assert extract(tmp_path / "in", "--labels", labels, *options)[0].page.tolist() == [9]
    label_table(tmp_path, "file,class", [*lines[:2], "p1,5"])
    assert (
        "row 4: it names a whole volume"
        in extract(tmp_path / "in", "--labels", labels, *options, status=2)[1]
    )


def test_slices_that_stand_alone_stay_with_their_series_and_volumes_may_be_asked_for(
    tmp_path, random, inside
):
    for p in range(4):
        save_png(tmp_path / f"key{p}.png", inside[4])
    lines = [
        f"p{p}/{path.name},key{p}.png,{p % 2}"
        for p in range(4)
        for path in save_series(tmp_path / "in" / f"p{p}", tissue(random))[2:5]
    ]
    found = discover(library.Images(tmp_path / "in", labels=label_table(tmp_path, "file,mask,class", lines)))
    assert len(found.cases) == 12 and len(set(found.patient_groups(found.cases))) == 4
    assert len(extract(tmp_path / "in", "--labels", tmp_path / "labels.csv", "--volume")[0]) == 4


def test_numbered_slices_take_no_masks_of_other_cases(tmp_path, random):
    for case, depth in [(5, 4), (6, 4), (7, 9)]:
        save_series(tmp_path / "in" / str(case), tissue(random)[:depth])
        save_png(tmp_path / "masks" / f"{case}.png", np.full((14, 16), case, np.uint8))
    assert extract(tmp_path / "in", "--masks", tmp_path / "masks")[0].object.tolist() == [5, 6, 7]


def test_no_mask_of_a_slice_is_lost_without_a_word(tmp_path, random, inside):
    slices = save_series(tmp_path / "in", volume := tissue(random), prefix="1.2.")
    masks = ("--masks", tmp_path / "masks")
    save_png(mask := tmp_path / "masks" / f"{slices[4].name}.png", inside[0])
    assert extract(tmp_path / "in", *masks, "--slices")[0].note.notna().tolist() == [True]
    save_png(mask, inside[4])
    shutil.copy(slices[4], slices[4].with_name("0 copy"))
    save_png(tmp_path / "masks" / "1.2.12.png", inside[4])
    table, said = extract(tmp_path / "in", *masks)
    assert_allclose(table.intensity_mean, [volume[4][inside[4] > 0].mean()])
    assert "masks that no image took: ../masks/1.2.12.png" in said
    labels = label_table(tmp_path, "file,row,col,height,width", [f"{slices[4].name},0,0,14,16"])
    assert_allclose(
        extract(tmp_path / "in", *masks, "--labels", labels)[0].intensity_mean, table.intensity_mean
    )
