"""IBSI features through the command: all the standard's reference values, and what a table records."""

import json

import numpy as np
import pandas as pd
import pytest

import gputex as library
from tests.features.ibsi.reference import AGGREGATIONS, by_tag, misses, reference_rows
from tests.medical import ras, save_nifti, tissue
from tests.textures import gputex, save, texture

WHOLE, BY_SLICE = list(AGGREGATIONS)[:2], list(AGGREGATIONS)[2:]
CONFIGURATIONS = {
    "digital phantom": (408, list(AGGREGATIONS), "--ibsi-levels none"),
    "configuration A": (272, BY_SLICE, "--ibsi-keep-range -500,400 --ibsi-bin-width 25"),
    "configuration B": (272, BY_SLICE, "--ibsi-keep-range -500,400 --spacing 2"),
    "configuration C": (136, WHOLE, "--ibsi-keep-range -1000,400 --ibsi-bin-width 25 --spacing 2"),
    "configuration D": (136, WHOLE, "--ibsi-outliers 3 --spacing 2"),
    "configuration E": (
        136,
        WHOLE,
        "--ibsi-keep-range -1000,400 --ibsi-outliers 3 --spacing 2 --interpolation cubic",
    ),
}


@pytest.mark.parametrize("dataset", CONFIGURATIONS)
def test_every_reference_value_is_met(shared, tmp_path, dataset):
    (count, aggregations, options), found = CONFIGURATIONS[dataset], {}
    folder = (
        shared
        / "data"
        / "medical"
        / "ibsi"
        / ("digital_phantom" if "phantom" in dataset else "ct_phantom")
        / "nifti"
    )
    for aggregation in aggregations:
        chosen = ("--ibsi-aggregation", aggregation, *options.split(), "--backend", "cpu")
        gputex("extract", folder / "image", "--masks", folder / "mask", "-o", tmp_path / "t.csv", *chosen)
        (row,) = pd.read_csv(tmp_path / "t.csv").filter(like="ibsi_").to_dict("records")
        found[aggregation] = {name.removeprefix("ibsi_"): value for name, value in row.items()}
    rows, values = reference_rows(shared, dataset), by_tag(found)
    assert len(rows) == count and not misses(rows, found)
    # The table has MIRP's unrounded values too.
    np.testing.assert_allclose(
        [values[row["tag"]] for row in rows], [float(row["mirp"]) for row in rows], rtol=1e-7
    )


def test_a_table_records_what_authors_must_report(tmp_path, random):
    path = save_nifti(tmp_path / "a.nii", volume := tissue(random), ras((5, 1, 1)))
    options = ("--ibsi-bin-width", 25, "--ibsi-keep-range", "0,inf", "--ibsi-aggregation", "2.5d-merged")
    gputex("extract", path, "-o", tmp_path / "t.csv", *options)
    stored = json.loads((tmp_path / "t.csv.gputex.json").read_text(), parse_constant=pytest.fail)
    assert stored["spacing"] == "native" and stored["reported"][0]["aggregation"] == "ZW7Z and 62GR"
    assert stored["features"][0].items() >= {"levels": None, "bin_width": 25, "keep_range": [0, None]}.items()
    expected = library.ibsi_features(
        volume, bin_width=25, keep_range=(0, None), aggregation="2.5d-merged", ndim=3
    )
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "t.csv").filter(like="ibsi_"), [expected])
    said = gputex(
        "extract", path, "-o", tmp_path / "t.csv", *options, "--features", "ibsi,glcm", status=2
    ).stderr
    assert "run a job for each" in said


def test_a_flat_tile_gets_a_note_and_no_prediction(tmp_path, random):
    for name, blur in [("fine", 0.5), ("coarse", 2)]:
        save(tmp_path / "in" / f"{name}.png", texture(random, blur, (96, 96)))
    options = ("--features", "ibsi", "--ibsi-keep-range", "1,inf", "--tile", 32)
    gputex("train", tmp_path / "in", "-o", tmp_path / "m.gputex", *options)
    path = save(
        tmp_path / "new.png", np.hstack([texture(random, 2, (32, 32)), np.full((32, 32), 9, np.uint8)])
    )
    gputex("extract", path, "-o", tmp_path / "t.csv", *options)
    gputex("predict", tmp_path / "m.gputex", path, "-o", tmp_path / "p.csv")
    for name in ("t.csv", "p.csv"):
        assert (
            pd.read_csv(tmp_path / name).note[1]
            == "the region is too small or too uniform, within the range that is kept, for ibsi_cm_corr"
        )
    assert pd.read_csv(tmp_path / "p.csv").prediction[0] == "coarse"


def test_a_file_with_too_many_levels_fails_alone(tmp_path, random):
    for name in "abc":
        volume = tissue(random)
        volume[3, 4, 5] = 30_000 if name == "b" else 0
        save_nifti(tmp_path / "in" / f"{name}.nii", volume)
        save(tmp_path / "flat" / f"{name}.png", volume[3].astype(np.uint16))
    for folder in ("in", "flat"):
        options = ("--ibsi-bin-width", 10, "--ibsi-keep-range", "0,inf", "-o", tmp_path / "t.csv")
        said = gputex("extract", tmp_path / folder, *options, status=1).stderr
        assert "failed: b." in said and "more than 2000 levels" in said
        assert pd.read_csv(tmp_path / "t.csv").file.str[0].tolist() == ["a", "c"]


def test_options_that_a_table_contradicts_are_refused_even_if_they_are_the_defaults(tmp_path, random):
    for k in range(6):
        save_nifti(tmp_path / "in" / "ab"[k % 2] / f"{k}.nii", tissue(random, 1 + k % 2))
    gputex("extract", tmp_path / "in", "--ibsi-levels", 16, "-o", table := tmp_path / "t.parquet")
    for options in [("--features", "ibsi"), ("--ibsi-levels", 16)]:
        gputex("evaluate", table, "--cv", 2, *options)
    assert "but with levels 16" in gputex("evaluate", table, "--ibsi-levels", 32, status=2).stderr
    both = ("--ibsi-levels", 32, "--ibsi-bin-width", 25, "--ibsi-keep-range", "0,900")
    assert "give either" in gputex("evaluate", tmp_path / "in", *both, status=2).stderr
