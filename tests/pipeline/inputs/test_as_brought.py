"""Folders and label tables as other programs leave them."""

import json
import shlex

import numpy as np
import openpyxl
import pydicom
import pytest
import tifffile
from numpy.testing import assert_allclose

import gputex as api
from gputex.core.channels import checked_channel
from gputex.io.images.numbering import check_no_gap, numbered_runs
from gputex.io.labels.reading import read_labels
from tests.medical import item, save_nrrd, save_series, save_structure_set, square, tissue
from tests.textures import gputex, rows, save, texture

MEANS = api.Recipe("intensity", value_range=(0, 1))


def means_of(*args, **options):
    return api.extract(api.Images(*args, **options), recipe=MEANS).to_pandas().intensity_mean


def labels_from(folder, text, name="labels.csv", **options):
    (folder / name).write_text(text)
    return read_labels(folder / name, folder / "in", **options)


@pytest.fixture
def folder(tmp_path, random):
    for name in ("a/1.png", "b/1.png", "a/two words.png", "b/7.jpg.png", "0.png", "1.png"):
        save(tmp_path / "in" / name, texture(random, 1))
    return tmp_path


@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("a/1", "a/1.png"),
        ("two\xa0words", "a/two words.png"),
        ("/data/upload/3/two%20words.png", "a/two words.png"),
        ("C:\\lab\\scans\\b\\1.png", "b/1.png"),
        ("in/b/1.png", "b/1.png"),
        ("s3://bucket/x/7.jpg.png", "b/7.jpg.png"),
        ("c/two words.png", None),
    ],
)
def test_a_path_matches_the_one_file_that_ends_like_it(folder, cell, file):
    text = f"file,label\n0.png,x\n{cell},y"
    assert labels_from(folder, text, skip_missing=True).files == sorted(filter(None, ["0.png", file]))


def test_no_file_stands_in_for_a_missing_one(folder):
    (folder / "in/1.png").unlink()
    for lines in ("/x/1.png,y", "1,y", "c/0.png,y", "/p/two words.png,y\n/q/two words.png,y"):
        assert labels_from(folder, f"file,label\n0.png,x\n{lines}", skip_missing=True).files == ["0.png"]


def test_ids_need_no_suffix_and_no_telling_header(folder):
    found = labels_from(folder, "has_cactus,id\n0,two words\n0,7.jpg\n1,0")
    assert {file: entry.value for (file, _), entry in found.entries.items()} == {
        "a/two words.png": "0",
        "b/7.jpg.png": "0",
        "0.png": "1",
    }


def test_two_columns_that_could_both_be_ids_are_refused(folder):
    with pytest.raises(ValueError, match="no and specimen could each"):
        labels_from(folder, "no,specimen,label\n0,two words,a\n1,0,b")


def test_a_path_into_another_part_of_a_split_matches_nothing(folder, random):
    save(folder / "in/train/9.png", texture(random, 1))
    assert labels_from(folder, "file,label\n0.png,x\n/data/test/9.png,y", skip_missing=True).files == [
        "0.png"
    ]


def test_paths_may_start_at_the_tables_own_folder(folder):
    (folder / "in/1.png").unlink()
    assert labels_from(folder, "file_name,label\n1.png,x", "in/b/metadata.csv").files == ["b/1.png"]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("width,height,xmin,ymin,xmax,ymax", "64,64,4,10,30,50", "64,64,20,2,64,12"),
        ("x_min,y_min,x_max,y_max", "3.6,10.2,30.4,49.9", "20,2,64,12"),
        ("X,Y,W,H", "4,10,26,40", "20,2,44,10"),
        ("x,y,width,height", "4,10,26,40", "20,2,44,10"),
        ("X,Y,BX,BY,Width,Height", "17,30,4,10,26,40", "42,7,20,2,44,10"),
        ("bbox_x,bbox_y,bbox_width,bbox_height", "4,10,26,40", "20,2,44,10"),
        ("x_center,y_center,width,height", "17,30,26,40", "42,7,44,10"),
        ("x1,y1,x2,y2", "4,10,30,50", "20,2,64,12"),
        ("xtl,ytl,xbr,ybr", "4,10,30,50", "20,2,64,12"),
        ("Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2", "64,64,4,10,30,50", "64,64,20,2,64,12"),
        ("min_row,min_col,max_row,max_col", "10,4,50,30", "2,20,12,64"),
    ],
)
def test_boxes_as_annotation_tools_write_them(folder, header, first, second):
    assert {
        entry.value
        for entry in labels_from(
            folder, f"filename,{header},label\n0.png,{first},pit\n0.png,{second},scale"
        ).entries.values()
    } == {"pit", "scale"}
    image = api.read_image(folder / "in/0.png")
    assert_allclose(
        means_of(folder / "in", labels=folder / "labels.csv"),
        [image[10:50, 4:30].mean(), image[2:12, 20:].mean()],
    )


@pytest.mark.parametrize(
    ("box", "cause"), [("0.5,0.5,0.2,0.1", "shares of the image"), ("4,4,0,9", "row 2: w is 0")]
)
def test_boxes_that_are_no_pixels_are_refused(folder, box, cause):
    with pytest.raises(ValueError, match=cause):
        labels_from(folder, f"file,x,y,w,h,label\n0.png,{box},a")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("bbox", '"[4.0, 10.0, 26.0, 40.0]"'),
        ("Bounding Box", "4 10 30 50"),
        ("boxes", "\"[{'x': 4, 'y': 10, 'width': 26, 'height': 40}]\""),
        ("bbox-0,bbox-1,bbox-2,bbox-3", "10,4,50,30"),
        ("BoundingBox_1,BoundingBox_2,BoundingBox_3,BoundingBox_4", "4.5,10.5,26,40"),
        (
            ",".join(f"AreaShape_BoundingBox{end}imum_{axis}" for end in ("Max", "Min") for axis in "XY"),
            "30,50,4,10",
        ),
    ],
)
def test_boxes_whose_numbers_have_no_names_are_refused(folder, header, cells):
    with pytest.raises(ValueError, match="which of a box's numbers"):
        labels_from(folder, f"file,{header},label\n0.png,{cells},a")


def test_imagejs_boxes_in_a_unit_are_refused(folder):
    with pytest.raises(ValueError, match="in the image's unit"):
        labels_from(folder, "file,BX,BY,Width,Height,label\n0.png,1.29,3.225,8.385,12.9,a")


@pytest.mark.parametrize("cell", ["20240117", "2024-01-17", "B12.5"])
def test_a_storage_box_is_no_box(folder, cell):
    assert labels_from(folder, f"file,box,label\n0.png,{cell},a").files == ["0.png"]


@pytest.mark.parametrize(("lines", "count"), [("0.png,0,32\n1.png,32,32", 2), ("0.png,1,2\n1.png,3,2", 8)])
def test_row_and_col_pick_tiles_but_wells_do_not(folder, lines, count):
    (folder / "t.csv").write_text(f"file,row,col\n{lines}")
    assert (
        api.extract(
            api.Images(folder / "in", labels=folder / "t.csv"), recipe=api.Recipe("intensity", 32)
        ).rows
        == count
    )


def test_merged_cells_fill_their_range_and_a_no_break_space_is_a_space(folder):
    book = openpyxl.Workbook()
    for row in [
        ["Images"],
        ["File", "Class", "Specimen"],
        ["0.png", "a\xa0b", "A"],
        ["1.png", "a b"],
        ["a/1.png", "c", "B"],
    ]:
        book.active.append(row)
    for cells in ("A1:C1", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(folder / "t.xlsx")
    entries = read_labels(folder / "t.xlsx", folder / "in", label="Class", group="Specimen").entries.values()
    assert [(entry.value, entry.group) for entry in entries] == [("a b", "A"), ("a b", "A"), ("c", "B")]
    kept = api.extract(api.Images(folder / "in", labels=folder / "t.xlsx"), recipe="intensity").to_pandas()
    assert list(kept["Class"]) == ["a b", "a b", "c"]


def test_pyradiomics_label_picks_the_masks_value(tmp_path, random):
    volume = tissue(random)
    mask = np.ones(volume.shape, np.uint8)
    mask[6:] = 2
    save_nrrd(tmp_path / "a.nrrd", volume)
    save_nrrd(tmp_path / "m.nrrd", mask)
    (tmp_path / "t.csv").write_text("ID,Image,Mask,Label\na,a.nrrd,m.nrrd,2")
    assert_allclose(means_of(tmp_path, labels=tmp_path / "t.csv"), [volume[6:].mean()])
    assert "--label Label" in gputex("evaluate", tmp_path, "--labels", tmp_path / "t.csv", status=2).stderr


def test_a_numbered_second_mask_is_a_second_object(tmp_path, random):
    image = texture(random, 1)
    save(tmp_path / "case (1).png", image)
    for name, part in [("mask", np.s_[:20]), ("mask_1", np.s_[10:50])]:
        mask = np.zeros(image.shape, np.uint8)
        mask[part] = 255
        save(tmp_path / f"case (1)_{name}.png", mask)
    assert_allclose(means_of(tmp_path, tmp_path), [image[:20].mean(), image[10:50].mean()])


def test_thumbnails_and_exports_beside_their_images_are_passed_over(tmp_path, random):
    guid = "AAAAAAAA-0000-4000-8000-00000000000"
    images = ["a.png", "left_thumb.png", f"p_w1{guid}1.png"]
    for name in [*images, "a_Probabilities.tiff", "a_Simple Segmentation.png", f"p_w1_thumb{guid}2.png"]:
        save(tmp_path / name, texture(random, 1))
    assert list(api.extract(tmp_path).to_pandas().file) == images


@pytest.fixture
def slices(tmp_path, random):
    volume = texture(random, 1, (12, 16, 16))
    for k, plane in enumerate(volume, 1):
        save(tmp_path / f"in/scan/slice{k}.tiff", plane)
    return volume


def test_numbered_slices_are_one_volume_in_natural_order(tmp_path, slices):
    found = api.extract(api.Images(tmp_path / "in", volume=True), recipe="glcm").to_pandas()
    assert list(found.file) == ["scan/slice1.tiff"]
    assert_allclose(found.filter(like="glcm"), api.GLCMFeatures(ndim=3).transform([slices]))
    (tmp_path / "t.csv").write_text("file\nscan")
    assert_allclose(means_of(tmp_path / "in", labels=tmp_path / "t.csv", volume=True), [slices.mean()])
    for k in range(1, 13):
        save(tmp_path / f"masks/scan/slice{k}.png", np.full((16, 16), k > 9, np.uint8))
    assert_allclose(means_of(tmp_path / "in", tmp_path / "masks", volume=True), [slices[9:].mean()])
    api.map_image(
        api.Images(tmp_path / "in/scan", volume=True), tmp_path / "m.nrrd", api.Recipe("intensity", 8)
    )
    assert api.read_volume(tmp_path / "m.nrrd").data.shape[-3:] == (5, 9, 9)


def test_a_gap_among_the_slices_is_refused(tmp_path, slices):
    (tmp_path / "in/scan/slice7.tiff").unlink()
    result = gputex("extract", tmp_path / "in", "--volume", "-o", "-", status=2)
    assert "a gap between slice6.tiff and slice8.tiff" in result.stderr


def test_numbered_stacks_stay_volumes_of_their_own(tmp_path, random):
    for k in range(2):
        tifffile.imwrite(tmp_path / f"core{k}.tif", texture(random, 1, (12, 16, 16)))
    assert len(means_of(tmp_path, volume=True)) == 2


@pytest.mark.parametrize(
    "pattern",
    [
        "core{v}_{k}.tif",
        "s_z{k}_c{v}.tif",
        "i{k}_ch{v}.tif",
        "slice{k}_of{v}.tif",
        "v{v}_z{k}.5um.tif",
        "{k}_core{v}.tif",
    ],
)
def test_which_number_counts_the_slices(pattern):
    runs = [[pattern.format(k=k, v=v) for k in (9, 10, 11)] for v in (1, 2)]
    assert sorted(numbered_runs(sorted(name for run in runs for name in run))) == runs


@pytest.mark.parametrize(
    "run",
    [
        ["z0.5um.png", "z1.0um.png", "z1.5um.PNG"],
        ["z0.50.png", "z0.75.png", "z1.00.png", "z1.25.png", "z1.50.png"],
        ["s_-2.png", "s_-1.png", "s_0.png"],
        ["s-1.png", "s-2.png", "s-10.png"],
        ["z-1.png", "z-2.png", "z-10.png"],
        ["a_z-2.png", "a_z-1.png", "a_z0.png", "a_z1.png"],
        ["z-1.0.png", "z-0.5.png", "z+0.0.png", "z+0.5.png"],
        ["a_1_120501.png", "a_2_120733.png", "a_3_121002.png"],
    ],
)
def test_slices_with_other_kinds_of_numbers(run):
    assert numbered_runs(run[::-1]) == [run]


def test_another_specimens_names_do_not_make_a_dash_a_sign():
    runs = [[f"s1_z-{k}.png" for k in (1, 2, 3)], [f"s2_z{k}.png" for k in (1, 2, 3)]]
    for run in (found := numbered_runs(runs[0] + runs[1])):
        check_no_gap(run)
    assert found == runs


def test_a_gap_among_slices_on_both_sides_of_zero_is_refused():
    check_no_gap(["z-2.png", "z-1.png", "z0.png", "z1.png"])
    with pytest.raises(ValueError, match=r"gap between z-1\.png and z1\.png"):
        check_no_gap(["z-2.png", "z-1.png", "z1.png", "z2.png"])


@pytest.mark.parametrize("clocks", [["101500", "101530.5", "110000"], ["235900", "000100", "000300"]])
def test_time_points_go_by_their_acquisition_times(tmp_path, random, clocks):
    numbers = random.permutation(36).reshape(3, 12)
    volumes = [tissue(random) + 100 * k for k in range(3)]
    for t, volume in enumerate(volumes):
        save_series(
            tmp_path,
            volume,
            prefix=f"{t}_",
            SeriesInstanceUID="1.2.3",
            AcquisitionTime=clocks[t],
            each=lambda k, t=t: {"InstanceNumber": int(numbers[t, k])},
        )
    assert_allclose(means_of(tmp_path), [volume.mean() for volume in volumes])


@pytest.mark.parametrize(("world", "is_placed"), [("1.2.9", True), ("1.2.8", False)])
def test_contours_on_renumbered_slices_go_by_their_coordinates(tmp_path, random, world, is_placed):
    volume = tissue(random)
    save_series(tmp_path / "in", volume, SeriesInstanceUID="1.2.3", FrameOfReferenceUID="1.2.9")
    path = save_structure_set(
        tmp_path / "masks/rt.dcm", "1.2.3", {"GTV": [square(1.5, 9.5, z) for z in (3, 4)]}
    )
    dataset = pydicom.dcmread(path)
    dataset.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = world
    for contour in dataset.ROIContourSequence[0].ContourSequence:
        contour.ContourImageSequence = [item(ReferencedSOPInstanceUID="1.2.4")]
    dataset.save_as(path)
    if is_placed:
        assert_allclose(means_of(tmp_path / "in", tmp_path / "masks"), [volume[3:5, 2:10, 2:10].mean()])
    else:
        with pytest.raises(api.NothingDone, match="drawn on other images"):
            means_of(tmp_path / "in", tmp_path / "masks")


def test_first_order_features_follow_the_resegmentation_of_their_job(tmp_path, random):
    image = texture(random, 1)
    options = ("--features", "ibsi,firstorder", "--ibsi-keep-range", "60,200", "--ibsi-outliers", 2)
    gputex("extract", save(tmp_path / "a.png", image), *options, "-o", tmp_path / "t.csv")
    kept = image[(image >= 60) & (image <= 200)]
    kept = kept[abs(kept - kept.mean()) <= 2 * kept.std()]
    (row,) = rows(tmp_path / "t.csv")
    assert (float(row["firstorder_mean"]), float(row["firstorder_size"])) == pytest.approx(
        (kept.mean(), kept.size)
    )


def test_lists_of_channels():
    given = ["0-3", "0, 2,4", "2-2", "red,blue", "CD3, CD4", "6-0"]
    assert list(map(checked_channel, given)) == [
        (0, 1, 2, 3),
        (0, 2, 4),
        2,
        ("red", "blue"),
        "CD3, CD4",
        "6-0",
    ]


def test_the_renumbered_structure_set(shared):
    folder = shared / "data/medical/renumbered"
    found = api.extract(
        api.Images(folder / "image", folder / "mask"), recipe=api.Recipe("firstorder", spacing="native")
    )
    assert found.to_pandas().firstorder_size.tolist() == pytest.approx([54_277], abs=1)


def test_the_brought_folders_give_their_means(shared, tmp_path, monkeypatch):
    cases = {
        path.parent: json.loads(path.read_text()) for path in shared.glob("data/brought/*/expected.json")
    }
    checked = 0
    for folder, expected in cases.items():
        if expected["means"] and folder.name not in ("fill-without-tag", "ome-zarr", "raw-volume"):
            monkeypatch.chdir(folder)
            gputex(
                "extract",
                *shlex.split(expected["args"]),
                "--features",
                "intensity",
                "--value-range",
                "0,1",
                "-o",
                tmp_path / "t.csv",
            )
            assert_allclose(
                [float(row["intensity_mean"]) for row in rows(tmp_path / "t.csv")],
                expected["means"],
                atol=1e-4,
            )
            checked += 1
    assert checked >= 14
