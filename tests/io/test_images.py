import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from scipy.stats import rankdata

from gputex import read_image
from gputex.io.arrays import masked_array
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.pipeline.inputs.search import find_images
from tests.textures import save


def test_every_copy_of_one_picture_orders_its_pixels_alike(shared):
    folder = shared / "data" / "formats" / "same-picture"
    expected = rankdata(read_image(folder / "clean.png"))
    names = find_images(folder).names
    assert len(names) == 22
    for name in names:
        for page in read_image(folder / name).reshape(-1, 72, 96):
            assert_array_equal(rankdata(page), expected, name)


# Pillow ignores the sign, min-is-white in floats, and transparency at 4 bits; and it rounds after dividing by alpha.
PILLOW_DIFFERS = {
    "8bit.s.tif": lambda x: x.astype(np.uint8).view(np.int8),
    "10ct_32bit_128.tiff": np.negative,
}


def test_the_format_collections_agree_with_pillow(shared):
    folders = [shared / "data" / "formats" / name for name in ("pngsuite", "pillow")]
    paths = [folder / name for folder in folders for name in find_images(folder).names]
    assert len(paths) > 200
    for path in paths:
        if path.name == "hopper.Lab.tif":
            with pytest.raises(ValueError, match="channel=0 to 2"):
                read_image(path)
            continue
        with open_sources(path) as pages, Image.open(path) as image:
            page = next(pages)
            upright = ImageOps.exif_transpose(image)
            ours = masked_array((grey := as_grey(page).read()).planes, grey.mask).astype(float)
            assert ours.shape == page.shape
        if upright.mode.startswith(("I", "F")):
            expected = np.asarray(upright, float)
        else:
            rgba = np.asarray(upright.convert("RGBA"))
            expected = rgba[..., :3] @ [0.299, 0.587, 0.114]
            ours = ours / (257 if page.depth == "16-bit" else 1)
            if path.name != "tbbn0g04.png":
                assert_array_equal(np.ma.getmaskarray(ours), rgba[..., 3] == 0, path.name)
        expected = PILLOW_DIFFERS.get(path.name, np.asarray)(np.round(expected, 9))
        assert np.abs(ours - expected).max() <= 1.001, path.name


def test_colour_is_unrounded_luma_and_channels_can_be_picked(tmp_path, random):
    rgb = random.integers(65536, size=(5, 6, 3), dtype=np.uint16)
    save(tmp_path / "a.png", rgb)
    (tmp_path / "a.ppm").write_bytes(b"P6\n# made here\n6 5\n65535\n" + rgb.astype(">u2").tobytes())
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(rgb, 2, 0), photometric="rgb", planarconfig="separate")
    for path in tmp_path.iterdir():
        assert_array_equal(read_image(path), rgb.astype(int) @ [299, 587, 114] / 1000)
        assert_array_equal(read_image(path, channel="green"), rgb[..., 1])
        assert_array_equal(read_image(path, channel=2), rgb[..., 2])
        with pytest.raises(ValueError, match="no channel 3"):
            read_image(path, channel=3)


@pytest.mark.parametrize("magic", [b"P2", b"P5"])
def test_twelve_bit_pgm_keeps_its_values(tmp_path, magic):
    values = np.array([[0, 1, 4095], [7, 2048, 10]])
    body = values.astype(">u2").tobytes() if magic == b"P5" else b"0 1 4095\n7 2048 10\n"
    (tmp_path / "a.pgm").write_bytes(magic + b" 3 2 4095\n" + body)
    assert_array_equal(read_image(tmp_path / "a.pgm"), values)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_orientation(tmp_path, random, orientation, suffix):
    pixels = random.integers(256, size=(5, 8), dtype=np.uint8)
    exif = Image.Exif()
    path = tmp_path / f"a.{suffix}"
    exif[274] = orientation
    Image.fromarray(pixels).save(path, exif=exif, lossless=True)
    turned = Image.fromarray(pixels)
    turned.getexif()[274] = orientation
    assert_array_equal(read_image(path), ImageOps.exif_transpose(turned))


def test_bands_need_a_channel(tmp_path, random):
    stack = random.integers(4096, size=(2, 3, 6, 7), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "imagej.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(tmp_path / "x.ome.tif", stack, photometric="minisblack", metadata={"axes": "TCYX"})
    tifffile.imwrite(tmp_path / "bands.tif", stack, photometric="minisblack", planarconfig="separate")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"3 bands .* channel=0 to 2"):
            read_image(path)
        assert_array_equal(read_image(path, channel=1), stack[:, 1])


def test_stacks_and_overviews(tmp_path, random):
    stack = random.integers(256, size=(3, 16, 16), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "truncated.tif", stack, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(
        tmp_path / "volume.tif", stack, photometric="minisblack", volumetric=True, tile=(1, 16, 16)
    )
    frames = [Image.fromarray(page) for page in stack]
    for suffix in ("gif", "png", "webp"):
        frames[0].save(
            tmp_path / f"animated.{suffix}", save_all=True, append_images=frames[1:], lossless=True
        )
    with tifffile.TiffWriter(tmp_path / "pyramid.tif") as tiff:
        for page in stack:
            tiff.write(page, metadata=None)
            tiff.write(page[::2, ::2], subfiletype=1, metadata=None)
    for path in tmp_path.iterdir():
        assert_array_equal(read_image(path), stack, path.name)


def test_transparent_and_nodata_pixels_are_masked(tmp_path, random):
    grey = random.integers(1, 256, size=(6, 7), dtype=np.uint8)
    alpha = np.tri(6, 7, dtype=np.uint8) * 9
    save(tmp_path / "alpha.png", np.dstack([grey, alpha]))
    tifffile.imwrite(tmp_path / "alpha.tif", np.dstack([grey] * 3 + [alpha]), extrasamples=["unassalpha"])
    tifffile.imwrite(
        tmp_path / "nodata.tif", np.where(alpha, grey, -9999.0), extratags=[(42113, "s", 0, "-9999")]
    )
    with tifffile.TiffWriter(tmp_path / "gdal-mask.tif") as tiff:
        tiff.write(grey, metadata=None)
        tiff.write(alpha > 0, subfiletype=4, photometric="mask", metadata=None)
    for path in tmp_path.iterdir():
        assert_array_equal(read_image(path).filled(0), grey * (alpha > 0), path.name)


def test_cmyk(tmp_path, random):
    cmyk = random.integers(256, size=(4, 5, 4), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", cmyk, photometric="separated")
    rgb = (255.0 - cmyk[..., :3]) * (255.0 - cmyk[..., 3:]) / 255
    assert_allclose(read_image(tmp_path / "a.tif"), rgb @ [0.299, 0.587, 0.114])


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
        {"tile": (16, 32), "compression": "zlib"},
        {"tile": (16, 16), "planarconfig": "separate"},
        {"tile": (32, 32), "compression": "jpeg"},
    ],
    ids=str,
)
def test_windows_equal_the_whole(tmp_path, random, layout):
    dtype = np.uint8 if layout.get("compression") == "jpeg" else np.uint16
    rgb = random.integers(256, size=(70, 90, 3)).astype(dtype)
    stored = np.moveaxis(rgb, 2, 0) if "planarconfig" in layout else rgb
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **layout)
    whole = read_image(tmp_path / "a.tif")
    with open_sources(tmp_path / "a.tif") as pages:
        page = next(pages)
        for window in [np.s_[:1, :1], np.s_[13:50, 31:65], np.s_[64:99, 80:], np.s_[16:32, :]]:
            assert_array_equal(as_grey(page).read(window).planes, whole[window])
        assert page.streams


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "bmp", "gif", "pgm", "webp"])
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
def test_a_truncated_file_is_refused(tmp_path, random, suffix, kept):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(random.integers(256, size=(64, 64), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"a\.{suffix}: .*truncated"):
        read_image(path)


@pytest.mark.parametrize("options", [{"compression": "zlib"}, {}, {"imagej": True}], ids=str)
def test_a_stack_that_lost_its_last_pages_is_refused(tmp_path, random, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, random.integers(256, size=(6, 32, 32), dtype=np.uint8), **options)
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(ValueError, match="truncated"):
        read_image(path)


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    small = np.zeros((1, 1), np.uint8)
    side = 40_000
    png = bytearray(imagecodecs.png_encode(small))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    (tmp_path / "a.pgm").write_bytes(b"P5 40000 40000 255\n")
    Image.fromarray(small).save(tmp_path / "a.bmp")
    bmp = (tmp_path / "a.bmp").read_bytes()
    (tmp_path / "a.bmp").write_bytes(bmp[:18] + struct.pack("<II", side, side) + bmp[26:])
    tifffile.imwrite(tmp_path / "a.tif", small, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(side)
    tracemalloc.start()
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="40000×40000 pixels are more than the limit"):
            read_image(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_pillows_own_limit_does_not_apply(tmp_path, monkeypatch):
    for suffix in ("jpg", "bmp", "pgm", "png", "gif"):
        Image.new("L", (40, 40)).save(tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert {read_image(path).shape for path in tmp_path.iterdir()} == {(40, 40)}


def test_only_images_are_found(tmp_path):
    wanted = ["A.PNG", "sub/b.Tiff", "sub/deep/ü.jpeg"]
    for name in [*wanted, ".hidden.png", "._A.PNG", "Thumbs.db", "notes.txt", "__MACOSX/A.PNG", ".git/c.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_images(tmp_path).names == wanted
