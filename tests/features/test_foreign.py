"""The images that notebook users hold: Pillow's, tensors, DataArrays and paths."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gputex as api
from tests.textures import texture

USES = {
    "function": api.glcm_features,
    "list": lambda image: api.glcm_features([image, image]),
    "amt": lambda image: api.amt(image, scales=[1, 2]),
    "transformer": lambda image: api.GLCMFeatures().transform([image]),
    "map": lambda image: api.feature_map(image, "glcm", tile=16, stride=8),
    "regions": lambda image: api.region_features(image, np.tri(40, 48, dtype=int), "glcm")[1],
    "plot": lambda image: api.plot_ranklets(image, [4]).images[0].get_array().filled(9),
}


def with_shuffled_palette(grey, random):
    order = random.permutation(256).astype(np.uint8)
    image = Image.fromarray(order[grey])
    image.putpalette(np.argsort(order).repeat(3).astype(np.uint8).tobytes())
    return image


class Tensor:
    """As PyTorch's, which NumPy cannot take while it has a gradient or lies on a GPU."""

    def __init__(self, values, is_plain=False):
        self.dtype, self.ndim, self._values, self._is_plain = values.dtype, values.ndim, values, is_plain

    def detach(self):
        return self

    def cpu(self):
        return Tensor(self._values, is_plain=True)

    def numpy(self):
        assert self._is_plain
        return self._values


@pytest.mark.parametrize("use", USES.values(), ids=list(USES))
def test_each_kind_gives_what_its_pixels_give(random, use):
    xarray, grey = pytest.importorskip("xarray"), texture(random, 1, (40, 48))
    for image in (with_shuffled_palette(grey, random), Tensor(grey), xarray.DataArray(grey, dims=["y", "x"])):
        assert_array_equal(use(image), use(grey))
    with pytest.raises(TypeError, match=r"'a\.png' is a path.*read_image"):
        use(Path("a.png"))


def test_a_palette_shows_colours_but_numbers_labels(random):
    image = Image.fromarray(np.dstack([texture(random, 1) for _ in range(3)])).quantize(64)
    with pytest.raises(ValueError, match="looks like colour"):
        api.glcm_features(image)
    assert_array_equal(*(api.glcm_features(form, channel_axis=-1) for form in (image, image.convert("RGB"))))
    labels = np.tri(64, dtype=np.uint8) * 3
    assert api.region_features(texture(random, 1), with_palette(labels), "glcm")[0].tolist() == [3]


def with_palette(indices):
    (image := Image.fromarray(indices)).putpalette([200, 10, 10] * 256)
    return image


def test_transparent_pixels_do_not_count(random):
    grey, inside = texture(random, 1), np.tri(64, dtype=bool)
    image = Image.fromarray(np.dstack([grey, inside * np.uint8(255)]))
    expected = api.glcm_features(grey, mask=inside)
    assert_array_equal(api.glcm_features(image), expected)
    assert_array_equal(api.glcm_features(image.convert("RGBA"), channel_axis=-1), [expected] * 3)
    (keyed := Image.fromarray(grey)).info["transparency"] = int(grey[0, 0])
    assert_array_equal(api.glcm_features(keyed), api.glcm_features(grey, mask=grey != grey[0, 0]))


def test_a_data_arrays_names_say_which_axes_are_space(random):
    xarray, frames = pytest.importorskip("xarray"), texture(random, 1, (5, 40, 48))
    series = xarray.DataArray(frames, dims=["time", "y", "x"]).transpose("y", "x", "time")
    assert_array_equal(api.glcm_features(series), api.glcm_features(frames))
    assert_array_equal(api.GLCMFeatures().transform(series), api.GLCMFeatures().transform(frames))
    assert_array_equal(
        api.glcm_features(series, mask=series > 60), api.glcm_features(frames, mask=frames > 60)
    )
    assert_array_equal(api.glcm_features(series, channel_axis=-1), api.glcm_features(frames))
    assert_array_equal(
        api.glcm_features(series.expand_dims(band=2), channel_axis=0)[:, 1], api.glcm_features(frames)
    )


@pytest.mark.parametrize("form", ["named", "transposed", "plain"])
def test_a_mask_follows_its_data_arrays_axes(random, form):
    xarray, grey, inside = pytest.importorskip("xarray"), texture(random, 1), np.tri(64, k=9, dtype=np.uint8)
    places = {"y": np.arange(64)[::-1], "x": np.arange(64)}
    image, named = (xarray.DataArray(values, places, ["y", "x"]).T for values in (grey, inside))
    mask = {"named": named, "transposed": named.T, "plain": named.values}[form]
    assert_array_equal(api.glcm_features(image, mask=mask), api.glcm_features(grey, mask=inside))
    assert_array_equal(api.amt(image, 2, [1], mask=mask), api.amt(grey, 2, [1], mask=inside))
    assert_array_equal(
        api.region_features(image, mask, "glcm")[1], api.region_features(grey, inside, "glcm")[1]
    )
    assert api.feature_map(image, "glcm", tile=32, stride=32).dims[:2] == ("y", "x")
    with pytest.raises(ValueError, match="different coordinates along 'y'"):
        api.glcm_features(image, mask=named.sortby("y"))


@pytest.mark.parametrize("key", ["_FillValue", "nodata"])
def test_a_data_arrays_nodata_does_not_count(random, key):
    xarray, values = pytest.importorskip("xarray"), random.random((40, 48), np.float32)
    inside = np.tri(40, 48, dtype=bool)
    image = xarray.DataArray(np.where(inside, values, -9999.9), dims=["y", "x"], attrs={key: -9999.9})
    assert_array_equal(api.glcm_features(image), api.glcm_features(values, mask=inside))


def test_spectra_of_one_class_share_a_colour(random):
    ax = api.plot_amt(random.random((4, 2, 3, 5)), names=["b", "a", "b", "a"])
    colours = [str(line.get_color()) for line in ax.lines]
    assert colours[0] == colours[2] != colours[1] == colours[3]
    assert [text.get_text().strip() for text in (ax.get_legend() or ax.figure.legends[0]).texts] == ["b", "a"]


def test_a_data_arrays_map_has_names_and_coordinates(random):
    xarray, bands = pytest.importorskip("xarray"), texture(random, 1, (2, 40, 48))
    places = {"band": ["red", "nir"], "y": 5000 - 10.0 * np.arange(40), "x": 300 + 10 * np.arange(48)}
    crs = {"spatial_ref": ((), 0, {"crs_wkt": "a CRS", "GeoTransform": "295 10 0 5005 0 -10"})}
    scene = xarray.DataArray(bands, places | crs, list(places))
    mapped = api.feature_map(scene, "glcm", tile=16, stride=8, channel_axis=0, columns=["*_0_contrast"])
    assert mapped.dims == ("y", "x", "band", "feature")
    tile = scene.sel(band="nir")[8:24, 16:32]
    at_centre = mapped.sel(y=tile.y.mean(), x=tile.x.mean(), band="nir", feature="glcm_d1_0_contrast")
    names = api.GLCMFeatures().fit([tile]).get_feature_names_out().tolist()
    assert at_centre.item() == pytest.approx(
        api.glcm_features(tile).ravel()[names.index("glcm_d1_0_contrast")]
    )
    assert mapped.spatial_ref.attrs == {"crs_wkt": "a CRS"}

    joined = api.feature_map(scene, api.GLCMFeatures(channel_axis=0), tile=15, stride=8)
    assert joined.feature.values.tolist() == [f"c{k}_{name}" for k in range(2) for name in names]
    assert api.feature_map(xarray.DataArray(bands[0]), "glcm", tile=15, stride=8).dim_0[1] == 15
