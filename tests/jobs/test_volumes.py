"""The commands on volumes."""

import json
import shutil
import zipfile

import nibabel
import nrrd
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gputex as library
from gputex.pipeline.running import units
from gputex.pipeline.tables import reading
from tests.medical import (
    SECRETS,
    ras,
    save_dicom,
    save_nifti,
    save_nrrd,
    save_series,
    save_structure_set,
    square,
    tissue,
)
from tests.textures import gputex, save, texture

SMALL = ("--windows", "2,4")
PLACE = ["file", "page", "object", "slice", "row", "col"]


def extract(source, *options, status=0):
    output = source.parent / "table.csv"
    said = gputex("extract", source, "-o", output, *options, status=status).stderr
    return pd.read_csv(output) if status < 2 else None, said


def values(table):
    return table.filter(regex="^(ranklet|glcm|intensity|ordinal|amt)").to_numpy()


@pytest.fixture
def labels():
    labels = np.zeros((12, 14, 16), np.uint8)
    labels[1:9, 2:12, 3:10], labels[3:11, 4:13, 10:16] = 1, 4
    return labels


@pytest.fixture
def cohort(tmp_path, random):
    """Two series of each of eight patients."""
    for k in range(16):
        name, blur = [("fine", 0.5), ("coarse", 1.5)][k // 8]
        save_series(
            tmp_path / "ct" / name / f"case{k}",
            tissue(random, blur),
            (1.5, 1, 1),
            PatientID=f"SECRET{k // 2}",
        )
    return tmp_path / "ct"


def test_every_format_gives_the_same_row(tmp_path, random):
    volume, spacing, folder = tissue(random), (2, 0.8, 0.8), tmp_path / "in"
    first = save_series(folder / "a", volume, spacing)[0]
    save_nifti(folder / "b.nii.gz", volume.astype(np.float32), ras(spacing))
    save_nrrd(folder / "c.nhdr", volume, ras(spacing))
    table, said = extract(folder, "--features", "ranklet,glcm")
    assert list(table.columns[:6]) == PLACE and table.file.tolist() == [
        f"a/{first.name}",
        "b.nii.gz",
        "c.nhdr",
    ]
    assert_array_equal(values(table), values(table)[[0, 0, 0]])
    stored = json.loads((tmp_path / "table.csv.gputex.json").read_text())
    assert stored["spacing"] == 1.08577 and "spacing of 1.08577 mm" in said
    resampled = library.read_volume(first).resampled(stored["spacing"]).data
    assert_array_equal(values(table)[0, :33], library.ranklet_features(resampled, ndim=3))


def test_the_ct_phantom_gives_one_row_from_dicom_and_from_nifti(shared, tmp_path):
    phantom, tables = shared / "data" / "medical" / "ibsi" / "ct_phantom", []
    for kind in ("dicom", "nifti"):
        shutil.copytree(phantom / kind, tmp_path / kind)
        tables += [
            extract(
                tmp_path / kind / "image",
                "--masks",
                tmp_path / kind / "mask",
                "--features",
                "ranklet,glcm,intensity",
            )[0]
        ]
    assert tables[0].structure.tolist() == ["GTV-1"] and np.isfinite(values(tables[0])).all()
    assert_array_equal(*map(values, tables))


@pytest.mark.parametrize(
    ("spacings", "resampled"), [([(1, 1, 1.05)] * 2, False), ([(1, 1, 1), (1.2, 1.2, 1.2)], True)]
)
def test_volumes_are_resampled_where_they_differ_by_a_tenth(tmp_path, random, spacings, resampled):
    volume = tissue(random)
    for k, spacing in enumerate(spacings):
        save_nifti(tmp_path / "in" / f"{k}.nii", volume, ras(spacing))
    native = library.ranklet_features(volume, (2, 4), ndim=3)
    assert (values(extract(tmp_path / "in", *SMALL)[0])[0] != native).any() == resampled
    assert_array_equal(values(extract(tmp_path / "in", *SMALL, "--spacing", "native")[0])[1], native)


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
def test_an_objects_box_is_resampled_on_the_whole_grid(tmp_path, random, labels, interpolation):
    path = save_nifti(tmp_path / "in" / "a_image.nii.gz", tissue(random), ras((2, 1, 1)))
    flipped = (
        nibabel.Nifti1Image(labels.T, ras((2, 1, 1)))
        .slicer[2:, 1:, :]
        .as_reoriented([[2, -1], [0, 1], [1, -1]])
    )
    nibabel.save(flipped, mask := tmp_path / "in" / "a_label.nii.gz")
    table, _ = extract(
        tmp_path / "in",
        "--masks",
        tmp_path / "in",
        *SMALL,
        "--spacing",
        0.9,
        "--interpolation",
        interpolation,
    )
    volume = library.read_volume(path).resampled(0.9, 1 if interpolation == "linear" else 3)
    for row, number in enumerate([1, 4]):
        inside = library.read_mask(mask, like=volume, structure=number) > 0
        assert table[PLACE[2:]].iloc[row].tolist() == [number, *np.argwhere(inside).min(axis=0)]
        assert_array_equal(
            values(table)[row], library.ranklet_features(volume.data, (2, 4), mask=inside, ndim=3)
        )
    assert "Passed over 1 files that are named as masks" in extract(tmp_path / "in", *SMALL)[1]


def test_tiles_are_cubes(tmp_path, random, labels):
    save_nifti(tmp_path / "in" / "a.nii", volume := tissue(random))
    save_nifti(tmp_path / "masks" / "a.nii", labels)
    table, _ = extract(tmp_path / "in", "--tile", 6, *SMALL)
    assert len(table) == 8 and table[PLACE[3:]].iloc[5].tolist() == [6, 0, 6]
    assert_array_equal(values(table)[5], library.ranklet_features(volume[6:, :6, 6:12], (2, 4), ndim=3))
    table, _ = extract(
        tmp_path / "in",
        "--tile",
        6,
        "--masks",
        tmp_path / "masks",
        "--features",
        "intensity",
        "--value-range",
        "0,1",
    )
    assert table.object.tolist() == [1] * 8 + [4] * 4
    assert table.intensity_mean[8] == pytest.approx(volume[3:6, 4:6, 10:12].mean())


def test_stacks_are_pages_or_volumes_as_asked(tmp_path, random, labels):
    volume = tissue(random)
    (tmp_path / "tiff").mkdir()
    tifffile.imwrite(tmp_path / "tiff" / "a.tif", volume)
    save_series(tmp_path / "dicom", volume, each=lambda k: {"ImagePositionPatient": [0, 0, k * k]})
    pages = extract(tmp_path / "tiff", *SMALL)[0]
    assert pages.page.tolist() == list(range(12)) and "slice" not in pages
    assert_array_equal(values(extract(tmp_path / "dicom", *SMALL, "--slices")[0]), values(pages))
    assert "gap" in extract(tmp_path / "dicom", *SMALL, status=2)[1]
    assert_array_equal(
        values(extract(tmp_path / "tiff", *SMALL, "--volume")[0])[0],
        library.ranklet_features(volume, (2, 4), ndim=3),
    )
    assert "does not say how large" in extract(tmp_path / "tiff", "--volume", "--spacing", 2, status=2)[1]
    assert "does not say how large its pixels are" in extract(tmp_path / "tiff", "--spacing", 2, status=2)[1]

    save_nifti(tmp_path / "in" / "a.nii", volume)
    save_nrrd(
        tmp_path / "masks" / "a.nrrd",
        labels[::-1],
        ras() @ np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -1, 11], [0, 0, 0, 1]]),
    )
    table, _ = extract(tmp_path / "in", *SMALL, "--slices", "--masks", tmp_path / "masks")
    assert table.page[table.object == 4].tolist() == list(range(3, 11)) and len(table) == 16


def test_time_points_are_pages_and_share_a_mask(tmp_path, random, labels):
    save_nifti(tmp_path / "in" / "a.nii.gz", volumes := np.stack([tissue(random) for _ in range(3)]))
    table, _ = extract(
        tmp_path / "in", *SMALL, "--masks", save_nifti(tmp_path / "m.nii", labels), "--structure", 4
    )
    assert table.page.tolist() == [0, 1, 2]
    assert_array_equal(
        values(table)[2], library.ranklet_features(volumes[2], (2, 4), mask=labels == 4, ndim=3)
    )


def test_scouts_are_passed_over_and_any_other_flat_image_beside_volumes_stops_the_job(tmp_path, random):
    save_series(tmp_path / "in" / "ct", tissue(random))
    save_dicom(tmp_path / "in" / "scout", tissue(random)[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_dicom(tmp_path / "in" / "report", SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11")
    table, said = extract(tmp_path / "in", *SMALL)
    assert len(table) == 1 and "beside the volumes: scout" in said and "1 DICOM files without pixels" in said
    save(tmp_path / "in" / "photo.png", texture(random, 1))
    said = extract(tmp_path / "in", *SMALL, status=2)[1]
    assert "1 flat images, such as photo.png, and 1 volumes" in said and "--include" in said
    assert extract(tmp_path / "in", *SMALL, "--include", "*.png")[0].file.tolist() == ["photo.png"]
    assert extract(tmp_path / "in", *SMALL, "--exclude", "*.png")[0].file.tolist() == ["ct/8"]


def test_structures_find_their_series_overlap_and_keep_their_names(tmp_path, random):
    volumes = [tissue(random) for _ in range(2)]
    for k, volume in enumerate(volumes):
        save_series(tmp_path / "in" / f"p{k}" / "ct", volume, SeriesInstanceUID=f"1.2.{k}")
        structures = {
            "=Body": [square(0.5, 12.5, z) for z in range(9)],
            "GTV": [square(2.5, 5.5, z + k) for z in (3, 4)],
        }
        save_structure_set(tmp_path / "in" / f"p{1 - k}" / "rs.dcm", f"1.2.{k}", structures)
    options = ("--masks", tmp_path / "in", "--features", "intensity", "--value-range", "0,1")
    table, _ = extract(tmp_path / "in", *options)
    assert table.structure.tolist() == ["'=Body", "GTV"] * 2
    assert_allclose(
        table.intensity_mean[2:], [volumes[1][:9, 1:13, 1:13].mean(), volumes[1][4:6, 3:6, 3:6].mean()]
    )
    assert extract(tmp_path / "in", *options, "--structure", "gtv")[0].object.tolist() == [2, 2]
    assert "overlap" in extract(tmp_path / "in", *options, "--slices", status=2)[1]


def test_a_batch_table_names_series_and_several_masks(tmp_path, random, labels):
    lines = ["ID,Image,Mask,grade"]
    for k in range(6):
        slices = save_series(tmp_path / "in" / f"p{k}", tissue(random))
        for number in (1, 4):
            save_nifti(tmp_path / "in" / f"m{k}{number}.nii.gz", (labels == number).astype(np.uint8))
            lines.append(
                f"{k},{f'p{k}' if number == 1 else f'p{k}/{slices[5].name}'},m{k}{number}.nii.gz,g{number}"
            )
    (batch := tmp_path / "batch.csv").write_text("\n".join(lines))
    table, _ = extract(tmp_path / "in", "--labels", batch, *SMALL)
    assert table.file[0] == table.file[1] == f"p0/{slices[0].name}"
    assert table[["Mask", "grade", "col"]][:2].to_numpy().tolist() == [
        ["m01.nii.gz", "g1", 3],
        ["m04.nii.gz", "g4", 10],
    ]
    gputex("extract", tmp_path / "in", "--labels", batch, *SMALL, "-o", tmp_path / "t.parquet")
    found = [
        library.evaluate(library.Images(source, labels=batch, label="grade"), library.Recipe(features), cv=2)
        for source, features in [
            (tmp_path / "in", library.RankletFeatures((2, 4))),
            (tmp_path / "t.parquet", None),
        ]
    ]
    assert found[0].truth.tolist() == found[1].truth.tolist() == ["g1", "g4"] * 6
    assert_array_equal(found[0].predicted, found[1].predicted)


def test_a_patient_stays_in_one_fold_and_no_header_is_copied(cohort, tmp_path):
    said = ""
    for command in [
        ("extract", cohort, "-o", tmp_path / "out" / "t.parquet"),
        ("extract", cohort, "-o", tmp_path / "out" / "t.csv"),
        ("train", cohort, "-o", tmp_path / "out" / "m.gputex"),
        (
            "evaluate",
            cohort,
            "--report",
            tmp_path / "out" / "r.html",
            "--predictions",
            tmp_path / "out" / "p.csv",
        ),
        ("explore", cohort, "-o", tmp_path / "out" / "e.html"),
        ("map", cohort / "fine" / "case0", "--tile", 8, "--stride", 4, "-o", tmp_path / "out" / "map.nii"),
    ]:
        said += gputex(*command, *SMALL).output
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir()) + said.encode()
    assert not any(secret.encode() in written for secret in ["SECRET", "Zzyzx", *SECRETS.values()])
    assert "samples of each patient together" in said
    for source in (cohort, tmp_path / "out" / "t.parquet"):
        result = library.evaluate(source, library.Recipe(library.RankletFeatures((2, 4))), cv=4)
        patients = [int(file.split("/")[1][4:]) // 2 for file in result.tested.rows.files]
        assert len(set(zip(patients, result.folds, strict=True))) == 8 and result.accuracy == 1


def test_a_blank_id_groups_nothing_and_a_shared_one_is_explained(tmp_path, random):
    for patient, status, words in [(" ", 0, "each image together"), ("ANON", 2, "placeholders")]:
        for k in range(6):
            save_dicom(
                tmp_path / f"in{status}" / "ab"[k % 2] / f"{k}.dcm",
                texture(random, 1 + k % 2),
                PatientID=patient,
            )
        assert words in gputex("evaluate", tmp_path / f"in{status}", *SMALL, status=status).output


def test_a_model_keeps_its_spacing_and_its_guard(cohort, tmp_path, random):
    gputex("train", cohort, "-o", model := tmp_path / "m.gputex", "--features", "ranklet,intensity", *SMALL)
    assert (
        library.load_model(model).spacing
        == json.loads(zipfile.ZipFile(model).read("model.json"))["spacing"]
        == 1.14471
    )
    volume = tissue(random, 1.5)
    save_nifti(tmp_path / "new" / "a.nii", volume.astype(np.float32), ras((1.5, 1, 1)))
    save_nifti(tmp_path / "new" / "blank.nii", volume * 0 + 500, ras((1.5, 1, 1)))
    save_nifti(tmp_path / "new" / "small.nii", volume, ras((0.7, 0.7, 0.7)))
    save(tmp_path / "new" / "flat.png", texture(random, 1))
    said = gputex("predict", model, tmp_path / "new", "-o", tmp_path / "p.parquet", status=1).stderr
    table = pyarrow.parquet.read_table(tmp_path / "p.parquet").to_pandas()
    assert table.prediction.tolist() == ["coarse", "", ""] and "flat.png: it holds flat pictures" in said
    assert "blank" in table.note[1] and "small" in table.note[2]
    resampled = library.read_volume(tmp_path / "new" / "a.nii").resampled(1.14471).data
    assert library.load_model(model).predict([resampled]).tolist() == ["coarse"]


def test_a_regression_chooses_features_for_volumes(tmp_path, random):
    for k in range(10):
        save_nifti(tmp_path / "in" / f"{k}.nii", tissue(random, 0.5 + k / 10))
    (tmp_path / "t.csv").write_text("file,blur\n" + "".join(f"{k}.nii,{0.5 + k / 10}\n" for k in range(10)))
    result = library.evaluate(library.Images(tmp_path / "in", labels=tmp_path / "t.csv", targets=["blur"]))
    assert np.corrcoef(result.truth.ravel(), result.predicted.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("name", ["m.nii.gz", "m.nrrd"])
def test_a_map_lies_where_its_tiles_do(tmp_path, name):
    """Each voxel holds its own distance to the right, so a tile's mean says where the tile is."""
    affine = np.array([[0, 0, 2, 10], [-1, 0, 0, 20], [0, 1.5, 0, 30], [0, 0, 0, 1.0]])
    path = save_nifti(tmp_path / "in" / "a.nii", 10.25 + 2.0 * np.indices((12, 14, 16))[0], affine)
    options = (
        "--features",
        "intensity",
        "--value-range",
        "0,1",
        "--tile",
        4,
        "--stride",
        3,
        "--spacing",
        2.5,
    )
    gputex("map", path, "-o", output := tmp_path / "in" / name, *options)
    if name.endswith("nrrd"):
        data, header = nrrd.read(str(output))
        to_right, described = (
            -np.append(header["space directions"][:3, 0], header["space origin"][0]),
            header["gputex"],
        )
    else:
        image = nibabel.load(output)
        data, to_right, described = image.get_fdata(), image.affine[0], image.header.extensions[0].content
    assert data.shape == (2, 2, 3, 7) and json.loads(described)["bands"][0] == "intensity_mean"
    assert_allclose(
        data[..., 0] - 0.25, np.tensordot(to_right[:3], np.indices((2, 2, 3)), 1) + to_right[3], atol=0.1
    )
    assert "Passed over 1 maps" in extract(tmp_path / "in", *SMALL)[1]


def test_a_models_map_has_the_volumes_own_voxels_at_full_size(cohort, tmp_path, random):
    gputex("train", cohort, "-o", model := tmp_path / "m.gputex", "--tile", 8, "--windows", 2)
    volume = np.concatenate([tissue(random, 0.5), tissue(random, 1.5)], axis=2)
    inside = np.indices(volume.shape)[1] > 2
    path = save_nifti(tmp_path / "a.nii", volume, ras((1.5, 1, 1)))
    mask = save_nifti(tmp_path / "mask.nii", inside.astype(np.uint8), ras((1.5, 1, 1)))
    gputex(
        "map",
        path,
        "--model",
        model,
        "--stride",
        2,
        "--full-size",
        "--masks",
        mask,
        "--no-guard",
        "-o",
        tmp_path / "m.nii.gz",
    )
    found = library.read_volume(tmp_path / "m.nii.gz")
    assert_allclose(found.affine, library.read_volume(path).affine)
    assert (
        (found.data[:, :2] == 255).all()
        and (found.data[:, 4:, :10] == 1).all()
        and (found.data[:, 4:, 22:] == 0).all()
    )
    assert (tmp_path / "m.overlay.png").exists() and (tmp_path / "m.confidence.nii.gz").exists()
    assert "does not suit" in gputex("map", path, "--model", model, "-o", tmp_path / "m.tif", status=2).stderr


def test_resuming_notices_a_changed_slice(tmp_path, random, monkeypatch):
    slices = [save_series(tmp_path / "in" / str(k), tissue(random)) for k in range(3)]
    monkeypatch.setattr(units, "_MOST_FILES", 1)
    real, seen = reading.UnitReader.__call__, []

    def stopping(reader, unit):
        seen.append(unit.cases[0].name[0])
        if seen == ["0", "1", "2"]:
            raise KeyboardInterrupt
        return real(reader, unit)

    monkeypatch.setattr(reading.UnitReader, "__call__", stopping)
    arguments = (tmp_path / "in", tmp_path / "t.csv", library.Recipe("intensity", value_range=(0, 1)))
    with pytest.raises(KeyboardInterrupt):
        library.extract(*arguments, resources=library.Resources(n_jobs=1))
    slices[1][7].write_bytes(slices[1][7].read_bytes()[:-2] + b"\0\0")
    assert library.extract(*arguments, resources=library.Resources(n_jobs=1)).rows == 3
    assert seen[3:] == ["1", "2"]


def test_dask_gives_the_same_table_and_map(cohort, tmp_path):
    from distributed import Client

    recipe = library.Recipe(library.RankletFeatures((2, 4)), 8)
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        for name, resources in [("a", library.Resources()), ("b", library.Resources(scheduler=client))]:
            library.extract(cohort, tmp_path / f"{name}.csv", recipe, resources=resources)
            library.map_image(
                cohort / "fine" / "case1", tmp_path / f"{name}.nrrd", recipe, stride=3, resources=resources
            )
    for suffix in (".csv", ".nrrd"):
        assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()
