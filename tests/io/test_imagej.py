import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import gputex as api
from gputex.features import map_grid
from gputex.io.images.source import Georeference
from gputex.io.maps.layout import Layout
from gputex.io.maps.tiff import writer_for
from gputex.pipeline.maps import writing
from tests.io.test_rasters import PLACED, write
from tests.textures import class_folders, gputex, save, texture

JAR = Path("/usr/share/java/ij.jar")


def in_imagej(paths, *options):
    if not (JAR.exists() and shutil.which("javac")):
        pytest.skip("needs a JDK and Debian's libij-java")
    program = Path(__file__).with_name("OpenInImageJ.java")
    command = ["java", "-Djava.awt.headless=true", *options, "-cp", JAR, program, *paths]
    return [line.split() for line in subprocess.check_output(command, text=True).splitlines()]


@pytest.fixture
def maps(tmp_path, random, monkeypatch, calls_of):
    """Make a map of classes, the same for a georeferenced image, and a stack of features, each of several blocks."""
    monkeypatch.setattr(map_grid, "_BLOCK_PIXELS", 32)
    blocks = calls_of(writing, "_computed")
    pixels = np.hstack([texture(random, 2.5, (70, 50)), texture(random, 0.5, (70, 50))])
    plain = save(tmp_path / "a.png", pixels)
    placed = write(tmp_path / "b.tif", pixels[None], **PLACED)
    gputex("train", class_folders(tmp_path / "photos", random), "--tile", 32, "-o", tmp_path / "model")
    paths = [tmp_path / f"{name}.tif" for name in ("plain", "placed", "stack")]
    for image, path in zip((plain, placed), paths, strict=False):
        gputex("map", image, "--model", tmp_path / "model", "--stride", 2, "-o", path)
    assert len(blocks) > 2
    options = ["--features", "intensity", "--tile", 32, "--stride", 2, "--layout", "imagej"]
    gputex("map", plain, *options, "-o", paths[2])
    return paths, api.feature_map(pixels, "intensity", tile=32, stride=2).astype(np.float32)


def test_every_layout_holds_the_same_values(maps):
    (plain, placed, stack), expected = maps
    assert_array_equal(tifffile.imread(plain), tifffile.imread(placed))
    assert_array_equal(tifffile.imread(stack), expected.transpose(2, 0, 1))


def test_imagej_opens_them(maps):
    paths, expected = maps
    plain, placed, stack = in_imagej(paths)
    assert plain == placed == ["35", "20", "only", "1.0"]
    assert stack[2::2] == api.IntensityFeatures().feature_names()
    assert_array_equal(np.float32(stack[3::2]), expected[-1, -1])


def test_imagej_opens_one_band_of_values_in_any_number_of_strips(tmp_path, random):
    paths = []
    expected = []
    for rows, placed in product((9, 20, 40), (False, True)):
        layout = Layout((rows, 10), ["Ra"], [], 16)
        values = random.random((rows, 10, 1))
        where = Georeference(PLACED["transform"], None, [], None, False) if placed else None
        writer = writer_for(layout, {"tile": 3, "stride": 1}, "tiled", where, None)
        paths.append(tmp_path / f"{rows}-{placed}.tif")
        writer.write(paths[-1], (writer.encoder()(values[block]) for block in layout.blocks()))
        expected.append(values[-1, -1, 0])
    assert_array_equal(np.float32([line[-1] for line in in_imagej(paths)]), np.float32(expected))


def test_imagej_shows_a_segmentations_colours_and_calibration(tmp_path):
    layout = Layout((9, 10), ["class"], ["#ff0000", "#0000ff"], 16, (1, 2))
    writer = writer_for(layout, {"full_size": True}, "tiled", None, (0.0005, 0.00025))
    writer.write(tmp_path / "a.tif", iter([writer.encoder()(np.ones((9, 10, 1), int))]))
    assert in_imagej([tmp_path / "a.tif"], "-Dlook=true") == [["0.5", "0.25", "micron", "ff0000ff"]]
