"""Small files of the usual kinds take a shorter way, to the same pixels and through the same checks."""

import io
import os
from collections import Counter

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import gputex as api
from gputex.io.images import formats, tiff_plain
from gputex.io.images.source import upright
from gputex.pipeline.inputs import parts, scene
from gputex.pipeline.inputs.scene import WholeFiles
from gputex.pipeline.plan import first_pass
from gputex.pipeline.running import units
from tests.textures import class_folders, gputex, rows, save, texture


def colours(random, shape=(41, 50)):
    return np.dstack([texture(random, 1, shape) for _ in range(3)])


def turned(code):
    (exif := Image.Exif())[274] = code
    return {"exif": exif}


JPEGS = [
    {},
    {"progressive": True},
    {"subsampling": 0},
    {"keep_rgb": True},
    turned(6),
    turned(3),
    {"comment": b"a"},
]
TIFFS = [
    {},
    {"byteorder": ">"},
    {"rowsperstrip": 7},
    {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
    {"datetime": True, "compression": "zlib"},
    {"imagej": True},
]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_has_the_pixels_that_pillow_gives(tmp_path, random, mode, options):
    Image.fromarray(colours(random)).convert(mode).save(path := tmp_path / "a.jpg", **options)
    picture = formats.read_plain(str(path))
    found = upright(np.atleast_3d(picture.decode()).transpose(2, 0, 1), picture.kind.orientation)
    with Image.open(path) as image:
        assert_array_equal(found.transpose(1, 2, 0), np.atleast_3d(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("options", TIFFS)
def test_tiff_files_of_one_kind_are_parsed_once(tmp_path, random, calls_of, dtype, options):
    tiff_plain._kinds.clear()
    parsed = calls_of(tiff_plain, "_kind_of")
    for k in range(3):
        tifffile.imwrite(
            path := tmp_path / f"{k}.tif", pixels := texture(random, 1, (41, 50)).astype(dtype), **options
        )
        assert_array_equal(formats.read_plain(str(path)).decode()[..., 0], pixels)
    assert len(parsed) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True},
        {"tile": (16, 16)},
        {"extratags": [(42113, "s", 0, "0")]},
        {"imagej": True, "metadata": {"cf": 0}},
    ],
)
def test_a_tiff_that_says_more_is_left_to_the_full_reader(tmp_path, random, options):
    tifffile.imwrite(path := tmp_path / "a.tif", texture(random, 1), **options)
    assert formats.read_plain(str(path)) is None


def write_mixture(folder, random):
    """Write files of many kinds side by side, each whole and cut short in several places."""
    savers = [lambda file, a, o=options: Image.fromarray(a).save(file, "JPEG", **o) for options in JPEGS]
    savers += [lambda file, a, o=options: tifffile.imwrite(file, a, **o) for options in TIFFS]
    savers += [
        lambda file, a, m=mode: Image.fromarray(a).convert(m).save(file, "PNG")
        for mode in ("L", "P", "RGB", "RGBA")
    ]
    savers += [
        lambda file, a: Image.fromarray(a[..., [0, 0, 0]]).save(file, "PNG"),
        lambda file, a: Image.fromarray(np.dstack([a, (a[..., 0] > 70) * np.uint8(255)])).save(file, "PNG"),
        lambda file, a: tifffile.imwrite(file, a[..., 0], photometric="miniswhite"),
        lambda file, a: Image.fromarray(a[:9]).save(file, "PNG"),
    ]
    for number, write in enumerate(savers):
        for k, kept in enumerate([1, 1, 0.05, 0.6, 0.99]):
            write(file := io.BytesIO(), colours(random))
            suffix = {b"\xff": "jpg", b"\x89": "png"}.get(file.getvalue()[:1], "tif")
            content = file.getvalue()
            (folder / f"{number}-{k}.{suffix}").write_bytes(content[: int(kept * len(content))])


@pytest.mark.parametrize(
    "recipe", [api.Recipe(["ordinal", "firstorder"]), api.Recipe("glcm", 20, ["red", "blue"])]
)
def test_the_short_way_gives_the_rows_and_failures_of_the_long_one(tmp_path, random, monkeypatch, recipe):
    (folder := tmp_path / "in").mkdir()
    write_mixture(folder, random)
    short = api.extract(folder, tmp_path / "short.csv", recipe)
    monkeypatch.setattr(WholeFiles, "read", lambda *_: None)
    monkeypatch.setattr(formats, "read_plain", lambda *_: None)
    monkeypatch.setattr(tiff_plain, "plain_picture", lambda _: None)
    monkeypatch.setattr("gputex.io.images.jpeg.plain_picture", lambda _: None)
    long = api.extract(folder, tmp_path / "long.csv", recipe)
    assert (tmp_path / "short.csv").read_bytes() == (tmp_path / "long.csv").read_bytes()
    assert short.failures == long.failures
    assert min(short.rows, len(short.failures)) > 30


@pytest.fixture
def many(tmp_path, random, monkeypatch):
    monkeypatch.setattr(first_pass, "_MANY_FILES", 10)
    monkeypatch.setattr(units, "_MOST_FILES", 8)
    for k in range(24):
        save(tmp_path / f"in/{k:02}.png", texture(random, 1))
    return tmp_path / "in"


def test_a_file_is_opened_once(many, tmp_path, calls_of):
    opened = calls_of(os, "open"), calls_of(io, "open")
    api.extract(many, tmp_path / "t.csv", api.Recipe("glcm"))
    counts = Counter(str(path) for calls in opened for path, *_ in calls if str(path).endswith(".png"))
    assert Counter(counts.values()) == {1: 21, 2: 3}  # the first of each unit is also asked for its depth


def test_a_deeper_file_among_many_stops_the_job_and_costs_no_work(many, tmp_path, random):
    save(many / "21.png", texture(random, 1).astype(np.uint16))
    words = ["extract", many, "--features", "glcm", "--jobs", 1, "-o", tmp_path / "t.csv"]
    said = gputex(*words, status=2).stderr
    assert "the files differ in depth: 16.png is 8-bit and 21.png is 16-bit" in said
    assert not (tmp_path / "t.csv").exists()
    save(many / "21.png", texture(random, 1))
    assert "Resuming: 2 of 3" in gputex(*words).stderr
    assert len(rows(tmp_path / "t.csv")) == 24


@pytest.mark.parametrize("is_progressive", [False, True])
def test_a_closing_marker_does_not_hide_a_cut_in_a_scans_header(tmp_path, random, is_progressive):
    Image.fromarray(colours(random)).save(saved := io.BytesIO(), "JPEG", progressive=is_progressive)
    whole = saved.getvalue()
    for kept in range(2, 8):
        (tmp_path / "a.jpg").write_bytes(whole[: whole.rfind(b"\xff\xda") + kept] + b"\xff\xd9")
        assert formats.read_plain(str(tmp_path / "a.jpg")) is None


def test_a_copy_of_a_picture_of_several_strips_is_found_however_it_is_stored(tmp_path, random, monkeypatch):
    for module in (parts, scene):
        monkeypatch.setattr(module, "PART_PIXELS", 64 * 32)
    class_folders(tmp_path, random)
    save(tmp_path / "fine/copy.bmp", api.read_image(tmp_path / "fine/0.png"))
    said = gputex("evaluate", tmp_path, "--tile", 32, "--no-near-copies", "--no-degraded-copies")
    assert "fine/copy.bmp" in said.output
