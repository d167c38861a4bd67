import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputex import InputError, read_mask
from gputex.painting.strokes import open_images
from tests.textures import gputex, save, texture


def test_without_napari_the_command_says_what_to_do(tmp_path, random, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert (
        'pip install ".[paint]"'
        in gputex("paint", save(tmp_path / "a.png", texture(random, 1)), status=2).stderr
    )


def test_strokes_from_elsewhere_are_taken_up_and_written_only_once_they_change(tmp_path, random):
    save(tmp_path / "in/sub/a.png", texture(random, 1))
    earlier = save(tmp_path / "s/sub/a.png", np.eye(64, dtype=np.uint8))
    written = earlier.stat().st_mtime_ns
    (image,), _ = open_images([tmp_path / "in"], tmp_path / "s")
    image.save()
    assert earlier.stat().st_mtime_ns == written
    image.strokes[0, 1] = 2
    image.save()
    assert_array_equal(read_mask(earlier), image.strokes)


def test_no_file_is_replaced_that_the_window_has_not_read(tmp_path, random):
    path = save(tmp_path / "a.png", pixels := texture(random, 1))
    (image,), _ = open_images([path], tmp_path)
    image.strokes = np.eye(64, dtype=np.uint8)
    (tmp_path / "a_scribbles.tif").write_text("another window's")
    with pytest.raises(InputError, match="was not there when this window opened"):
        image.save()
    assert_array_equal(read_mask(path, threshold=128), pixels >= 128)
    save(tmp_path / "s/a.png", np.eye(64, dtype=np.uint8)[..., None] * np.uint8([255, 0, 0]))
    with pytest.raises(InputError, match="paint into another folder"):
        open_images([path], tmp_path / "s")
