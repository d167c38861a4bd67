import json
import shutil

import numpy as np
import pytest
from sklearn import metrics

from gputex.estimators import pipelines
from gputex.jobs.evaluate import evaluate
from gputex.pipeline.inputs.images import Images
from gputex.pipeline.plan.recipe import Recipe
from tests.textures import BLURS, class_folders, gputex, save, texture


@pytest.fixture
def photos(tmp_path, random):
    return class_folders(tmp_path / "photos", random)


def test_text_report(photos, random):
    save(photos / "coarse/mislabelled.png", texture(random, BLURS["fine"]))
    report = gputex("evaluate", photos, "--features", "ranklet", "--windows", "4,6").stdout
    assert "5-fold cross-validation that keeps the samples of each image together" in report
    assert "Accuracy:" in report
    assert ["coarse", "4/5", "80.00", "%"] in [line.split()[:4] for line in report.splitlines()]
    assert ["coarse", "fine", "1"] in [line.split() for line in report.splitlines()]


def test_tiles_of_one_image_share_a_fold(photos):
    result = evaluate(photos, Recipe(tile=32))
    assert len(result.truth) == 48
    assert all(
        len(set(result.folds[result.tested.rows.files == file])) == 1
        for file in set(result.tested.rows.files)
    )


def test_groups_share_a_fold_and_loo_leaves_out_a_group(photos, tmp_path):
    rows = [f"{name}/{i}.png,{name},day {i % 2}" for name in BLURS for i in range(4)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,kind,day", *rows]))
    for cv, opening in [(5, "2-fold"), ("loo", "Leave-one-group-out")]:
        result = evaluate(Images(photos, labels=tmp_path / "labels.csv", label="kind", group="day"), cv=cv)
        assert result.protocol.startswith(opening)
        days = [int(file[-5]) % 2 for file in result.tested.rows.files]
        assert len(set(zip(days, result.folds, strict=True))) == 2


def test_labels_that_differ_only_in_case_are_pointed_out(photos, tmp_path):
    (tmp_path / "l.csv").write_text(
        "file,kind\nfine/0.png,steel\nfine/1.png,steel\ncoarse/0.png,Steel\ncoarse/1.png,Steel"
    )
    assert (
        "'steel' (row 2) and 'Steel' (row 4) count as two"
        in gputex("evaluate", photos, "--labels", tmp_path / "l.csv").stderr
    )


def test_single_images_are_split_into_regions(tmp_path, random):
    for name, blur in BLURS.items():
        save(tmp_path / f"{name}.png", texture(random, blur, (160, 128)))
    result = evaluate(tmp_path, Recipe(tile=32))
    assert "contiguous regions" in result.protocol
    assert set(result.truth) == set(BLURS)
    assert all(len(set(band)) == 1 for band in result.folds.reshape(15, 4))


def test_leave_one_out_says_that_it_is_optimistic(photos):
    summary = json.loads(gputex("evaluate", photos, "--cv", "loo", "--invariance", "--json").stdout)
    assert "optimistic" in summary["protocol"]
    assert (summary["correct"], summary["total"], summary["accuracy"]) == (12, 12, 1)
    assert summary["invariance"] == dict.fromkeys(
        ["contrast", "gamma", "equalise", "rot90", "rot180", "rot270"], 12
    )


def test_a_separate_test_set(photos, tmp_path, random):
    test = class_folders(tmp_path / "test", random, count=1)
    save(test / "other/0.png", texture(random, 1))
    summary = json.loads(gputex("evaluate", photos, "--test", test, "--json").stdout)
    assert (summary["correct"], summary["total"]) == (3, 4)
    assert "such as other, are not in training" in summary["protocol"]


def test_a_range_that_does_not_fit_is_pointed_out(photos):
    for given, doubted in [("0,1", True), ("0,65535", True), ("20,230", False)]:
        assert (
            "badly" in gputex("evaluate", photos, "--features", "glcm", "--value-range", given).stderr
        ) == doubted


def test_failed_files_are_listed_and_the_rest_is_used(photos):
    (photos / "fine/empty.png").touch()
    save(photos / "fine/tiny.png", np.zeros((8, 8), np.uint8))
    save(photos / "stray.png", np.zeros((64, 64), np.uint8))
    result = gputex("evaluate", photos, "--json", status=1)
    assert json.loads(result.stdout)["total"] == 12
    for cause in [
        "fine/empty.png: the file is empty",
        "fine/tiny.png: an image of 8×8",
        "stray.png: it lies in none",
    ]:
        assert cause in result.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--windows", "5", "--features", "ranklet"], "must be even"),
        (["--windows", "4;6", "--features", "ranklet"], "--windows takes whole numbers"),
        (["--tile", "6"], "too small"),
        (["--tile", "100"], "too small for a tile of 100"),
        (["--cv", "1"], "--cv"),
        (["--cv", "often"], "--cv"),
        (["--gamma", "big"], "--gamma takes"),
        (["--label", "kind"], "give the table with --labels"),
        (["--labels", "absent.csv"], "absent.csv: No such file"),
        (["--features", "wavelet"], "features must be among"),
        (["--backend", "cuda"], "CuPy is not installed"),
    ],
)
def test_mistakes_end_with_a_message(photos, args, cause):
    assert cause in gputex("evaluate", photos, *args, status=2).stderr


def test_one_class_or_none(photos, tmp_path):
    assert "have no classes" in gputex("evaluate", photos / "fine", status=2).stderr
    shutil.copytree(photos / "fine", tmp_path / "one/fine")
    assert "only one class" in gputex("evaluate", tmp_path / "one", status=2).stderr


def test_names_cannot_act_on_the_terminal(photos):
    (photos / "fine").rename(photos / "\x1b[2J[bold]fine")
    report = gputex("evaluate", photos).stdout
    assert "\x1b" not in report
    assert r"\x1b[2J[bold]fine" in report


@pytest.mark.parametrize(("table", "total", "at_least"), [("test2.csv", 650, 646), ("test4.csv", 750, 750)])
def test_the_papers_table(shared, table, total, at_least):
    album = shared / "data" / "brodatz"
    args = [
        "--label",
        "texture",
        "--tile",
        128,
        "--features",
        "ranklet",
        "--cv",
        "loo",
        "--scaling",
        "minmax",
    ]
    args += ["--gamma", 1, "--invariance", "--json"]
    summary = json.loads(gputex("evaluate", album, "--labels", album / table, *args).stdout)
    assert summary["total"] == total
    assert summary["correct"] >= at_least
    for name, right in summary["invariance"].items():
        assert right == summary["correct"] if name.startswith("rot") else right >= at_least - 1


def test_tuning_is_nested(photos, monkeypatch):
    seen, real = [], pipelines.tune
    monkeypatch.setattr(pipelines, "tune", lambda svm, X, *rest: seen.append(len(X)) or real(svm, X, *rest))
    result = evaluate(photos, Recipe("glcm"), cv=2, tune=True, model={"gamma": 3}, degraded_copies=False)
    assert seen == [6, 6]
    assert (
        result.correct
        > evaluate(photos, Recipe("glcm"), cv=2, model={"gamma": 3}, degraded_copies=False).correct
    )


def test_leave_one_out_does_without_whitening(photos):
    assert [evaluate(photos, cv=cv).estimator.whiten > 0 for cv in (3, "loo")] == [True, False]
    for option in (["--whiten", 0.1], ["--tune"]):
        assert (
            "would learn from the sample"
            in gputex("evaluate", photos, "--cv", "loo", *option, status=2).stderr
        )


def test_the_scores_of_classes_are_scikit_learns(photos, random):
    for k in range(3):
        save(photos / f"coarse/mislabelled{k}.png", texture(random, BLURS["fine"]))
    result = evaluate(photos)
    assert result.summary()["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(result.truth, result.predicted)
    )
    report = gputex("evaluate", photos).stdout
    assert "commonest class: 46.67 %" in report
    precision = metrics.precision_score(result.truth, result.predicted, labels=["coarse"], average="macro")
    assert next(line for line in report.splitlines() if line.startswith("coarse")).endswith(
        f" {100 * precision:.2f} %"
    )
