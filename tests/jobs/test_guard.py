"""How sure a model is, and what it withholds."""

import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gputex as api
from gputex.core.batch import ImageBatch
from gputex.estimators.guard import reach_of
from gputex.features.common.sliding.array import tiled
from gputex.features.coverage import coverage_of, coverage_of_tiles
from gputex.features.requests import as_feature_set
from tests.textures import BLURS, class_folders, gputex, rows, save, texture

STRIPES = np.tile(np.arange(64) // 4 % 2 * 200, (64, 1)).astype(np.uint8)


@pytest.fixture
def photos(tmp_path, random):
    return class_folders(tmp_path / "photos", random, count=8)


@pytest.fixture
def surfaces(tmp_path, random):
    """12-bit images whose blur is the target."""
    blurs = np.linspace(0.6, 2.5, 30)
    for k, blur in enumerate(blurs):
        save(tmp_path / f"surfaces/{k}.png", texture(random, blur).astype(np.uint16) * 16)
    (tmp_path / "l.csv").write_text(
        "file,blur\n" + "".join(f"{k}.png,{blur}\n" for k, blur in enumerate(blurs))
    )
    return [tmp_path / "surfaces", "--labels", tmp_path / "l.csv", "--target", "blur"]


def predicted(tmp_path, images, *options):
    for name, image in images.items():
        save(tmp_path / f"new/{name}.png", image)
    said = gputex("predict", tmp_path / "model", tmp_path / "new", "-o", tmp_path / "p.csv", *options).stderr
    return {row["file"][:-4]: row for row in rows(tmp_path / "p.csv")}, said


@pytest.mark.parametrize("features", ["ordinal", "ranklet", "glcm"])
def test_each_cause_is_named_whatever_one_blank_image_does(photos, tmp_path, random, features):
    save(photos / "fine/dark.png", 0 * STRIPES)
    said = gputex("train", photos, "--features", features, "-o", tmp_path / "model").stderr
    assert "1 of the training samples are blank; remove them if that is a mistake: fine/dark.png" in said
    images = {
        "good": texture(random, 1.2),
        "small": texture(random, 1.2, (32, 32)),
        "blank": 0 * STRIPES + 9,
        "odd": STRIPES,
    }
    found, said = predicted(tmp_path, images)
    assert {name: (row["prediction"], row["note"][:17]) for name, row in found.items()} == {
        "good": ("medium", ""),
        "small": ("", "too small: far fe"),
        "blank": ("", "unfamiliar: blank"),
        "odd": ("", "unfamiliar: unlik"),
    }
    assert said.count("Left out 1 of 4 samples") == 3
    assert all(row["prediction"] for row in predicted(tmp_path, images, "--no-guard")[0].values())
    assert (api.load_model(tmp_path / "model").predict(list(images.values())) != "").tolist() == [
        True,
        False,
        False,
        False,
    ]


def test_a_class_of_blank_images_is_familiar(photos, tmp_path):
    for k in range(3):
        save(photos / f"empty/{k}.png", 0 * STRIPES + k)
    assert "are blank" not in gputex("train", photos, "-o", tmp_path / "model").stderr
    assert api.load_model(tmp_path / "model").predict([0 * STRIPES]).tolist() == ["empty"]


@pytest.mark.parametrize(
    "regressor", [[], ["--components", 2, "--amt-scales", "1-4"]], ids=["kernel", "npls"]
)
def test_numbers_are_withheld_too(surfaces, tmp_path, random, regressor):
    gputex("train", *surfaces, *regressor, "-o", tmp_path / "model")
    image = texture(random, 1.5).astype(np.uint16)
    found, _ = predicted(
        tmp_path, {"good": 16 * image, "bright": 257 * image, "dim": image, "crop": 16 * image[:30, :30]}
    )
    assert [name for name, row in found.items() if row["prediction"]] == ["good"]
    assert found["bright"]["note"].startswith("out of range")
    assert "too small" in found["crop"]["note"]
    assert_allclose(float(found["good"]["prediction"]), 1.5, rtol=0.2)
    if not regressor:
        assert float(found["good"]["low"]) < float(found["good"]["prediction"]) < float(found["good"]["high"])
    assert predicted(tmp_path, {}, "--value-range", "0,65535")[0]["bright"]["prediction"]


def test_probabilities_and_the_least_confidence(photos, tmp_path, random):
    gputex("train", photos, "-o", tmp_path / "model")
    images = {f"{blur:.2f}": texture(random, blur) for blur in np.linspace(1.2, 2.5, 12)}
    found, said = predicted(tmp_path, images, "--probabilities", "--min-confidence", 0.9, "--no-guard")
    for row in found.values():
        odds = {name: float(row[f"p_{name}"]) for name in BLURS}
        assert_allclose([sum(odds.values()), max(odds.values())], [1, float(row["confidence"])])
        sure = float(row["confidence"]) >= 0.9
        assert (row["prediction"], row["note"][:6]) == (
            (max(odds, key=odds.get), "") if sure else ("", "unsure")
        )
    assert "their confidence is below --min-confidence" in said
    assert found["1.20"]["prediction"] == "medium"


def test_a_map_has_its_confidence_beside_it_and_no_answer_at_a_masks_edge(photos, tmp_path, random):
    model, image = api.train(photos, tmp_path / "model").model, texture(random, 1.2, (96, 128))
    inside = np.abs(np.arange(128) - 32) < 64 * (np.arange(96)[:, None] < 64) + 14
    save(tmp_path / "masks/a.png", inside.astype(np.uint8))
    args = ["map", save(tmp_path / "a.png", image), "--model", tmp_path / "model", "-o", tmp_path / "m.tif"]
    assert (
        "give --tile 64, train on tiles of this size, or give --no-guard"
        in gputex(*args, "--tile", 32, status=2).stderr
    )
    gputex(*args, "--tile", 32, "--stride", 32, "--no-guard")
    assert (
        "far fewer valid pixels"
        in gputex(*args, "--tile", 64, "--stride", 8, "--masks", tmp_path / "masks").stderr
    )
    classes, confidence = (tifffile.imread(tmp_path / name) for name in ("m.tif", "m.confidence.tif"))
    masked = np.ma.MaskedArray(image, ~inside)
    alone = model.predict_columns(
        [masked[y : y + 64, x : x + 64] for y in range(0, 33, 8) for x in range(0, 65, 8)]
    )
    expected = np.where(inside[32:65:8, 32:97:8], alone["confidence"].reshape(5, 9), np.nan)
    assert_allclose(confidence, expected, rtol=1e-6)
    assert_array_equal(classes == 255, np.isnan(expected))


def test_the_coverage_of_a_map_is_that_of_its_tiles(random):
    image = ImageBatch.of_planes(
        np.where(random.random((30, 41)) < 0.1, np.nan, random.random((30, 41))),
        random.random((30, 41)) < 0.8,
    )
    features = as_feature_set("glcm").with_range((0.2, 0.7))
    found = coverage_of_tiles(image, features, 9, 4)
    assert_array_equal(found, coverage_of(tiled(image, 9, 4), features))
    first = image.planes[:9, :9][image.mask[:9, :9]]
    assert found[0].item()[:2] == (np.isfinite(first).sum(), ((first < 0.2) | (first > 0.7)).sum())


def test_evaluate_says_what_it_would_withhold(photos, tmp_path):
    save(photos / "coarse/odd.png", STRIPES)
    summary = json.loads(gputex("evaluate", photos, "--json", "--predictions", tmp_path / "p.csv").stdout)
    found = rows(tmp_path / "p.csv")
    assert list(found[0]) == [
        "file",
        "page",
        "object",
        "row",
        "col",
        "truth",
        "prediction",
        "confidence",
        "truth_probability",
        "condition",
        "note",
    ]
    assert (summary["withheld"], [row["file"] for row in found if row["note"]]) == (1, ["coarse/odd.png"])
    assert summary["correct"] == sum(row["truth"] == row["prediction"] for row in found)


def test_the_scores_of_numbers(surfaces, tmp_path):
    summary = json.loads(gputex("evaluate", *surfaces, "--json", "--predictions", tmp_path / "p.csv").stdout)
    truth, found, low, high = np.array(
        [
            [float(row[name]) for name in ("truth", "prediction", "low", "high")]
            for row in rows(tmp_path / "p.csv")
        ]
    ).T
    assert_allclose(
        [summary["mae"], summary["mape"]], [np.abs(found - truth).mean(), np.abs(found / truth - 1).mean()]
    )
    assert summary["mape"] < 0.1
    assert ((low < truth) & (truth < high)).mean() > 0.7


@pytest.mark.parametrize(
    ("options", "kind", "octaves"),
    [
        ([], "kernel", [2, 2, 2]),
        (["--tile", 16], "kernel", [1, 1]),
        (["--octaves", 1], "kernel", [1, 1, 1]),
        (["--features", "glcm"], "kernel", [1]),
        (["--features", "amt", "--regressor", "kernel"], "kernel", [1]),
        (["--amt-scales", "1-4", "--octaves", 2], "npls", [2]),
        (["--regressor", "npls", "--scaling", "standard"], "npls", [1]),
        (["--components", "auto"], "npls", [1]),
    ],
    ids=str,
)
def test_the_choice_of_regressor_and_octaves(surfaces, tmp_path, options, kind, octaves):
    gputex("train", *surfaces, *options, "-o", tmp_path / "model")
    model = api.load_model(tmp_path / "model")
    assert (model.kind, [family.octaves for family in model.features.families]) == (kind, octaves)


def test_small_objects_cost_octaves_and_not_samples(surfaces, tmp_path):
    for k in range(30):
        save(tmp_path / f"masks/{k}.png", np.pad(np.ones((28 + k,) * 2, np.uint8), (0, 36 - k)))
    assert (
        "from 30 samples"
        in gputex("train", *surfaces, "--masks", tmp_path / "masks", "-o", tmp_path / "model").stderr
    )
    assert [family.octaves for family in api.load_model(tmp_path / "model").features.families] == [2, 2, 1]


def test_a_model_says_when_it_cannot_learn_its_limits(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random, count=1)
    assert "No sample could be held out" in gputex("train", photos, "-o", tmp_path / "model").stderr
    assert "held out" not in gputex("train", photos, "--tile", 32, "-o", tmp_path / "model").stderr


def test_no_confidence_stays_beside_a_map_that_has_none(photos, tmp_path):
    model = api.train(photos, tmp_path / "model", api.Recipe(tile=64)).model
    for options, expected in [({"model": model}, True), ({"recipe": api.Recipe("glcm", 64)}, False)]:
        api.map_image(photos / "fine/0.png", tmp_path / "m.tif", **options)
        assert (tmp_path / "m.confidence.tif").exists() == expected


@pytest.mark.parametrize(("outlier", "classes", "expected"), [(1, 2, 1.6), (10, 2, 8), (1, 1, 1.6 * 1.4)])
def test_the_reach_is_the_documented_multiple_of_the_held_out_distances(outlier, classes, expected):
    distances = np.r_[np.ones(990), np.full(10, outlier)]
    assert reach_of(distances, np.arange(1000) % classes) == pytest.approx(expected * 1.016)


def test_a_model_reads_paths_as_the_command_does(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random, 3)
    model = api.train(photos, tmp_path / "m", api.Recipe("glcm"), degraded_copies=False).model
    paths = sorted(photos.rglob("*.png"), reverse=True)
    paths.append(save(tmp_path / "0.png", np.dstack([api.read_image(paths[0]) + k for k in range(3)])))
    expected = [path.parent.name for path in (*paths[:-1], paths[0])]
    for given in (paths, np.array(list(map(str, paths))), iter(paths)):
        assert model.predict(given).tolist() == expected
    assert model.predict(paths[0]).tolist() == expected[:1]
    (tmp_path / "bad.png").write_text("no picture")
    with pytest.raises(ValueError, match=r"bad\.png"):
        model.predict([paths[0], tmp_path / "bad.png"])
