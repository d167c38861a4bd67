"""A segmenter measures shares that it has not seen, whatever the gain, and with a bar along the picture."""

import numpy as np
import pytest
import skimage.data
from imagecodecs import jpeg8_decode, jpeg8_encode
from numpy.testing import assert_array_equal
from scipy import ndimage

from gputex import ImageSegmenter, Recipe, read_mask, segment_image
from gputex.core.batch import ImageBatch
from gputex.pipeline.inputs.bars import box_between_bars
from tests.textures import strokes_on, texture


def porous(random, share, size=4, levels=(160, 80), side=192):
    """A noisy picture in which pores take this share; and its classes, 1 for the matrix and 2 for the pores."""
    field = ndimage.gaussian_filter(random.normal(size=(side, side)), size)
    truth = 1 + (field > np.quantile(field, 1 - share)).astype(np.uint8)
    shades = ndimage.gaussian_filter(np.array([0.0, *levels])[truth], 0.8)
    return (shades + random.normal(0, 12, truth.shape)).clip(0, 255).astype(np.uint8), truth


def learnt(random, labelled=True, **kind):
    images, truths = zip(*(porous(random, 0.2, **kind) for _ in range(2)), strict=True)
    return ImageSegmenter(backend="cpu").fit(
        images, truths if labelled else list(map(strokes_on, truths)), labelled=labelled
    )


@pytest.fixture(scope="module")
def model():
    return learnt(np.random.default_rng(1))


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("kind", [{"size": 3}, {"size": 7, "levels": (70, 150)}])
def test_every_share_is_measured_at_any_gain(random, labelled, kind):
    model = learnt(random, labelled, **kind)
    for share in (0, 0.02, 0.5, 0.8, 0.9):
        image, _ = porous(random, share, **kind)
        for changed in (image, 0.5 * image + 30, image.astype(np.uint16) * 200):
            assert (model.predict(changed) == 2).mean() == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("deviations", [(8, 25), (25, 8), (9, 16)])
def test_a_rough_phase_is_not_taken_for_a_higher_gain(random, deviations):
    def picture(share):
        truth = porous(random, share, size=12, side=320)[1]
        return random.normal(120, np.array([0, *deviations])[truth]).clip(0, 255).astype(np.uint8), truth

    model = ImageSegmenter(backend="cpu").fit(*zip(picture(0.2), picture(0.2), strict=True), labelled=True)
    assert (model.predict(picture(0)[0]) == 2).mean() < 0.03
    for share in (0.7, 0.8, 0.9):
        image, _ = picture(share)
        for changed in (image, 0.5 * image + 30):
            assert (model.predict(changed) == 2).mean() == pytest.approx(share, abs=0.03)


def test_gain_and_offset_change_next_to_no_label(model, random):
    image, _ = porous(random, 0.5)
    assert (model.predict(image) != model.predict(3.7 * image - 500)).mean() < 0.001


@pytest.mark.parametrize("name", ["brick", "camera"])
def test_a_large_picture_of_another_material_is_withheld(model, name):
    with pytest.raises(ValueError, match="unfamiliar"):
        model.predict(np.tile(getattr(skimage.data, name)(), (2, 2)))


def test_a_shared_margin_does_not_pass_for_a_training_image(random):
    image, truth = porous(random, 0.3)
    foreign = skimage.data.brick()[:192, :192].copy()
    foreign[:40] = image[:40]
    with pytest.raises(ValueError, match="unfamiliar"):
        ImageSegmenter(labelled=True).fit([image], [truth]).predict(foreign)


@pytest.mark.parametrize("value", [0, 120, 255])
@pytest.mark.parametrize("turns", range(4))
def test_a_bar_changes_no_label(model, random, value, turns):
    image, _ = porous(random, 0.4)
    bar = np.full((37, 192), value, np.uint8)
    bar[10:20, 20:90:2] = 200  # its text
    labels = np.rot90(model.predict(np.rot90(np.vstack([image, bar]), turns)), -turns)
    assert_array_equal(labels[:192], np.rot90(model.predict(np.rot90(image, turns)), -turns))
    assert not labels[192:].any()


def test_a_bar_is_found_in_a_jpeg_and_a_flat_background_is_none(random):
    def content(image):
        return box_between_bars(ImageBatch.of_planes(image).cropped, image.shape)

    image = np.vstack([porous(random, 0.4)[0][:189], np.zeros((43, 192), np.uint8)])
    assert content(jpeg8_decode(jpeg8_encode(image, 80))) == np.s_[0:189, 0:192]
    y, x = np.indices((192, 192)) - 96
    for specimen in (texture(random, 1, (192, 192)) * (np.hypot(y, x) < 80), np.uint8(y < 60) * 200):
        assert content(specimen) == np.s_[0:192, 0:192]


def test_a_bar_that_is_painted_as_a_class_is_labelled(random):
    image = np.vstack([texture(random, 1, (100, 128)), np.zeros((28, 128), np.uint8)])
    strokes = np.zeros(image.shape, np.uint8)
    strokes[50, 20:100], strokes[115, 20:100] = 1, 2
    assert (ImageSegmenter().fit([image], [strokes]).predict(image)[110:] == 2).all()


def test_a_stroke_corrects_what_labelled_images_teach(random):
    """Only the second image has a dark stain, which belongs to the matrix."""
    image, truth = porous(random, 0.2, levels=(200, 110))
    stained, _ = porous(random, 0.2, levels=(200, 110))
    stained[60:100, 60:100] = random.normal(30, 8, (40, 40)).clip(0)
    stroke = np.zeros_like(truth)
    stroke[70, 66:94] = 1
    plain = ImageSegmenter(guard=False).fit([image], [truth], labelled=True)
    corrected = ImageSegmenter().fit([image, stained], [truth, stroke], labelled=[True, False])
    assert (plain.predict(stained)[75:95, 65:95] == 2).all()
    assert (corrected.predict(stained)[75:95, 65:95] == 1).mean() > 0.95


def test_meaningless_strokes_earn_no_held_out_score(random):
    strokes = np.zeros((192, 192), np.uint8)
    for k, (y, x) in enumerate(np.ndindex(4, 4)):
        strokes[24 + 48 * y, 8 + 48 * x : 40 + 48 * x] = 1 + random.permutation(16)[k] % 2
    model = ImageSegmenter().fit([texture(random, 2, (192, 192))], [strokes])
    assert model.stored().held_out_strokes < 0.7


def test_the_water_of_a_landsat_scene_is_its_river(shared, tmp_path):
    folder = shared / "data/landsat"
    scene, polygons = folder / "LE70220491999322EDC01_stack.gtif", folder / "training_data.gtif"
    result = segment_image(scene, tmp_path / "a.tif", Recipe(channel=range(7)), scribbles=polygons)
    assert 0.005 < result.areas[1] / sum(result.areas) < 0.04
    assert (read_mask(tmp_path / "a.tif")[read_mask(polygons) == 2] == 2).mean() > 0.8


@pytest.mark.parametrize(("dark", "bright"), [(0.02, 0.5), (0.5, 0.02), (0, 0.4), (0.1, 0.8)])
def test_three_phases_keep_their_classes_when_one_is_rare(random, dark, bright):
    def picture(dark, bright):
        truth = np.where(porous(random, dark)[1] == 2, 0, porous(random, bright)[1])
        return ndimage.gaussian_filter(np.array([50.0, 120, 190])[truth], 0.8) + random.normal(
            0, 7, truth.shape
        ), truth

    model = ImageSegmenter(labelled=True).fit(*zip(picture(0.2, 0.2), picture(0.2, 0.2), strict=True))
    image, truth = picture(dark, bright)
    assert (model.predict(0.6 * image) == truth).mean() > 0.97


def test_a_scale_bar_on_the_picture_does_not_set_the_scale(random):
    kind = {"levels": (110, 60)}
    model = learnt(random, **kind)
    image, truth = porous(random, 0.5, **kind)
    image[170:178, 100:180] = 255
    assert (model.predict(image) == truth)[:160].mean() > 0.95
