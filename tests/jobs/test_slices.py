"""Masks and labels that go by the single slices of a DICOM series."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gputex as library
from tests.jobs.test_cohorts import extract, label_table
from tests.medical import save_nifti, save_series, tissue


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
