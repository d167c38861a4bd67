"""A job that would leave a GPU waiting for its host runs on the CPU."""

import json

import pyarrow.parquet
import pytest

from tests.textures import class_folders, gputex


@pytest.mark.parametrize(
    ("options", "backend"),
    [
        (["--features", "intensity"], "cpu"),
        (["--features", "intensity", "--backend", "cuda"], "cuda"),
        (["--features", "ordinal"], "cuda"),
    ],
)
def test_auto_weighs_the_launches_against_the_work(cupy, tmp_path, random, options, backend):
    photos = class_folders(tmp_path / "photos", random, count=2, suffix=".tiff")
    said = gputex("extract", photos, *options, "--jobs", 1, "-o", tmp_path / "t.parquet").stderr
    assert (
        json.loads(pyarrow.parquet.read_metadata(tmp_path / "t.parquet").metadata[b"gputex"])["backend"]
        == backend
    )
    assert said.count("Using the CPU") == (backend == "cpu")
