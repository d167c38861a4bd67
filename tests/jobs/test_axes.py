"""One scan gives one answer, along whichever axes it is stored."""

import json
from itertools import permutations, product

import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gputex as library
from gputex.core.spacing import Turn, axes_of
from tests.medical import ras, save_nifti, tissue
from tests.textures import gputex

CHANGES = [
    np.transpose([order, signs]) for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


def reoriented(source, target, change):
    target.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.load(source).as_reoriented(change), target)
    return target


def streaks(random, length):
    """Along a diagonal, so that every flip changes them."""
    line = np.eye(length)[:, :, None] * np.eye(length)[0]
    return ndimage.convolve(tissue(random, 0.5), line / length)


def test_turns_agree_with_nibabel(tmp_path, random):
    first = library.read_volume(path := save_nifti(tmp_path / "a.nii", tissue(random)))
    for change in CHANGES:
        other = library.read_volume(reoriented(path, tmp_path / "b.nii", change))
        assert axes_of(other.affine) == "".join(nibabel.aff2axcodes(other.affine))
        turn = Turn.between(axes_of(other.affine), axes_of(first.affine))
        assert_array_equal(turn(other.data), first.data)
        assert_array_equal(turn.back()(first.data[..., None], 0)[..., 0], other.data)


@pytest.mark.parametrize("options", [(), ("--spacing", "native"), ("--masks", "masks")])
def test_rows_have_the_directions_of_most_volumes(tmp_path, random, options, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = save_nifti(tmp_path / "in" / "a.nii", volume := streaks(random, 3))
    inside = np.zeros(volume.shape, np.uint8)
    inside[1:11, 2:12, 5:] = 1
    for name, change in [("a", 0), ("b", 0), ("c", 2), ("d", 29)]:
        save_nifti(tmp_path / "masks" / f"{name}.nii", inside)
        if name != "a":
            reoriented(first, tmp_path / "in" / f"{name}.nii", CHANGES[change])
    gputex("extract", "in", "--features", "glcm", "--value-range", "0,1000", "-o", "t.csv", *options)
    mask = inside if "masks" in options else None
    expected = library.glcm_features(volume, mask=mask, value_range=(0, 1000), ndim=3).ravel()
    assert_allclose(pd.read_csv("t.csv").filter(like="glcm"), [expected] * 4, rtol=1e-12)
    assert json.loads((tmp_path / "t.csv.gputex.json").read_text())["axes"] == "SPL"


def test_a_model_turns_new_volumes_and_the_cubes_of_their_maps(tmp_path, random):
    for k in range(8):
        volume = streaks(random, 4)
        save_nifti(tmp_path / "in" / "ab"[k % 2] / f"{k}.nii", volume[:, :: 1 - 2 * (k % 2)], ras())
    gputex("train", tmp_path / "in", "--features", "glcm", "-o", model := tmp_path / "m.gputex")
    first = save_nifti(tmp_path / "new" / "a.nii", streaks(random, 4))
    for k in (2, 29):
        reoriented(first, tmp_path / "new" / f"b{k}.nii", CHANGES[k])
    gputex("predict", model, tmp_path / "new", "-o", tmp_path / "p.csv")
    table = pd.read_csv(tmp_path / "p.csv")
    assert table.prediction.tolist() == ["a"] * 3
    assert_allclose(table.confidence, table.confidence[0], rtol=1e-12)
    maps = []
    for path in sorted((tmp_path / "new").iterdir()):
        library.map_image(path, tmp_path / "map.nii", library.Recipe(tile=10), model=model, guard=False)
        maps.append(nibabel.as_closest_canonical(nibabel.load(tmp_path / "map.confidence.nii")).get_fdata())
    assert np.ptp(maps[0]) > 0.001
    assert_allclose(maps[1:], [maps[0]] * 2, rtol=1e-6)

    for name, change in [("same", 0), ("other", 2)]:
        for path in (tmp_path / "in").glob("*/[01].nii"):
            (tmp_path / name).mkdir(exist_ok=True)
            fresh = save_nifti(tmp_path / "fresh.nii", streaks(random, 4))
            reoriented(fresh, tmp_path / name / path.parent.name / path.name, CHANGES[change])
        recipe = library.Recipe("glcm", value_range=(0, 1000))
        library.extract(tmp_path / name, tmp_path / f"{name}.parquet", recipe)
    assert len(library.evaluate(tmp_path / "in", recipe, test=tmp_path / "same.parquet").truth) == 2
    with pytest.raises(ValueError, match="stored along other axes"):
        library.evaluate(tmp_path / "in", recipe, test=tmp_path / "other.parquet")


@pytest.mark.parametrize(
    "options", [("--windows", 4, "--no-average"), ("--amt-mode", 1, "--amt-scales", "1,2")]
)
def test_all_features_that_depend_on_the_axes_are_turned(tmp_path, random, options):
    first = save_nifti(tmp_path / "in" / "a.nii", streaks(random, 3))
    reoriented(first, tmp_path / "in" / "b.nii", CHANGES[29])
    gputex("extract", tmp_path / "in", *options, "-o", tmp_path / "t.csv")
    assert_array_equal(*pd.read_csv(tmp_path / "t.csv").iloc[:, 6:].to_numpy())


def test_shared_voxels_are_found_in_a_turned_volume(tmp_path, random):
    for k in range(5):
        save_nifti(tmp_path / "in" / f"{k}.nii", streaks(random, 3))
    reoriented(save_nifti(tmp_path / "0.nii", streaks(random, 3)), tmp_path / "in" / "0.nii", CHANGES[29])
    for name, box in [("long", np.s_[:4, :5]), ("within", np.s_[:4, :5, 11:]), ("apart", np.s_[6:, 6:])]:
        inside = np.zeros((12, 14, 16), np.uint8)
        inside[box] = 1
        save_nifti(tmp_path / f"{name}.nii", inside)
    (tmp_path / "a.csv").write_text(
        "file,mask,class\n" + "\n".join(f"{k}.nii,long.nii,{k % 2}" for k in range(5))
    )
    (tmp_path / "b.csv").write_text("file,mask,class\n0.nii,within.nii,0\n0.nii,apart.nii,1")
    trained, tested = (library.Images(tmp_path / "in", labels=tmp_path / name) for name in ("a.csv", "b.csv"))
    assert library.evaluate(trained, library.Recipe("glcm"), test=tested).truth.tolist() == ["1"]
