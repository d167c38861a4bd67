import io

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw

import gputex as api
from gputex.core.spacing import length_in, spacing_in_words
from gputex.io.images.formats import open_sources
from gputex.io.images.instruments import measured_data_bar
from tests import drawings
from tests.textures import gputex, save, texture


def stated(path):
    with open_sources(path) as sources:
        source = next(sources)
        return source.spacing(), source.data_bar()


def with_bar(picture, rows, random, background=0):
    bar = np.full((rows, picture.shape[1]), background, picture.dtype)
    bar[3:-3, 4:40] = np.where(random.random((rows - 6, 36)) < 0.5, 255 - background, background)
    return np.vstack([picture, bar])


def with_tag(code, text):
    return {"extratags": [(code, "B", len(raw := text.encode("latin-1")), raw, True)]}


def fei(metres, height, width=128, bar=0):
    scan = f"[Scan]\r\nPixelWidth={metres}\r\nPixelHeight={metres}\r\n"
    return with_tag(
        34682,
        f"{scan}[Image]\r\nResolutionX={width}\r\nResolutionY={height}\r\n[PrivateFei]\r\nDatabarHeight={bar}\r\n",
    )


def metaseries(state):
    values = {"state": ("bool", state), "x": ("float", 0.68), "y": ("float", 0.68), "units": ("string", "um")}
    entries = "".join(
        f'<prop id="spatial-calibration-{k}" type="{t}" value="{v}"/>' for k, (t, v) in values.items()
    )
    return {"description": f"<MetaData><PlaneInfo>{entries}</PlaneInfo></MetaData>", "software": "MetaSeries"}


def ome(microns):
    return {"ome": True, "metadata": {"axes": "YX", "PhysicalSizeX": microns, "PhysicalSizeY": microns}}


def imagej(unit, per_unit):
    return {"description": f"ImageJ=1.54f\nunit={unit}", "resolution": (per_unit, per_unit)}


PER_CENTIMETRE = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
QPI = "<PerkinElmer-QPI-ImageDescription><ImageType>FullResolution</ImageType></PerkinElmer-QPI-ImageDescription>"
IN_TAGS = {
    "FEI": (fei(2.5e-8, 96), 2.5e-5, 16),
    "FEI, resized since": (fei(2.5e-8, 192, 256), None, 16),
    "Phenom": (
        with_tag(
            34683,
            '<FeiImage><pixelWidth unit="um">0.5</pixelWidth><databarHeight>16</databarHeight></FeiImage>',
        ),
        5e-4,
        16,
    ),
    "Zeiss": (
        with_tag(
            34118,
            "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 2.6 µm\r\nAP_PIXEL_SIZE\r\nPixel Size = 9 nm\r\n",
        ),
        2.6e-3,
        16,
    ),
    "older Zeiss": (with_tag(34118, "AP_PIXEL_SIZE\r\nPixel Size = 5 nm\r\n"), 4e-5, 16),
    "Tescan": (
        with_tag(50431, "\xff\x4f\0AccFrames=1\nImageStripSize=16\nPixelSizeX=40.0e-9\nPixelSizeY=40.0e-9\n"),
        4e-5,
        16,
    ),
    "MetaMorph": (metaseries("on"), 6.8e-4, 0),
    "MetaMorph, uncalibrated": (metaseries("off"), None, 0),
    "Aperio": (
        {"description": "Aperio Image Library v12\r\n128x112|AppMag = 40|MPP = 0,25", "tile": (16, 16)},
        2.5e-4,
        0,
    ),
    "Hamamatsu": (
        {
            **PER_CENTIMETRE,
            "extratags": [
                (65420, "I", 1, 1, True),
                (65421, "f", 1, 20, True),
                (271, "s", 0, "Hamamatsu", True),
            ],
        },
        5e-4,
        0,
    ),
    "QPTIFF": ({**PER_CENTIMETRE, "software": "PerkinElmer-QPI", "description": QPI}, 5e-4, 0),
    "a scanner's dots per centimetre": (PER_CENTIMETRE, None, 0),
    "ImageJ in Ångström": (imagej("\\u00C5", 0.5), 2e-7, 0),
    "ImageJ with dots per inch": (imagej("inch", 123), None, 0),
    "ImageJ with 72 dpi in cm": (imagej("cm", 28.3465), None, 0),
    "Bio-Formats with 300 dpi": (ome(84.6667), None, 0),
    "OME": (ome(85), 0.085, 0),
}


@pytest.mark.parametrize("maker", IN_TAGS)
def test_what_each_makers_tags_say(tmp_path, random, maker):
    options, size, bar = IN_TAGS[maker]
    picture = with_bar(texture(random, 1, (96, 128)), 16, random)
    tifffile.imwrite(tmp_path / "a.tif", picture, **{"metadata": None} | options)
    spacing, rows = stated(tmp_path / "a.tif")
    assert (spacing, rows) == (
        size and pytest.approx((size, size)),
        pytest.approx(bar, abs=1 * ("Zeiss" in maker or "resized" in maker)),
    )


NOTES = {
    "JEOL": (
        "a.txt",
        b"$CM_FORMAT JEOL/EO\r\n$CM_FULL_SIZE 128 96\r\n$$SM_MICRON_BAR 40\r\n$$SM_MICRON_MARKER 10\xb5m\r\n",
        2.5e-4,
    ),
    "Hitachi": (
        "a.txt",
        "[SemImageFile]\r\nImageName=../b.png\r\nDataSize=128x96\r\nPixelSize=12.4\r\n".encode("utf-16"),
        1.24e-5,
    ),
    "Hitachi, over the picture": ("a.TXT", b"[SemImageFile]\nDataSize=128x112\nPixelSize=12.4\n", 1.24e-5),
    "Tescan": ("a-png.hdr", b"[MAIN]\nImageStripSize=16\nPixelSizeX=4e-08\nPixelSizeY=4e-08\n", 4e-5),
}


@pytest.mark.parametrize("maker", NOTES)
def test_what_each_makers_side_car_says(tmp_path, random, maker):
    name, content, size = NOTES[maker]
    picture = texture(random, 1, (96, 128))
    for stem in "ab":
        save(tmp_path / f"{stem}.png", with_bar(picture, 16, random))
        (tmp_path / name.replace("a", stem, 1)).write_bytes(content)
    spacing, rows = stated(tmp_path / "a.png")
    assert spacing == pytest.approx((size, size)) and rows in (16, 16 + ("over" in maker))
    found = api.extract(tmp_path, recipe=api.Recipe("intensity", value_range=(0, 1))).to_pandas()
    assert_allclose(found.intensity_mean, picture[: 112 - rows].mean())
    assert np.ma.count(api.read_image(tmp_path / "a.png")) == 128 * (112 - rows)


def test_a_bar_is_measured_only_where_there_is_one(random):
    picture = texture(random, 1, (300, 400))
    assert measured_data_bar(picture) == 0
    framed = np.vstack(
        [picture, np.zeros((1, 400), np.uint8), with_bar(picture[:0], 30, random, 255), picture[:3]]
    )
    assert 34 <= measured_data_bar(framed) <= 36
    picture[-50:] = 0
    assert measured_data_bar(picture) == 0
    picture[-40:-10, 50:120] = picture[:30, :70]
    assert measured_data_bar(picture) == 0


def test_a_bar_with_smoothed_letters_is_measured_in_a_jpeg(random):
    picture = Image.fromarray(np.vstack([texture(random, 1, (448, 640)), np.zeros((32, 640), np.uint8)]))
    ImageDraw.Draw(picture).text((8, 455), "5.0kV 8.0mm x10.0k SE(U) 5.00um", 255, font_size=16)
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    assert measured_data_bar(np.asarray(Image.open(file))) == 32


def test_the_real_instruments(shared):
    found = {path.name: stated(path) for path in (shared / "data/instruments").iterdir()}
    assert {name: spacing[0] for name, (spacing, _) in found.items()} == pytest.approx(
        {"fei.tif": 3.3724e-3, "zeiss-1024.tif": 2.615e-3, "zeiss-512.tif": 11.65e-6, "aperio.svs": 0.499e-3}
    )
    assert [found[name][1] for name in sorted(found)] == [0, 471 - 442, 77, 34]


@pytest.mark.parametrize("tile", [None, 32])
@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
def test_mixed_magnifications_with_bars_equal_the_same_pixels_as_ome(tmp_path, random, tile, interpolation):
    for folder in ("fei", "ome"):
        (tmp_path / folder).mkdir()
    for k, nanometres in enumerate((10, 23)):
        picture = texture(random, 1, (97, 128))
        tifffile.imwrite(
            tmp_path / f"fei/{k}.tif", with_bar(picture, 15, random), **fei(nanometres * 1e-9, 97)
        )
        tifffile.imwrite(tmp_path / f"ome/{k}.tif", picture, **ome(nanometres / 1000))
    recipe = api.Recipe("glcm", tile, interpolation=interpolation)
    found, expected = (api.extract(tmp_path / name, recipe=recipe).to_pandas() for name in ("fei", "ome"))
    assert found.equals(expected)


def test_a_bar_is_named_and_can_be_kept(tmp_path, random):
    picture = with_bar(texture(random, 1, (96, 128)), 16, random)
    tifffile.imwrite(tmp_path / "a.tif", picture, **fei(1e-7, 96))
    extract = ("extract", tmp_path / "a.tif", "--features", "intensity", "--value-range", "0,1", "-o", "-")
    assert "data bar is left out of 1 of the images: a.tif (16 rows)" in gputex(*extract).stderr
    assert f",{picture.mean()}," in gputex(*extract, "--crop", "0,0,0,0").stdout
    assert "lowest 16 rows are a data bar" in gputex("inspect", tmp_path / "a.tif").stdout
    gputex(
        "map",
        tmp_path / "a.tif",
        "--features",
        "intensity",
        "--tile",
        8,
        "--full-size",
        "--column",
        "*mean",
        "-o",
        tmp_path / "m.tif",
    )
    assert_array_equal(np.isnan(tifffile.imread(tmp_path / "m.tif")).all(axis=1), np.arange(112) >= 96)


def test_the_areas_above_a_bar(tmp_path, random):
    image = (random.normal(70, 8, (96, 128)) + 100 * (np.arange(128) >= 96)).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", with_bar(image, 16, random), **fei(1e-7, 96))
    strokes = np.zeros((112, 128), np.uint8)
    strokes[10:80, 30], strokes[10:80, 110] = 1, 2
    result = gputex(
        "segment",
        tmp_path / "a.tif",
        "--scribbles",
        save(tmp_path / "s.png", strokes),
        "-o",
        tmp_path / "out.tif",
    )
    assert "area (µm²)" in result.stdout and "92.16" in result.stdout and "30.72" in result.stdout
    assert not tifffile.imread(tmp_path / "out.tif")[96:].any()


def test_web_mercator_is_measured_on_the_ground(tmp_path, random):
    """At 60° north, 20 of its metres are 10.03 on WGS 84's ellipsoid."""
    image = (random.normal(70, 8, (64, 64)) + 100 * (np.arange(64) >= 32)).astype(np.uint8)
    strokes = save(tmp_path / "s.png", np.uint8(np.eye(64) * (1 + (np.arange(64) >= 32))))
    for side, area in [(20, pytest.approx(100.34, rel=1e-3)), (20_000, None)]:
        place = drawings.PLACE.translation(1e6, 8_399_738 + 32 * side) @ drawings.PLACE.scale(side, -side)
        path = drawings.save_raster(tmp_path / f"{side}.tif", image, place, "EPSG:3857")
        assert stated(path)[0] == pytest.approx((501 * side,) * 2, rel=2e-3)
        found = api.segment_image(path, tmp_path / f"out{side}.tif", scribbles=strokes).pixel_area
        assert (found and found[0]) == area
    assert stated(drawings.save_raster(tmp_path / "utm.tif", image))[0] == (10_000, 10_000)


def test_lengths_have_a_fitting_unit():
    sizes = [2e-7, 4.99e-4, 0.5, 30_000, 2e6]
    assert [spacing_in_words([size]) for size in sizes] == ["0.2 nm", "0.499 µm", "0.5 mm", "30 m", "2 km"]
    assert list(map(length_in, ["0.2nm", "0.499 um", "0.5", "30m", "2km"])) == pytest.approx(sizes)
    assert length_in("3 furlongs") is length_in("1.2.3") is None


@pytest.mark.parametrize("bits", [8, 10])
def test_heic(tmp_path, random, bits):
    import pillow_heif

    grey = texture(random, 1, (64, 96))
    stored = grey if bits == 8 else grey.astype(np.uint16) << 8
    picture = pillow_heif.from_bytes("L" if bits == 8 else "I;16", (96, 64), stored.tobytes())
    exif = Image.Exif()
    exif[274] = 6
    picture.save(tmp_path / "a.heic", quality=-1, exif=exif.tobytes())
    assert_array_equal(api.read_image(tmp_path / "a.heic"), np.rot90(grey, -1).astype(int) << (bits - 8))


def test_formats_that_are_not_read_fail_by_their_names(tmp_path, random):
    save(tmp_path / "b.png", texture(random, 1))
    (tmp_path / "a.ome.zarr/0").mkdir(parents=True)
    (tmp_path / "a.ome.zarr/.zgroup").write_text("{}")
    for name in ("c.nc", "d.vrt", "e_24x24x24.raw"):
        (tmp_path / name).write_text("<VRTDataset>" * (name == "d.vrt"))
    tifffile.imwrite(tmp_path / "f.tif", texture(random, 1), photometric="cfa")
    causes = [cause for _, cause in api.extract(tmp_path).failures]
    for cause, words in zip(causes, ["Zarr", "NetCDF", "one GeoTIFF", ".nhdr", "Bayer"], strict=True):
        assert words in cause
