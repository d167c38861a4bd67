"""Jobs as a notebook calls them: on lists of paths and DataFrames, and without an output file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gputex as api
from tests.textures import class_folders, save, texture


@pytest.fixture
def paths(tmp_path, random, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return sorted(class_folders(Path("photos"), random).glob("*/*.png"))


def test_a_table_in_memory_is_the_one_in_the_file(paths):
    api.train("photos", "m.gputex", api.Recipe("glcm", 32), degraded_copies=False)
    before = sorted(Path().rglob("*"))
    features, answers = api.extract("photos", recipe="glcm"), api.predict("m.gputex", "photos")
    assert sorted(Path().rglob("*")) == before
    written = api.extract("photos", "f.parquet", api.Recipe("glcm"))
    api.predict("m.gputex", "photos", "p.parquet")
    assert_frame_equal(features.to_pandas(), pd.read_parquet("f.parquet"))
    assert_frame_equal(answers.to_pandas(), pd.read_parquet("p.parquet"))
    assert repr(features) == f"<Written: {len(paths)} rows, 0 failures>"
    with pytest.raises(api.InputError, match="went into the output file"):
        written.to_pandas()


def test_rows_follow_the_list_and_failures_are_named(paths, caplog):
    expected = api.extract("photos", recipe="glcm").to_pandas()
    done = api.extract([*paths[::-2], "photos/gone.png"], recipe="glcm")
    assert_frame_equal(done.to_pandas(), expected[::-2].reset_index(drop=True))
    assert done.failures == [api.Failure("gone.png", "there is no such file")]
    assert "gone.png (there is no such file)" in caplog.text


def test_masks_in_a_list_are_no_images(paths, caplog):
    masks = [save(path.with_name(f"{path.stem}_mask.png"), np.tri(64, dtype=np.uint8)) for path in paths]
    assert api.extract(iter([*paths, *masks]), recipe="glcm").rows == len(paths)
    assert f"Passed over {len(masks)} files that are named as masks" in caplog.text
    of_list, of_folder = (api.extract(api.Images(given, "photos")) for given in ([*paths, *masks], "photos"))
    assert_frame_equal(of_list.to_pandas(), of_folder.to_pandas())


def test_a_part_of_a_collection_keeps_its_masks_labels_and_classes(paths, random):
    for number, name in enumerate(["0.png", "b/0.png"], 1):
        save(Path("all", name), texture(random, 1))
        save(Path("masks", name), np.full((64, 64), number, np.uint8) * np.tri(64, dtype=np.uint8))
    assert api.extract(api.Images(["all/b/0.png"], "masks")).to_pandas()["object"].tolist() == [2]
    segmented = api.segment_folder(["all/b/0.png"], "labels", labelled="masks")
    assert [outcome.file for outcome in segmented.images] == ["b/0.png"]
    frame = pd.DataFrame({"file": ["0.png", "b/0.png"], "kind": ["top", "below"]})
    assert api.extract(api.Images(["all/b/0.png"], labels=frame)).to_pandas()["kind"].tolist() == ["below"]
    tested = api.evaluate(paths[2:], "glcm", test=paths[:2], degraded_copies=False)
    assert tested.truth.tolist() == ["coarse"] * 2
    with pytest.raises(api.InputError, match="classes are not clear"):
        api.evaluate([*paths, "all/0.png"])


@pytest.mark.parametrize("as_file", [False, True])
def test_a_patient_is_the_same_as_a_float(paths, as_file):
    frame = pd.DataFrame({"file": paths, "class": [path.parent.name for path in paths], "patient": 3})
    tested = frame[::4].astype({"patient": float})
    tested.assign(file=tested["file"].map(Path.absolute)).to_csv("tested.csv", index=False)
    training = api.Images("photos", labels=frame.drop(tested.index), group="patient")
    with pytest.raises(api.NothingDone, match="groups of the training set"):
        api.evaluate(training, "glcm", test=api.Images("photos", labels="tested.csv" if as_file else tested))


def test_listed_files_find_their_masks(paths, caplog):
    for number, path in enumerate(paths):
        save("masks" / path.relative_to("photos"), np.tri(64, k=number, dtype=np.uint8))
    every, some = (
        api.extract(api.Images(given, "masks"), recipe="glcm").to_pandas().drop(columns="file")
        for given in ("photos", [paths[0], paths[-1]])
    )
    assert_frame_equal(some, every.iloc[[0, -1]].reset_index(drop=True))
    assert "masks that no image took" not in caplog.text


@pytest.mark.parametrize("form", ["list", "names", "paths", "index", "list and frame"])
def test_a_list_or_a_frame_trains_the_model_that_the_folder_does(paths, form):
    frame = pd.DataFrame({"file": paths, "class": [path.parent.name for path in paths]})[::-1]
    images = {
        "list": paths[::-1],
        "names": api.Images("photos", labels=frame.assign(file=[str(p)[7:] for p in frame["file"]])),
        "paths": api.Images("photos", labels=frame),
        "index": api.Images("photos", labels=frame.set_index("file").rename_axis(None)),
        "list and frame": api.Images(paths[::-1], labels=frame),
    }[form]
    api.train("photos", "folder.gputex", "glcm", degraded_copies=False)
    api.train(images, "other.gputex", "glcm", degraded_copies=False)
    assert Path("other.gputex").read_bytes() == Path("folder.gputex").read_bytes()


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_missing_cell_is_no_class(paths, missing):
    frame = pd.DataFrame({"file": paths, "class": [missing, *(path.parent.name for path in paths[1:])]})
    with pytest.raises(api.InputError, match="the DataFrame: row 2: class is empty"):
        api.evaluate(api.Images("photos", labels=frame))


def test_what_is_no_list_of_images_is_refused(paths):
    frame = pd.DataFrame({"file": paths[:2], "class": ["a", "b"]})
    for images, error, cause in [
        (lambda: [], ValueError, "is empty"),
        (lambda: [paths[0], paths[0].absolute()], ValueError, "2 times"),
        (lambda: ["photos/fine", "photos/coarse"], ValueError, "is a folder"),
        (lambda: np.zeros((2, 64, 64)), TypeError, "Arrays go to"),
        (lambda: frame, TypeError, "DataFrame of labels"),
        (lambda: api.Images(paths, labels=["a"] * len(paths)), TypeError, "or a pandas DataFrame"),
        (lambda: api.Images(paths[:3], labels=frame), ValueError, f"does not list .*{paths[2].name}"),
    ]:
        with pytest.raises(error, match=cause):
            api.extract(images())


def test_results_say_in_a_line_what_they_are(paths):
    sizes = pd.DataFrame({"file": paths, "size": range(len(paths))})
    numbers = api.Images(paths, labels=sizes, targets="size")
    for result, words in [
        (
            api.train(paths, "m.gputex", "glcm", degraded_copies=False),
            "<ImageClassifier for coarse, fine, medium>",
        ),
        (api.evaluate(paths, "glcm", degraded_copies=False), f"accuracy 100.00 %; {len(paths)} samples"),
        (api.evaluate(numbers, "glcm", degraded_copies=False), " for size; "),
        (api.explore(paths, "glcm"), f"{len(paths)} samples"),
        (api.map_image(paths[0], "map.tif", api.Recipe("glcm", 32)), "positions of glcm_"),
    ]:
        assert words in repr(result)
        assert len(repr(result)) < 120
