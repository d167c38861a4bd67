"""Flat images have a spacing too, a model knows its kind of file, and nothing vanishes."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose

import gputex as api
from tests.io.test_headers import CLASS, save_raster
from tests.medical import item, ras, save_dicom, save_nifti, tissue
from tests.textures import class_folders, gputex, save, texture

BLURS = {"fine": 1, "coarse": 2}


def mammogram(path, pixels, side, **attributes):
    described = {"SOPClassUID": CLASS + "1.2", "Modality": "MG", "ImagerPixelSpacing": [side, side]}
    return save_dicom(path, pixels.astype(np.uint16), **described | attributes)


def table(tmp_path, *args, status=0):
    gputex(*args, "-o", tmp_path / "t.csv", status=status)
    return pd.read_csv(tmp_path / "t.csv")


def ultrasound(path, pixels, side):
    units = {"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
    region = item(**units, PhysicalDeltaX=side / 10, PhysicalDeltaY=side / 10)
    save_dicom(path, pixels, SOPClassUID=CLASS + "6.1", SequenceOfUltrasoundRegions=[region])


def imagej(path, pixels, side):
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1 / side,) * 2, metadata={"unit": "mm"})


@pytest.mark.parametrize(("write", "suffix"), [(mammogram, "dcm"), (ultrasound, "dcm"), (imagej, "tif")])
def test_flat_images_are_brought_to_one_pixel_size(tmp_path, random, write, suffix):
    (tmp_path / "in").mkdir()
    for name, side in [("a", 0.05), ("b", 0.2), ("c", 0.2)]:
        write(tmp_path / "in" / f"{name}.{suffix}", texture(random, 1), side)
    job = ("extract", tmp_path / "in", "--features", "intensity", "--value-range", "0,255", "--tile", 16)
    assert table(tmp_path, *job).file.str[0].value_counts().to_dict() == {"a": 1, "b": 16, "c": 16}
    assert len(table(tmp_path, *job, "--spacing", "native")) == 48


def test_dots_per_inch_are_no_spacing(tmp_path, random):
    for dots in (72, 300):
        tifffile.imwrite(
            tmp_path / f"{dots}.tif", texture(random, 1), resolution=(dots, dots), resolutionunit="inch"
        )
    assert (
        table(tmp_path, "extract", tmp_path, "--features", "firstorder").firstorder_size.tolist()
        == [4096] * 2
    )


def test_masks_and_boxes_of_a_resampled_image_keep_their_area(tmp_path, random):
    mammogram(tmp_path / "in/a.dcm", texture(random, 1), 0.2)
    save(tmp_path / "masks/a.png", np.pad(np.ones((20, 30), np.uint8), [(10, 34), (10, 24)]))
    (tmp_path / "boxes.csv").write_text("file,row,col,height,width\na.dcm,10,10,20,30")
    for given in (["--masks", tmp_path / "masks"], ["--labels", tmp_path / "boxes.csv"]):
        found = table(
            tmp_path, "extract", tmp_path / "in", "--features", "firstorder", "--spacing", 0.1, *given
        )
        assert_allclose(found.firstorder_size, [20 * 30 * 0.04])


@pytest.mark.parametrize("from_table", [False, True])
def test_a_model_resamples_to_its_pixels_and_withholds_other_modalities(tmp_path, random, from_table):
    for name, blur in BLURS.items():
        for k in range(10):
            mammogram(tmp_path / "in" / name / f"{k}.dcm", texture(random, blur), 0.1)
    source = tmp_path / "in"
    if from_table:
        api.extract(source, source := tmp_path / "features.parquet", api.Recipe("ordinal"))
    api.train(source, model := tmp_path / "m.gputex")
    mammogram(tmp_path / "new/a.dcm", texture(random, 2, (128, 128)), 0.05)
    mammogram(tmp_path / "new/b.dcm", texture(random, 1), 0.1, Modality="MR")
    save(tmp_path / "new/c.png", texture(random, 1))
    found = table(tmp_path, "predict", model, tmp_path / "new")
    assert found.prediction.fillna("").tolist() == ["fine", "", ""] and "modality" in found.note[1]
    assert (
        table(tmp_path, "predict", model, tmp_path / "new", "--no-guard").prediction.tolist() == ["fine"] * 3
    )
    with pytest.raises(ValueError, match="it is MR, and the model learnt from MG"):
        api.map_image(tmp_path / "new/b.dcm", tmp_path / "m.tif", api.Recipe(tile=64), model=model)


def test_a_model_of_native_volumes_resamples_others(tmp_path, random):
    for name, blur in BLURS.items():
        for k in range(8):
            save_nifti(
                tmp_path / "in" / name / f"{k}.nii", tissue(random, blur, (16, 16, 16)), ras((2, 1, 1))
            )
    api.train(tmp_path / "in", model := tmp_path / "m.gputex", api.Recipe("ibsi", spacing="native"))
    save_nifti(tmp_path / "a.nii", tissue(random, 2, (32, 32, 32)), ras((1, 0.5, 0.5)))
    assert table(tmp_path, "predict", model, tmp_path / "a.nii", "--no-guard").prediction[0] == "fine"


def test_a_model_of_a_numbered_channel_finds_it_by_its_name(tmp_path, random):
    def write(path, blurs):
        path.parent.mkdir(parents=True, exist_ok=True)
        planes = np.array([texture(random, blur) for blur in blurs.values()])
        tifffile.imwrite(path, planes, ome=True, metadata={"axes": "CYX", "Channel": {"Name": list(blurs)}})

    for name, blur in BLURS.items():
        for k in range(10):
            write(tmp_path / "in" / name / f"{k}.tif", {"DAPI": blur, "GFP": 1})
    api.train(tmp_path / "in", model := tmp_path / "m.gputex", api.Recipe(channel=0))
    write(tmp_path / "new/a.tif", {"GFP": 1, "DAPI": 2})
    write(tmp_path / "new/b.tif", {"GFP": 1, "Cy5": 2})
    assert table(tmp_path, "predict", model, tmp_path / "new").prediction.fillna("").tolist() == [
        "coarse",
        "",
    ]
    assert (
        table(tmp_path, "predict", model, tmp_path / "new", "--channel", 1).prediction.tolist()
        == ["coarse"] * 2
    )


def test_a_map_keeps_its_images_grid_and_ground(tmp_path, random):
    transform = rasterio.Affine(10, 0, 1000, 0, -20, 9000)
    path = save_raster(tmp_path / "a.tif", texture(random, 1), transform=transform)
    assert api.map_image(path, tmp_path / "m.tif", api.Recipe("intensity", 8), stride=8).layout.shape == (
        8,
        8,
    )
    for options, shape in [({"stride": 8}, (16, 8)), ({"stride": 8, "full_size": True}, (64, 64))]:
        api.map_image(path, tmp_path / "m.tif", api.Recipe("intensity", 8, spacing=10_000), **options)
        with rasterio.open(path) as image, rasterio.open(tmp_path / "m.tif") as mapped:
            assert mapped.shape == shape
            assert_allclose(mapped.bounds, image.bounds)


def test_an_object_in_no_whole_tile_has_a_row(tmp_path, random):
    labels = np.zeros((70, 75), np.uint8)
    labels[:32, :32], labels[66:, :9], labels[3:9, 70:] = 1, 2, 3
    for name, mask in [("a", labels), ("b", 0 * labels)]:
        save(tmp_path / f"in/{name}.png", texture(random, 1, labels.shape))
        save(tmp_path / f"masks/{name}.png", mask)
    found = table(tmp_path, "extract", tmp_path / "in", "--masks", tmp_path / "masks", "--tile", 32)
    assert found.object.tolist() == [1, 2, 3, 0] and found.note.notna().tolist() == [False, True, True, True]


@pytest.mark.parametrize("name", ["0.png", "0.heic"])
def test_a_class_that_loses_all_its_samples_is_an_error(tmp_path, random, name):
    (class_folders(tmp_path, random) / "rare").mkdir()
    (tmp_path / "rare" / name).write_bytes(b"broken")
    assert "no sample is left of the class rare" in gputex("evaluate", tmp_path, status=2).stderr


def test_one_stray_cell_in_a_column_of_pages_is_an_error(tmp_path, random):
    save(tmp_path / "a.tiff", texture(random, 1, (5, 64, 64)))
    (tmp_path / "l.csv").write_text("file,page\na.tiff,0\na.tiff,n/a\na.tiff,2")
    said = gputex(
        "extract", tmp_path, "--labels", tmp_path / "l.csv", "-o", tmp_path / "t.csv", status=2
    ).stderr
    assert "row 3: page is n/a" in said


def test_one_file_restricts_a_label_table(tmp_path, random):
    for name in "ab":
        save(tmp_path / f"{name}.png", texture(random, 1))
    (tmp_path / "l.csv").write_text("file,class\na.png,x\nb.png,y")
    assert table(tmp_path, "extract", tmp_path / "b.png", "--labels", tmp_path / "l.csv").file.tolist() == [
        "b.png"
    ]


def test_a_model_of_flat_images_takes_scouts_beside_a_volume(tmp_path, random):
    model = api.train(
        class_folders(tmp_path / "photos", random, 3), tmp_path / "m", degraded_copies=False
    ).model
    save_nifti(tmp_path / "in/volume.nii", tissue(random), ras((1, 1, 1)))
    scout = texture(random, 1).astype(np.int16)
    save_dicom(tmp_path / "in/scout.dcm", scout, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    written = api.predict(model, tmp_path / "in", tmp_path / "t.csv", guard=False)
    assert (written.rows, [file for file, _ in written.failures]) == (1, ["volume.nii"])
