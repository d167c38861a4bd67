"""Georeferenced rasters: their nodata, and the placement of their maps, with rasterio as the witness."""

import subprocess
import sys

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, RPCTransformer

import gputex as api
from gputex import read_image
from gputex.io.images.formats import open_sources
from tests.textures import gputex, save, texture

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PLACED = {"crs": "EPSG:32633", "transform": Affine(10, 2, 500_000, 1, -10, 4_000_000)}


def write(path, bands, driver="GTiff", mask=None, **profile):
    count, height, width = bands.shape
    with rasterio.open(path, "w", driver, width, height, count, dtype=bands.dtype, **profile) as out:
        out.write(bands)
        if mask is not None:
            out.write_mask(mask)
    return path


@pytest.mark.parametrize("seed", range(48))
def test_random_rasters_give_what_was_stored(tmp_path, seed):
    random = np.random.default_rng(seed)
    marking = ["nodata", "inner mask", "side mask", "both", "ENVI", "LERC"][seed % 6]
    dtype = "f4" if marking == "LERC" else random.choice(["u1", "u2", "i2", "f4", "f8"])
    shape = random.choice([1, 2, 5]), *random.integers(20, 70, 2)
    bands = random.integers(1, 200, size=shape).astype(dtype)
    valid = random.random(bands.shape[1:]) > 0.2
    nodata = np.nan if marking == "LERC" else 0 if dtype[0] == "u" else -9999
    by_value = valid | (random.random(valid.shape) < 0.5) if marking == "both" else valid
    profile = {
        "interleave": random.choice(["pixel", "band"]),
        "compress": random.choice(["none", "lzw", "deflate"]),
        **PLACED,
    }
    profile |= {"tiled": True, "blockxsize": 16, "blockysize": 32} if random.random() < 0.5 else {}
    if "mask" not in marking:
        bands[:, ~by_value] = nodata
        profile["nodata"] = nodata
    mask = valid | ~by_value if marking == "both" else valid if "mask" in marking else None
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=marking != "side mask"):
        if marking == "ENVI":
            interleave = random.choice(["bil", "bip", "bsq"])
            path = write(tmp_path / "a.img", bands, "ENVI", nodata=nodata, interleave=interleave)
        else:
            profile |= {"compress": "lerc"} if marking == "LERC" else {}
            path = write(tmp_path / "a.tif", bands, mask=mask, **profile)
    channel = int(random.integers(len(bands)))
    assert_array_equal(
        read_image(path, channel=channel).astype(float).filled(-1), np.where(valid, bands[channel], -1.0)
    )
    with open_sources(path) as sources:
        part = next(sources).read(np.s_[7:19, 3:], [channel])
    assert_array_equal(part.mask, valid[7:19, 3:])


def test_a_nodata_value_that_was_rounded_in_its_tag(tmp_path):
    pixels = np.where(np.eye(9), np.finfo("f4").min, 1).astype("f4")
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, "-3.40282e+38")])
    assert_array_equal(read_image(tmp_path / "a.tif").mask, np.eye(9))


@pytest.mark.parametrize("kind", ["palette", "miniswhite", "separated", "bits", "pages"])
def test_placement_changes_no_value(tmp_path, random, kind):
    pixels = random.integers(
        256, size={"separated": (9, 11, 4), "pages": (5, 9, 11)}.get(kind, (9, 11)), dtype=np.uint8
    )
    options = {"photometric": "minisblack" if kind in ("bits", "pages") else kind}
    if kind == "palette":
        options["colormap"] = random.integers(65536, size=(3, 256), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels > 99 if kind == "bits" else pixels, **options)
    plain = read_image(tmp_path / "a.tif")
    (tmp_path / "a.tfw").write_text("2\n0\n0\n-2\n100\n100\n")
    assert_array_equal(read_image(tmp_path / "a.tif"), plain)


def test_a_fourth_band_is_alpha_unless_it_is_asked_for(tmp_path, random):
    bands = random.integers(3, size=(4, 9, 9), dtype=np.uint8)
    for path in (
        write(tmp_path / "a.tif", bands, **PLACED),
        save(tmp_path / "a.png", np.moveaxis(bands, 0, 2)),
    ):
        assert_array_equal(read_image(path, channel=0).mask, bands[3] == 0)
        assert type(read_image(path, channel=3)) is np.ndarray
        assert_array_equal(read_image(path, channel=3), bands[3])


def test_a_truncated_envi_file_is_refused(tmp_path):
    path = write(tmp_path / "a.dat", np.ones((2, 30, 30), "u2"), "ENVI")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        read_image(path, channel=0)


def mapped(path, *options):
    output = path.with_name("map.tif")
    gputex("map", path, "--features", "intensity", "--tile", 15, "--stride", 4, "-o", output, *options)
    return rasterio.open(output)


@pytest.mark.parametrize("where", ["tags", "points", "aux.xml", "world file", "ENVI", "JPEG 2000"])
def test_a_value_lies_at_the_centre_of_its_tile(tmp_path, random, where):
    bands = texture(random, 1, (1, 40, 50))
    name, driver, options = {
        "aux.xml": ("a.tif", "GTiff", {"profile": "baseline"}),
        "world file": ("a.png", "PNG", {"worldfile": "yes"}),
        "ENVI": ("a.bsq", "ENVI", {"transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)}),
        "JPEG 2000": ("a.jp2", "JP2OpenJPEG", {}),
    }.get(where, ("a.tif", "GTiff", {}))
    path = write(tmp_path / name, bands, driver, **PLACED | options)
    if where == "world file":
        (tmp_path / "a.png.aux.xml").unlink()
    if where == "points":
        with rasterio.open(path, "r+") as image:
            image.update_tags(AREA_OR_POINT="Point")
    with rasterio.open(path) as image, mapped(path) as out:
        assert not image.transform.is_identity
        assert_allclose(out.xy(2, 3), image.xy(2 * 4 + 7, 3 * 4 + 7), rtol=0, atol=1e-6)
        assert out.crs == image.crs
        assert (out.descriptions[0], np.isnan(out.nodata)) == ("intensity_mean", True)
        assert_allclose(out.read(1)[2, 3], image.read(1)[8:23, 12:27].mean() / 255, rtol=1e-6)
    assert "Passed over 1 maps" in gputex("extract", tmp_path, "-o", tmp_path / "t.csv").stderr


def test_control_points_and_rpcs_move_too(tmp_path, random):
    one, latitude, longitude = np.eye(20)[[0, 2, 1]].tolist()
    rpcs = RPC(0, 100, 50, 0.1, one, [-x for x in latitude], 20, 20, 10, 0.1, one, longitude, 25, 25)
    with (
        mapped(write(tmp_path / "a.tif", texture(random, 1, (1, 40, 50)), rpcs=rpcs)) as out,
        RPCTransformer(rpcs) as image,
        RPCTransformer(out.rpcs) as own,
    ):
        assert_allclose(own.xy(2, 3), image.xy(15, 19), rtol=0, atol=1e-7)
    points = [
        GroundControlPoint(15.5, 19.5, 7, 8),
        GroundControlPoint(0, 0, 1, 1),
        GroundControlPoint(40, 0, 1, 9),
    ]
    with mapped(
        write(tmp_path / "b.tif", texture(random, 1, (1, 40, 50)), gcps=points, crs="EPSG:4326")
    ) as out:
        (first, *_), crs = out.gcps
        assert (first.row, first.col, first.x, crs.to_epsg()) == (2.5, 3.5, 7, 4326)


def test_other_files_do_not_load_rasterio(tmp_path, random):
    tifffile.imwrite(tmp_path / "a.tif", texture(random, 1))
    script = """if True:
        import sys, gputex
        on = gputex.Resources("numpy")
        gputex.map_image("a.tif", "m.tif", gputex.Recipe("glcm", 32), stride=32, resources=on)
        gputex.extract(".", "t.csv", gputex.Recipe("glcm"), resources=on)
        assert "rasterio" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_a_map_respects_nodata_in_a_side_car(tmp_path, random):
    pixels = random.integers(1, 999, (64, 64), np.int16)
    pixels[:32] = -9999
    tags = [(33550, "d", 3, (1, 1, 0), False), (33922, "d", 6, (0, 0, 0, 5, 5, 0), False)]
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=tags)
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>-9999</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    assert (
        api.map_image(tmp_path / "a.tif", tmp_path / "m.tif", api.Recipe("glcm", 16), stride=16).nodata == 8
    )


@pytest.mark.parametrize(
    ("crs", "spacing"), [("EPSG:32633", (20e3, 10e3)), ("EPSG:2263", (6096.01, 3048.01)), ("EPSG:4326", None)]
)
def test_only_a_projected_raster_has_a_spacing(tmp_path, crs, spacing):
    place = {"crs": crs, "transform": Affine(10, 0, 5, 0, -20, 9)}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 4, 4, 1, dtype="uint8", **place) as out:
        out.write(np.ones((1, 4, 4), np.uint8))
    with open_sources(tmp_path / "a.tif") as sources:
        assert next(sources).spacing() == spacing
