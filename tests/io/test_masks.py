"""Masks as tools export them. Each test writes its own files, and reads back what was stored."""

import io

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage

import gputex as api
from gputex.io.images.formats import open_sources
from gputex.io.masks import objects
from gputex.io.masks.objects import as_objects
from tests.textures import gputex, rows, save, texture

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

DISC = np.hypot(*(np.indices((64, 64)) - 30)) < 14
RAMP = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(256, 3)


def read(path):
    with open_sources(path) as sources:
        picture = as_objects(next(sources))
        strips = [picture.read(np.s_[top : top + 16, :]).planes for top in range(0, picture.shape[0], 16)]
        assert_array_equal(np.vstack(strips), picture.read().planes)
        return picture.read().planes


def write_palette(path, indices, palette, **options):
    if path.suffix == ".tif":
        table = np.zeros((3, 256), np.uint16)
        table[:, : len(palette)] = np.transpose(palette) * np.uint16(257)
        tifffile.imwrite(path, indices.astype(np.uint8), photometric="palette", colormap=table, **options)
    else:
        image = Image.fromarray(indices.astype(np.uint8))
        image.putpalette(np.array(palette, np.uint8).tobytes())
        image.save(path, optimize=False, **options)
    return path


def random_labels(random, most):
    """Return labels in blocks of a random size, down to single pixels."""
    side = random.choice([1, 2, 5, 9])
    shape = random.integers(33, 60, 2)
    return np.kron(random.integers(most + 1, size=shape), np.ones((side, side), int))[: shape[0], : shape[1]]


def test_the_colours_of_a_large_mask_are_looked_at_in_strips(tmp_path, monkeypatch, calls_of):
    monkeypatch.setattr(objects, "_STRIP_PIXELS", 500)
    strips = calls_of(objects, "_paint_of")
    painted = np.zeros((64, 48, 3), np.uint8)
    painted[:16] = 80
    painted[60:, :, 0] = 255
    tifffile.imwrite(tmp_path / "a.tif", painted, tile=(16, 16))
    assert np.unique(read(tmp_path / "a.tif")).tolist() == [0, 0x505050, 0xFF0000]
    assert len(strips) > 1


@pytest.mark.parametrize("seed", range(60))
def test_random_masks_give_what_was_stored(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(objects, "_STRIP_PIXELS", 500)
    random = np.random.default_rng(seed)
    labels = expected = random_labels(random, random.choice([1, 3, 200]))
    layouts = [{}, {"tile": (16, 16)}, {"rowsperstrip": 5, "compression": "zlib"}, {"byteorder": ">"}]
    layout = layouts[random.integers(4)]
    path = tmp_path / f"a.{random.choice(['png', 'tif', 'gif', 'bmp'])}"
    options = layout if path.suffix == ".tif" else {}
    if seed % 6 == 0:
        write_palette(path, labels, random.integers(256, size=(256, 3), dtype=np.uint8), **options)
    elif seed % 6 == 1:
        write_palette(path, labels, RAMP[::-1], **options)
    elif seed % 6 == 2:
        dtype = random.choice(["u1", "u2", "i4", "f4"])
        shown = random.choice(["minisblack", "miniswhite"])
        tifffile.imwrite(path := path.with_suffix(".tif"), labels.astype(dtype), photometric=shown, **layout)
    elif seed % 6 == 3:
        expected = np.r_[0, random.integers(1, 1 << 24, size=200)][labels]
        expected[:16] = 0x505050 * (labels[:16] > 0)  # a strip that shows no colour
        rgb = (expected[..., None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)
        if path.suffix == ".tif":
            tifffile.imwrite(path, rgb, **layout)
        else:
            save(path := path.with_suffix(".png"), rgb)
    elif seed % 6 == 4:
        profile = {"dtype": "uint16", "nodata": 1, "tiled": True, "blockxsize": 16, "blockysize": 16}
        path = path.with_suffix(".tif")
        with rasterio.open(path, "w", "GTiff", *labels.shape[::-1], 1, **profile) as out:
            out.write(labels.astype(np.uint16), 1)
        expected = labels * (labels != 1)
    else:
        np.save(path := path.with_suffix(".npy"), labels)
    assert_array_equal(read(path), expected)


@pytest.mark.parametrize("suffix", ["png", "tif", "gif", "bmp"])
def test_palettes(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    white, black, red = (255, 255, 255), (0, 0, 0), (200, 0, 0)
    assert_array_equal(read(write_palette(path, ~DISC, [white, black])), 255 * DISC)
    assert_array_equal(read(write_palette(path, DISC, [black, white])), 255 * DISC)
    assert_array_equal(read(write_palette(path, DISC, [white, black, red])), DISC)
    assert not read(write_palette(path, DISC * 0, [white, red])).any()


def test_imagej_masks_and_plain_bits(tmp_path):
    path = tmp_path / "a.tif"
    assert_array_equal(read(write_palette(path, 255 * DISC, RAMP[::-1], imagej=True)), 255 * DISC)
    tifffile.imwrite(path, ~DISC, photometric="miniswhite")
    assert_array_equal(read(path), 255 * DISC)


@pytest.mark.parametrize("hidden", [0, 255])
def test_paint_on_a_transparent_layer(tmp_path, hidden):
    layer = np.full((64, 64, 4), (hidden, hidden, hidden, 0), np.uint8)
    layer[DISC] = (0, 0, 0, 200)
    assert_array_equal(read(save(tmp_path / "a.png", layer)), DISC << 24)
    assert_array_equal(read(save(tmp_path / "a.png", layer[..., 2:])), DISC << 24)
    layer[:5] = (255, 0, 0, 255)
    assert np.unique(read(save(tmp_path / "a.png", layer))).tolist() == [0, 0xFF0000, 1 << 24]
    on_black = np.dstack([DISC, np.tri(64, k=55)]).astype(np.uint8) * 255
    assert_array_equal(read(save(tmp_path / "a.png", on_black)), 255 * DISC)


def smoothed(how):
    large = Image.new("L", (256, 256))
    if how == "stroke":
        ImageDraw.Draw(large).line([(20, 30), (120, 200), (230, 90)], 255, 10)
    else:
        ImageDraw.Draw(large).ellipse((40, 50, 200, 190), 255)
    if how in ("blur", "box"):
        hard = np.pad(np.full((30, 20), 255, np.uint8), 17) if how == "box" else np.uint8(255) * DISC
        return ndimage.gaussian_filter(hard, 3 if how == "blur" else 0.6)
    return np.asarray(large.resize((64, 64), Image.LANCZOS if how == "lanczos" else Image.BOX))


@pytest.mark.parametrize("how", ["area", "lanczos", "stroke", "blur", "box"])
@pytest.mark.parametrize("form", ["grey", "colour", "layer", "float"])
def test_a_soft_edge_is_refused(tmp_path, how, form):
    soft = smoothed(how)
    pixels = {
        "grey": soft,
        "colour": np.dstack([soft, soft // 2, 0 * soft]),
        "layer": np.dstack([0 * soft, soft]),
        "float": soft / 255,
    }
    tifffile.imwrite(
        tmp_path / "a.tif", pixels[form], extrasamples=["unassalpha"] if form == "layer" else None
    )
    with pytest.raises(ValueError, match="soft edge"):
        read(tmp_path / "a.tif")


def test_thin_and_crowded_objects_are_no_soft_edge(tmp_path, random):
    outlined = 255 * DISC + 128 * (ndimage.binary_dilation(DISC) & ~DISC)
    seeds = random.random((64, 64)) < 0.15
    cells = ndimage.label(seeds)[0][tuple(ndimage.distance_transform_edt(~seeds, return_indices=True)[1])]
    speckled = np.pad(random.integers(200, size=(30, 30)), 17)
    for labels in (outlined, cells, speckled, ndimage.label(seeds)[0]):
        assert_array_equal(read(save(tmp_path / "a.png", labels.astype(np.uint16))), labels)


def extracted(tmp_path, images, masks, *options, status=0):
    job = ["extract", images, "--masks", masks, "--features", "intensity", "-o", tmp_path / "t.csv"]
    result = gputex(*job, *options, status=status)
    found = rows(tmp_path / "t.csv") if status < 2 else []
    return {row["file"]: int(row["object"]) for row in found}, result.stderr


def test_the_usual_names(tmp_path, random):
    masks = {
        "a.png": "a_mask.png",
        "b.png": "b-SEG.tif",
        "c.ome.tif": "c_cp_masks.png",
        "d.jpg": "d.jpg.png",
        "s/e.png": "s/mask_e.png",
        "f.png": "f.png",
    }
    for k, (image, mask) in enumerate(masks.items(), 1):
        save(tmp_path / "in" / image, texture(random, 1))
        save(tmp_path / "masks" / mask, np.uint8(k) * DISC)
    for other in ("f_mask.png", "sample-71.png"):
        save(tmp_path / "masks" / other, np.uint8(99) * DISC)
    save(tmp_path / "in/sample_71.png", texture(random, 1))
    found, said = extracted(tmp_path, tmp_path / "in", tmp_path / "masks", status=1)
    assert found == {image: k for k, image in enumerate(masks, 1)}
    assert "sample_71.png: there is no mask with its path and stem; the nearest is sample-71.png" in said


def test_masks_beside_their_images(tmp_path, random):
    for k, (image, mask) in enumerate([("a.png", "a_mask.png"), ("s/b.tif", "s/b.png")], 1):
        save(tmp_path / "in" / image, texture(random, 1))
        save(tmp_path / "in" / mask, np.uint8(k) * DISC)
    found = extracted(tmp_path, tmp_path / "in", tmp_path / "in", "--exclude", "s/*.png")[0]
    assert found == {"a.png": 1, "s/b.tif": 2}
    assert extracted(tmp_path, tmp_path / "in/a.png", tmp_path / "in")[0] == {"a.png": 1}


def test_pages_and_channels(tmp_path, random):
    image = save(tmp_path / "a.png", texture(random, 1))
    two = np.stack([DISC, ~DISC]).astype(np.uint8)
    (masks := tmp_path / "masks").mkdir()
    tifffile.imwrite(masks / "a.tif", two)
    assert "has 2 pages, but it has 1" in extracted(tmp_path, image, masks, status=2)[1]
    map_args = ["map", image, "--masks", masks, "--features", "glcm", "--tile", 8, "-o", tmp_path / "m.tif"]
    assert "has 2 pages" in gputex(*map_args, status=2).stderr
    tifffile.imwrite(masks / "a.tif", two, imagej=True, metadata={"axes": "CYX"})
    said = extracted(tmp_path, image, masks, status=2)[1]
    assert "it has 2 channels; save just one" in said
    assert "--channel" not in said


@pytest.mark.parametrize(("orientation", "shape"), [(3, (40, 64)), (6, (64, 64)), (8, (40, 64))])
def test_a_mask_drawn_on_the_stored_pixels(tmp_path, random, orientation, shape):
    stored = texture(random, 1, shape)
    exif = Image.Exif()
    mask = np.zeros(shape, np.uint8)
    exif[274] = orientation
    mask[:9, :20] = 1
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    masks = save(tmp_path / "masks/a.png", mask).parent

    def mean():
        return float(rows(tmp_path / "t.csv")[0]["intensity_mean"]) * 255

    said = extracted(tmp_path, tmp_path / "a.png", masks, status=2 if orientation == 8 else 0)[1]
    assert "a.png" in said
    assert "give --mask-orientation stored" in said
    if orientation != 8:
        assert_allclose(mean(), api.read_image(tmp_path / "a.png")[:9, :20].mean())
        assert (
            "stored" not in extracted(tmp_path, tmp_path / "a.png", masks, "--mask-orientation", "upright")[1]
        )
    assert "EXIF" not in extracted(tmp_path, tmp_path / "a.png", masks, "--mask-orientation", "stored")[1]
    assert_allclose(mean(), stored[:9, :20].mean())


def through_jpeg(pixels, quality):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("how", [50, 75, 95, "enlarged", "one of many"])
def test_soft_edges_in_disguise(tmp_path, how):
    if how == "enlarged":
        mask = np.kron(ndimage.gaussian_filter(np.uint8(255) * DISC, 0.6), np.ones((2, 2), np.uint8))
    elif how == "one of many":
        mask = np.tile(np.pad(np.full((14, 14), 255, np.uint8), 7), (8, 8))
        mask[:28, :28] = ndimage.gaussian_filter(mask[:28, :28], 0.8)
    else:
        mask = through_jpeg(np.uint8(255) * DISC, how)
    with (
        pytest.raises(ValueError, match="soft edge"),
        open_sources(save(tmp_path / "a.png", mask)) as sources,
    ):
        as_objects(next(sources)).read()


def test_membranes_and_thin_layers_are_objects(tmp_path):
    cells = np.hstack([DISC * (2 * k + 1) + ndimage.binary_erosion(DISC) for k in range(3)])
    layers = np.repeat([1, 2, 3, 4, 5], [20, 1, 20, 1, 22])[:, None] * np.ones(64, int)
    for labels in (cells, layers):
        assert_array_equal(read(save(tmp_path / "a.png", labels.astype(np.uint8))), labels)


def test_label_0_stays_background_beside_a_transparent_void(tmp_path):
    labels = np.where(DISC, 1, np.where(np.tri(64, k=40), 255, 0))
    palette = np.zeros((256, 3), np.uint8)
    palette[1] = (128, 0, 0)
    palette[255] = (224, 224, 192)
    assert_array_equal(read(write_palette(tmp_path / "a.png", labels, palette, transparency=255)), DISC)


def test_labels_of_two_bits_keep_their_numbers(tmp_path, random):
    labels = random_labels(random, 3).astype(np.uint8)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", *labels.shape[::-1], 1, dtype="uint8", nbits=2
    ) as out:
        out.write(labels, 1)
    assert_array_equal(read(tmp_path / "a.tif"), labels)


@pytest.mark.parametrize(("folder", "mask"), [("masks", DISC[..., None]), ("in", DISC)])
def test_arrays_as_masks(tmp_path, random, folder, mask):
    save(tmp_path / "in/a.png", texture(random, 1))
    (tmp_path / folder).mkdir(exist_ok=True)
    np.save(tmp_path / folder / "a.npy", 7 * mask)
    assert extracted(tmp_path, tmp_path / "in", tmp_path / folder)[0] == {"a.png": 7}
