"""Planes, pyramids, channels, and the formats beyond the everyday ones."""

import struct
import uuid

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from gputex import glcm_features, read_image
from gputex.io.images.formats import count_pages
from tests.textures import texture


@pytest.fixture
def stack(random):
    return random.integers(256, size=(3, 32, 48), dtype=np.uint8)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_display_table_is_not_colour(tmp_path, stack, random, kind):
    table = random.integers(65536, size=(3, 256), dtype=np.uint16)
    description = {"imagej": "ImageJ=1.54f\n", "ome": ome_xml([[("a.tif", 0)]], "a.tif")}[kind]
    for shown in ({"photometric": "palette", "colormap": table}, {"photometric": "miniswhite"}):
        tifffile.imwrite(tmp_path / "a.tif", stack[0], description=description, metadata=None, **shown)
        assert_array_equal(read_image(tmp_path / "a.tif"), stack[0])


def id_of(name):
    return uuid.uuid5(uuid.NAMESPACE_URL, name).urn


def ome_xml(images, own, axis="Z"):
    """Return an OME description, for which ``images`` lists the (file, page) of each plane of each image."""
    text = ""
    for k, planes in enumerate(images):
        sizes = " ".join(f'Size{a}="{len(planes) if a == axis else 1}"' for a in "CZT")
        text += f'<Image ID="Image:{k}"><Pixels ID="Pixels:{k}" '
        text += f'DimensionOrder="XYCZT" Type="uint8" SizeX="48" SizeY="32" {sizes}>'
        for n, (name, page) in enumerate(planes):
            text += f'<TiffData IFD="{page}" First{axis}="{n}" PlaneCount="1">'
            text += f'<UUID FileName="{name}">{id_of(name)}</UUID></TiffData>'
        text += "</Pixels></Image>"
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="{id_of(own)}">{text}</OME>'


@pytest.mark.parametrize("axis", ["series", "Z", "C"])
def test_linked_ome_files_give_their_own_planes(tmp_path, stack, axis):
    planes = [(f"{k}.ome.tif", 0) for k in range(3)]
    for (name, _), plane in zip(planes, stack, strict=True):
        xml = ome_xml([[p] for p in planes], name) if axis == "series" else ome_xml([planes], name, axis)
        tifffile.imwrite(tmp_path / name, plane, description=xml, metadata=None)
    (tmp_path / "2.ome.tif").rename(tmp_path / "renamed.tif")
    assert_array_equal(
        [read_image(tmp_path / name) for name in ("0.ome.tif", "1.ome.tif", "renamed.tif")], stack
    )


def test_channels_that_a_companion_file_describes(tmp_path, stack):
    images = [[(name, k) for k in range(3)] for name in ("other.ome.tif", "a.ome.tif")]
    (tmp_path / "all.companion.ome").write_text(ome_xml(images, "all", "C"))
    pointer = ome_xml([], "a.ome.tif").replace(
        "</OME>", '<BinaryOnly MetadataFile="all.companion.ome" UUID="x"/></OME>'
    )
    tifffile.imwrite(
        tmp_path / "a.ome.tif", stack, photometric="minisblack", description=pointer, metadata=None
    )
    assert_array_equal(read_image(tmp_path / "a.ome.tif", channel=2), stack[2])


@pytest.mark.parametrize("kind", ["svs", "ome", "unmarked"])
def test_a_slide_is_one_image(tmp_path, random, kind):
    full = texture(random, 1, (128, 192))
    with tifffile.TiffWriter(tmp_path / "a.svs", ome=kind == "ome") as tiff:
        for name, pixels in [
            ("", full),
            ("thumbnail", full[::8, ::8]),
            ("", full[::2, ::2]),
            ("label", full[:50, :50]),
            ("macro", full[:30]),
        ]:
            about = {
                "description": f"Aperio Image Library\n{name}" * (kind == "svs") or None,
                "metadata": None,
            }
            if kind != "unmarked" or not name:
                tiff.write(
                    pixels,
                    tile=None if name else (16, 16),
                    **({"metadata": {"Name": name or "scan"}} if kind == "ome" else about),
                )
    assert_array_equal(read_image(tmp_path / "a.svs"), full)


@pytest.mark.parametrize("kind", ["shaped", "qptiff"])
def test_channels_stored_as_pages(tmp_path, stack, kind):
    qptiff = {"metadata": None, "software": "PerkinElmer-QPI"}
    about = {"metadata": {"axes": "CYX"}} if kind == "shaped" else qptiff
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", **about)
    with pytest.raises(ValueError, match="3 bands"):
        read_image(tmp_path / "a.tif")
    assert_array_equal(read_image(tmp_path / "a.tif", channel=1), stack[1])


def test_a_stack_with_one_directory(tmp_path, stack):
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", truncate=True)
    assert_array_equal(read_image(tmp_path / "a.tif"), stack)


@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None}, {"imagej": True}, {"ome": True}, {"photometric": "minisblack"}],
    ids=str,
)
@pytest.mark.parametrize("bands", [1, 2, 5])
def test_a_last_axis_of_bands_never_makes_a_stack(tmp_path, random, options, bands):
    pixels = random.integers(256, size=(40, 50, bands), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    try:
        assert_array_equal(read_image(tmp_path / "a.tif", channel=0), pixels[..., 0])
    except ValueError as error:
        assert f"(40, 50, {bands})" in str(error)


def test_a_last_axis_of_one_band_makes_no_stack_in_an_array_or_its_file(tmp_path, stack):
    np.save(tmp_path / "a.npy", stack[0, ..., None])
    assert_array_equal(read_image(tmp_path / "a.npy"), stack[0])
    with pytest.raises(ValueError, match="channel axis"):
        glcm_features(stack[0, ..., None])


@pytest.mark.parametrize("samples", [1, 3, 4])
@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("suffix", ["jp2", "j2k", "avif", "npy"])
def test_further_formats_keep_their_values(tmp_path, random, suffix, bits, samples):
    pixels = random.integers(1, 1 << bits, size=(20, 30, samples), dtype=np.uint8 if bits == 8 else np.uint16)
    path = tmp_path / f"a.{suffix}"
    stored = pixels.squeeze()
    if suffix == "npy":
        np.save(path, stored)
    elif suffix == "avif":
        path.write_bytes(imagecodecs.avif_encode(stored, level=100, bitspersample=bits))
    else:
        path.write_bytes(imagecodecs.jpeg2k_encode(stored, level=0, codecformat=suffix, bitspersample=bits))
    for channel in range(samples):
        assert_array_equal(read_image(path, channel=channel), pixels[..., channel])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="truncated"):
        read_image(path, channel=0)


def test_sun_raster(tmp_path, stack):
    (tmp_path / "a.ras").write_bytes(
        struct.pack(">8I", 0x59A66A95, 48, 32, 8, 48 * 32, 1, 0, 0) + stack[0].tobytes()
    )
    assert_array_equal(read_image(tmp_path / "a.ras"), stack[0])


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[print]], object))
    with pytest.raises(ValueError, match="Python objects"):
        read_image(tmp_path / "a.npy")


@pytest.mark.parametrize(("name", "sides"), [("a.ome.tif", (64, 32)), ("a.tif", (64, 32, 32))])
def test_smaller_pictures_are_not_always_levels(tmp_path, random, name, sides):
    with tifffile.TiffWriter(tmp_path / name) as file:
        for k, side in enumerate(sides):
            file.write(texture(random, 1, (side, side)), tile=(16, 16), metadata={"Name": f"core {k}"})
    assert count_pages(tmp_path / name) == len(sides)


def test_a_thumbnail_before_its_picture(tmp_path, stack):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(stack[0, ::4, ::4], subfiletype=1, metadata=None)
        file.write(stack[0], metadata=None)
    assert_array_equal(read_image(tmp_path / "a.tif"), stack[0])


@pytest.mark.parametrize("shape", [(64, 50, 8), (64, 64, 31), (300, 280, 31)])
def test_bands_last_are_no_pages(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.uint8))
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, np.uint8))
    for name in ("a.npy", "a.tif"):
        with pytest.raises(ValueError, match="save it with the bands first"):
            read_image(tmp_path / name)
