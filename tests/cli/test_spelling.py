"""One message, with Python's names in the library and with options on the command line."""

import pickle

import numpy as np
import pytest
import tifffile

import gputex as api
from gputex.cli.messages import with_options
from tests.textures import class_folders, gputex


@pytest.fixture
def photos(tmp_path, random):
    return class_folders(tmp_path / "photos", random)


def test_settings_are_named_as_the_caller_knows_them(photos):
    with pytest.raises(
        ValueError, match=r'^geometry="circle" follows a curve, so it needs mode=0$'
    ) as raised:
        api.amt(np.zeros((9, 9)), geometry="circle")
    said = "--amt-geometry circle follows a curve, so it needs --amt-mode 0"
    assert said in gputex("evaluate", photos, "--amt-geometry", "circle", status=2).stderr
    assert with_options(pickle.loads(pickle.dumps(raised.value))) == said


def test_the_causes_of_failures_are_spelt_for_the_caller(photos, tmp_path):
    tifffile.imwrite(photos / "fine/channel=0.tif", np.zeros((64, 64, 5), np.uint8), planarconfig="contig")
    (failure,) = api.extract(photos, tmp_path / "t.csv").failures
    assert failure.cause.endswith("pick one with channel=0 to 4")
    stderr = gputex("evaluate", photos, "--report", tmp_path / "r.html", status=1).stderr
    assert (
        "fine/channel=0.tif: its 5 bands are neither grey nor colour; give --channel all, "
        "or pick one with --channel 0 to 4" in stderr
    )
    assert "--channel 0 to 4" in (tmp_path / "r.html").read_text("utf-8")


def test_logged_notes_are_spelt_for_the_caller(photos, caplog):
    api.evaluate(photos, api.Recipe("glcm", value_range=(0, 1)))
    assert "fits value_range=(0, 1) badly" in caplog.text
    assert (
        "fits --value-range 0,1 badly"
        in gputex("evaluate", photos, "--glcm-levels", 8, "--value-range", "0,1").stderr
    )
