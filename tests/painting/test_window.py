"""These run in a real napari viewer, with `make test-paint`."""

import os
import threading
import time

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import gputex as api
from tests.textures import gputex, micrograph, save, strokes_on

napari = pytest.importorskip("napari", reason="make test-paint runs these")
if not os.environ.get("DISPLAY"):
    pytest.skip("needs a display", allow_module_level=True)

from qtpy.QtCore import Qt  # noqa: E402
from qtpy.QtTest import QTest  # noqa: E402
from qtpy.QtWidgets import QApplication  # noqa: E402

from gputex.painting import window  # noqa: E402
from gputex.painting.strokes import open_images  # noqa: E402


def wait_until(is_done):
    deadline = time.monotonic() + 300
    while not is_done():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.01)


def press(widget, key):
    QTest.keyClick(napari.current_viewer().window._qt_viewer, key)
    wait_until(lambda: not widget.is_busy)


def paint(widget, strokes):
    """With napari's own brush."""
    layer = widget.viewer.layers["strokes"]
    for label in np.unique(strokes)[1:]:
        layer.data_setitem(np.nonzero(strokes == label), int(label))


@pytest.fixture
def truths(tmp_path, random):
    pairs = [micrograph(random) for _ in range(2)]
    for k, (image, _) in enumerate(pairs):
        save(tmp_path / f"in/{k}.png", image)
    return [truth for _, truth in pairs]


@pytest.fixture
def opened(tmp_path, truths):
    yield lambda path=tmp_path / "in", folder=None: window.open_window(*open_images([path], folder), {})
    napari.Viewer.close_all()


def test_from_strokes_to_a_folder_of_labels(tmp_path, opened, truths):
    widget = opened()
    layers = widget.viewer.layers
    paint(widget, strokes_on(truths[0]))
    press(widget, Qt.Key.Key_U)
    assert (layers["labels"].data == truths[0]).mean() > 0.9
    assert 0.8 < layers["confidence"].data.mean() <= 1
    assert f"label 2: {100 * (layers['labels'].data == 2).mean():.1f} %" in widget.shares.text()
    assert layers.selection.active is layers["strokes"] and layers["strokes"].mode == "paint"
    shown = widget.viewer.screenshot(flash=False)[..., :3].astype(int)
    assert (np.ptp(shown, axis=-1) > 20).mean() > 0.2

    first = widget.learnt.model
    press(widget, Qt.Key.Key_N)
    assert widget.learnt.model is first and (layers["labels"].data == truths[1]).mean() > 0.9
    paint(widget, strokes_on(truths[1]))
    widget.save_model(tmp_path / "m.gputex")
    wait_until(lambda: not widget.is_busy and len(list(tmp_path.glob("in/strokes/*.tif"))) == 2)
    assert widget.learnt.model is not first
    for way in (("--model", tmp_path / "m.gputex"), ("--scribbles", tmp_path / "in/strokes")):
        gputex("segment", tmp_path / "in", *way, "-o", tmp_path / "out")
        assert_array_equal(tifffile.imread(tmp_path / "out/1.tif"), layers["labels"].data)


def test_it_opens_with_the_whole_image_in_view_and_labels_from_saved_strokes(tmp_path, opened, truths):
    save(tmp_path / "in/strokes/1.png", strokes_on(truths[1]))
    widget = opened()
    wait_until(lambda: not widget.is_busy)
    assert (widget.viewer.layers["labels"].data == truths[0]).mean() > 0.9
    canvas = widget.viewer.window._qt_viewer.canvas.size
    assert widget.viewer.scene.camera.zoom * len(truths[0]) <= min(canvas)


def test_the_window_answers_while_it_learns_and_then_takes_the_latest_strokes(opened, truths, monkeypatch):
    may_go_on = threading.Event()
    real = window.segmented
    monkeypatch.setattr(window, "segmented", lambda *args: may_go_on.wait(60) and real(*args))
    widget = opened()
    strokes = strokes_on(truths[0])
    paint(widget, strokes * (strokes < 3))
    widget.update_labels()
    paint(widget, strokes)
    QTest.keyClick(widget.viewer.window._qt_viewer, Qt.Key.Key_U)
    assert widget.is_busy and widget.message.text() == "Learning…"
    may_go_on.set()
    wait_until(lambda: not widget.is_busy)
    assert set(np.unique(widget.viewer.layers["labels"].data)) == {1, 2, 3}


def test_errors_are_shown_in_words_and_cost_no_stroke(tmp_path, opened, truths):
    widget = opened()
    press(widget, Qt.Key.Key_U)
    assert "paint a stroke on each class" in widget.message.text()
    widget.viewer.layers["strokes"].data = np.zeros(truths[0].shape, np.int32)
    paint(widget, strokes := np.uint8(strokes_on(truths[0]) == 1))
    press(widget, Qt.Key.Key_U)
    assert "only one class" in widget.message.text()
    (tmp_path / "in/1.png").write_text("damaged")
    press(widget, Qt.Key.Key_N)
    assert "1.png" in widget.message.text() and widget.message.text().startswith("Error")
    press(widget, Qt.Key.Key_N)
    widget.viewer.layers.remove("strokes")
    wait_until((tmp_path / "in/strokes/0_scribbles.tif").exists)
    assert_array_equal(opened().viewer.layers["strokes"].data, strokes)


def test_strokes_that_cannot_be_saved_are_rescued(tmp_path, opened, truths, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    widget = opened(folder=tmp_path / "blocked/strokes")
    (tmp_path / "blocked").write_text("")
    paint(widget, strokes_on(truths[0]))
    wait_until(lambda: widget.message.text().startswith("Error"))
    window.rescue(widget.images)
    (rescued,) = tmp_path.glob("gputex-strokes-*/0_scribbles.tif")
    assert_array_equal(api.read_mask(rescued), strokes_on(truths[0]))
    assert str(rescued) in capsys.readouterr().err


def test_a_stack_in_colour(tmp_path, opened, random):
    image, truth = micrograph(random)
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([np.dstack([image, image, image // 2])] * 2), photometric="rgb"
    )
    widget = opened(tmp_path / "a.tif")
    paint(widget, np.stack([0 * truth, strokes_on(truth)]))
    press(widget, Qt.Key.Key_U)
    assert (widget.viewer.layers["labels"].data == truth).mean() > 0.9


@pytest.mark.parametrize("from_file", [True, False])
def test_naparis_own_menu_finds_it(tmp_path, opened, truths, monkeypatch, from_file):
    monkeypatch.chdir(tmp_path / "in")
    viewer = napari.Viewer()
    viewer.open("0.png") if from_file else viewer.add_image(api.read_image("0.png"), name="0")
    _, widget = viewer.window.add_plugin_dock_widget("gputex", "Paint and segment")
    widget.take_layers()
    paint(widget, strokes_on(truths[0]))
    press(widget, Qt.Key.Key_U)
    assert (viewer.layers["labels"].data == truths[0]).mean() > 0.9
    wait_until((tmp_path / "in/strokes/0_scribbles.tif").exists)


def test_the_command_saves_the_strokes_when_the_window_closes(tmp_path, opened, truths, monkeypatch):
    def paint_and_close():
        napari.current_viewer().layers["strokes"].paint((3, 4), 2)

    monkeypatch.setattr(napari, "run", paint_and_close)
    result = gputex("paint", tmp_path / "in/0.png", tmp_path / "in/1.png", "--scribbles", tmp_path / "s")
    assert api.read_mask(tmp_path / "s/0_scribbles.tif")[3, 4] == 2 and "--scribbles" in result.stderr


def test_without_a_display_the_command_says_what_to_do(tmp_path, truths, monkeypatch):
    monkeypatch.delenv("DISPLAY")
    assert "no window can be opened" in gputex("paint", tmp_path / "in", status=2).stderr
