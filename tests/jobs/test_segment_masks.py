"""Segmenting with masks as people bring them: stacks, soft edges, voids, and truths that are named otherwise."""

import json

import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.metrics import jaccard_score

import gputex as api
from gputex.evaluation.segments import scores_of
from tests.models.test_shares import porous
from tests.textures import gputex, save, strokes_on, texture


@pytest.fixture
def pores(tmp_path, random):
    """Three images in the folder "in", and whether each pixel is a pore."""
    images, truths = zip(*(porous(random, 0.4, side=96) for _ in range(3)), strict=True)
    for k, image in enumerate(images):
        save(tmp_path / f"in/{k}.png", image)
    return np.array(truths) == 2


def run(folder, status=0, **options):
    """Segment the folder "in". An option whose value is a list of masks gets a folder of them."""
    arguments = []
    for name, value in options.items():
        for k, mask in enumerate(value if isinstance(value, list) else ()):
            save(folder / f"{name}/{k}.png", mask)
        arguments += [f"--{name.replace('_', '-')}", folder / name if isinstance(value, list) else value]
    result = gputex("segment", folder / "in", "-o", folder / "out", "--json", *arguments, status=status)
    return result.stderr, status < 2 and json.loads(result.stdout)


@pytest.mark.parametrize("pore", [1, 2])
def test_strokes_of_1_and_2_are_scored_over_all_pixels_of_a_binary_truth(tmp_path, pores, pore):
    strokes = strokes_on(np.where(pores[0], pore, 3 - pore))
    _, result = run(tmp_path, scribbles=[strokes], truth=list(np.uint8(pores)))
    found = np.array([tifffile.imread(tmp_path / f"out/{k}.tif") == pore for k in (1, 2)])
    assert result["iou"][str(pore)] == pytest.approx(jaccard_score(pores[1:].ravel(), found.ravel()))
    assert result["images"][2]["iou"][str(pore)] == pytest.approx(
        jaccard_score(pores[2].ravel(), found[1].ravel())
    )
    assert (result["scored_share"], result["method"], result["reach"]) == (1, "pixels", 3)
    assert result["held_out_strokes"] > 0.9


def test_finding_nothing_scores_nothing_and_errors_do_not_cancel():
    nothing = scores_of({"a": {0: np.array([90, 0]), 1: np.array([10, 0])}}, {"a": 100}, ["1", "2"], False)
    assert nothing.iou == {"1": 0.9, "2": 0}
    overlaps = {
        "a": {1: np.array([47, 3]), 2: np.array([0, 50])},
        "b": {1: np.array([50, 0]), 2: np.array([3, 47])},
    }
    scores = scores_of(overlaps, {"a": 100, "b": 300}, ["1", "2"], False)
    assert (scores.area_error["1"], scores.mean_absolute_area_error, scores.scored_share) == pytest.approx(
        (0, 0.03, 0.5)
    )


def test_a_bad_truth_costs_only_the_score(tmp_path, pores):
    truths = list(np.uint8(pores))
    truths[1], truths[2] = truths[1][1:], truths[2] + 6 * np.eye(96, dtype=np.uint8)
    said, result = run(tmp_path, labelled=list(np.uint8(pores)), truth=truths)
    assert "1.png is not scored: its mask 1.png has 95×96" in said
    assert "2.png is not scored: its --truth has classes that the model lacks: 6, 7" in said
    assert result["scored_images"] == 1 and all(image["pixels"] for image in result["images"])


def test_mirror_images_are_left_out_together(tmp_path, random):
    """The labels have nothing to do with the images, so only a leak can earn a score."""
    labels = []
    for k in (0, 2):
        image, drawn = texture(random, 1, (96, 96)), np.uint8(texture(random, 8, (96, 96)) > 128)
        save(tmp_path / f"in/{k}.png", image)
        save(tmp_path / f"in/{k + 1}.png", image[:, ::-1])
        labels += [drawn, drawn[:, ::-1]]
    _, result = run(tmp_path, labelled=labels[:3], truth=labels)
    assert result["scored_images"] == 4
    assert max(image["mean_iou"] for image in result["images"]) < 0.5


def test_a_number_for_each_cell_needs_a_threshold(tmp_path, pores):
    cells = [np.uint8(ndimage.label(mask)[0]) for mask in pores]
    assert "--mask-threshold 1" in run(tmp_path, 2, labelled=cells)[0]
    assert run(tmp_path, labelled=cells, mask_threshold=1)[1]["classes"] == ["0", "1"]


def test_soft_labels_and_truths_take_a_threshold(tmp_path, pores):
    soft = [np.uint8(ndimage.gaussian_filter(255.0 * mask, 1)) for mask in pores]
    assert "--mask-threshold 0.5" in run(tmp_path, 2, labelled=soft)[0]
    result = run(tmp_path, labelled=soft, truth=soft, mask_threshold=0.5)[1]
    assert result["classes"] == ["0", "1"] and result["mean_iou"] > 0.9


def test_255_beside_few_classes_is_settled_by_an_option(tmp_path, pores):
    labels = np.uint8(pores)
    labels[:, :24] = 255
    masks = {"labelled": list(labels), "truth": list(labels)}
    assert "--ignore-label 255" in run(tmp_path, 2, **masks)[0]
    result = run(tmp_path, **masks, ignore_label=255)[1]
    assert (result["classes"], result["scored_share"]) == (["0", "1"], 0.75)
    assert run(tmp_path, labelled=list(labels), ignore_label="none")[1]["classes"] == ["0", "1", "255"]


def test_files_of_one_bit_beside_files_of_0_and_1_are_refused(tmp_path, pores):
    save(tmp_path / "masks/0.png", np.uint8(pores[0]))
    Image.fromarray(pores[1]).save(tmp_path / "masks/1.png")
    assert "--mask-threshold 1" in run(tmp_path, 2, labelled=tmp_path / "masks")[0]


def test_strokes_on_a_copy_of_the_picture_are_refused(tmp_path, pores):
    copy = np.dstack([api.read_image(tmp_path / "in/0.png")] * 3)
    copy[10], copy[50] = (255, 0, 0), (0, 255, 0)
    assert "copy of the picture" in run(tmp_path, 2, scribbles=[copy])[0]


@pytest.mark.parametrize(("top", "dtype"), [(100, np.uint8), (4095, np.uint16), (100, np.float32)])
def test_a_share_of_the_full_scale_is_not_guessed(tmp_path, pores, top, dtype):
    soft = np.rint(ndimage.gaussian_filter(1.0 * top * pores[0], 1)).astype(dtype)
    tifffile.imwrite(tmp_path / "soft.tif", soft)
    with pytest.raises(ValueError, match=f"threshold={top / 2}"):
        api.read_mask(tmp_path / "soft.tif", threshold=0.5)
    assert_array_equal(api.read_mask(tmp_path / "soft.tif", threshold=top / 2), soft >= top / 2)


@pytest.mark.parametrize("side", [1, 2, 3, 5])
@pytest.mark.parametrize("blur", [0.4, 0.7, 1.5])
def test_a_tiny_soft_mask_is_refused(tmp_path, side, blur):
    mask = np.zeros((40, 40))
    mask[20 : 20 + side, 10 : 10 + side] = 255
    with pytest.raises(ValueError, match="soft edge"):
        api.read_mask(save(tmp_path / "a.png", np.uint8(ndimage.gaussian_filter(mask, blur))))


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_stack_is_segmented_together(tmp_path, random, calibrated):
    images, truths = map(
        np.array, zip(*(porous(random, share, side=96) for share in (0.4, 0.1, 0.7, 0.4, 0.3)), strict=True)
    )
    strokes = np.zeros_like(truths)
    strokes[1], strokes[3] = strokes_on(truths[1] == 1), 2 * strokes_on(truths[3] == 2)
    units = (
        {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um", "axes": "ZYX"}}
        if calibrated
        else {}
    )
    tifffile.imwrite(stack := tmp_path / "stack.tif", images, **units)
    for name, values in [("strokes", strokes), ("truth", truths), ("one", strokes[1])]:
        tifffile.imwrite(tmp_path / f"{name}.tif", values)
    command = ["segment", stack, "-o", out := tmp_path / "out.tif", "--json", "--scribbles"]
    result = json.loads(gputex(*command, tmp_path / "strokes.tif", "--truth", tmp_path / "truth.tif").stdout)
    labels = tifffile.imread(out)
    assert_allclose((labels == 2).mean(axis=(1, 2)), (truths == 2).mean(axis=(1, 2)), atol=0.03)
    assert result["images"][0]["pixels"]["2"] == (labels == 2).sum()
    assert result["scored_share"] == pytest.approx(3 / 5)
    assert tifffile.imread(tmp_path / "out.confidence.tif").shape == images.shape
    assert_array_equal(api.ImageSegmenter().fit([stack], [strokes]).predict(stack), labels)
    assert "--page" in gputex(*command, tmp_path / "one.tif", status=2).stderr


def test_the_confidence_is_that_of_the_label(tmp_path, pores):
    model = api.ImageSegmenter().fit([tmp_path / "in/0.png"], [pores[0]], labelled=True)
    api.segment_image(tmp_path / "in/1.png", tmp_path / "a.tif", model=model)
    expected = model.predict_proba(tmp_path / "in/1.png").max(axis=2)
    assert_allclose(tifffile.imread(tmp_path / "a.confidence.tif"), expected, atol=0.004)


def test_classes_are_found_in_all_images(tmp_path, random):
    for k, blur in enumerate((0.5, 0.5, 3, 0.5, 3)):
        save(tmp_path / f"in/{k}.png", texture(random, blur, (96 + 8 * k, 128)))
    images = run(tmp_path, classes=2)[1]["images"]
    shares = [image["pixels"]["1"] / sum(image["pixels"].values()) for image in images]
    assert_allclose(shares, [1, 1, 0, 1, 0], atol=0.02)


def test_a_failed_rerun_destroys_nothing(tmp_path, pores):
    run(tmp_path, labelled=list(np.uint8(pores)), save_model=tmp_path / "m")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    run(tmp_path, 2, model=tmp_path / "m", channel="rde")
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize(
    ("command", "theirs"),
    [
        ("segment in --classes 2 -o out", "out/0.overlay.png"),
        ("segment in --classes 2 -o out", "out/0.confidence.tif"),
        ("segment in --classes 2 -o out", "out/areas.csv"),
        ("segment in/0.png --classes 2 -o out/a.tif", "out/a.overlay.png"),
        ("map in/0.png --model m --stride 16 -o out/a.tif", "out/a.overlay.png"),
        ("map in/0.png --model m --stride 16 -o out/a.tif", "out/a.confidence.tif"),
        ("extract floats --features glcm -o out/a.csv", "out/a.csv.gputex.json"),
        ("demo -o out", "out/mosaic.png"),
    ],
)
def test_no_job_replaces_a_file_that_was_not_named(tmp_path, pores, monkeypatch, command, theirs):
    monkeypatch.chdir(tmp_path)
    if command.startswith("map"):
        gputex("segment", "in/0.png", "--classes", 2, "-o", "s.tif", "--save-model", "m")
    (tmp_path / "out").mkdir()
    (tmp_path / "floats").mkdir()
    tifffile.imwrite("floats/a.tif", np.float32(pores[0]) * 0.3)
    Figure().savefig(theirs, format="png")
    before = (tmp_path / theirs).read_bytes()
    assert "gputex did not write" in gputex(*command.split(), status=2).stderr
    assert (tmp_path / theirs).read_bytes() == before


def test_map_and_segment_number_and_colour_alike(tmp_path, random):
    image = save(tmp_path / "a.png", np.hstack([texture(random, blur, (96, 96)) for blur in (0.5, 3)]))
    gputex("segment", image, "--classes", 2, "-o", tmp_path / "s.tif", "--save-model", tmp_path / "m")
    gputex("map", image, "--model", tmp_path / "m", "--stride", 8, "--full-size", "-o", tmp_path / "m.tif")
    segmented, mapped = (np.array(Image.open(tmp_path / name)) for name in ("s.tif", "m.tif"))
    assert (segmented == mapped).mean() > 0.8
    assert Image.open(tmp_path / "s.tif").getpalette() == Image.open(tmp_path / "m.tif").getpalette()


def test_a_truth_of_255_is_matched_though_few_images_have_it():
    clean = {0: np.array([100, 0])}
    overlaps = {"a": clean, "b": clean, "c": {0: np.array([80, 0]), 255: np.array([10, 10])}}
    assert scores_of(overlaps, dict.fromkeys("abc", 100), ["0", "1"], False).iou["1"] == 0.5


def test_strokes_beside_labelled_images_have_their_classes(tmp_path, pores):
    labelled = list(np.uint8(pores))
    said, result = run(tmp_path, labelled=labelled, scribbles=[strokes_on(2 - pores[0])])
    assert "count as the labelled class 0" in said and result["classes"] == ["0", "1"]
    assert "and 0 with 2" in run(tmp_path, 2, labelled=labelled, scribbles=[255 * strokes_on(pores[0])])[0]


def test_a_volumes_mask_has_voxels_without_a_class(tmp_path, pores):
    nibabel = pytest.importorskip("nibabel")
    labels = np.float32(pores)
    labels[:, :10], labels[:, 10:20] = 255, np.nan
    images = np.array([api.read_image(tmp_path / f"in/{k}.png") for k in range(3)])
    for name, values in [("a", images), ("labels", labels)]:
        nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), tmp_path / f"{name}.nii")
    volume = api.Images(tmp_path / "a.nii", slices=True)
    result = api.segment_image(
        volume, tmp_path / "out.tif", labelled=tmp_path / "labels.nii", ignore_label=255
    )
    assert result.layout.classes == ["0", "1"]
    assert result.areas[1] / sum(result.areas) == pytest.approx(0.4, abs=0.01)
