"""Segmenting folders: learning from several images, areas, scores, the guard and resuming."""

import csv
import json
from functools import partial

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.metrics import jaccard_score

import gputex as api
from gputex.io.maps.layout import class_colours
from gputex.jobs import segment_files
from tests.io.test_rasters import PLACED, write
from tests.textures import gputex, micrograph, save, strokes_on, texture

VALUES = np.array([0, 0, 255, 7], np.uint8)
"""What the labelled masks call the three classes."""


def rows_of(folder):
    return list(csv.DictReader((folder / "areas.csv").read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def alloy(tmp_path_factory):
    """Three images with their truth, and a model of the first two."""
    root, random = tmp_path_factory.mktemp("alloy"), np.random.default_rng(5)
    for name in ("a", "b", "more/c"):
        image, truth = micrograph(random)
        save(root / f"images/{name}.png", image)
        save(root / f"truth/{name}.png", VALUES[truth])
        if name != "more/c":
            save(root / f"labelled/{name}_mask.png", VALUES[truth])
    gputex(
        "segment",
        root / "images",
        "--labelled",
        root / "labelled",
        "-o",
        root / "out",
        "--save-model",
        root / "m",
    )
    return root


def test_a_folder_gives_labels_pictures_and_areas(alloy):
    rows = rows_of(alloy / "out")
    assert [(row["file"], row["class"]) for row in rows[-3:]] == [
        ("more/c.png", k) for k in ("0", "7", "255")
    ]
    for row in rows:
        labels = tifffile.imread(alloy / "out" / row["file"].replace(".png", ".tif"))
        truth = api.read_image(alloy / "truth" / row["file"])
        assert int(row["pixels"]) == (labels == int(row["class"])).sum()
        assert float(row["share"]) == pytest.approx((truth == int(row["class"])).mean(), abs=0.01)
    assert Image.open(alloy / "out/more/c.overlay.png").height > 192
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open(alloy / "out/a.tif") as file:
        assert (file.nodata, file.colormap(1)[7][:3]) == (254, (255, 127, 14))


def test_only_images_that_took_no_part_are_scored(alloy, tmp_path):
    options = ["--truth", alloy / "truth", "-o", tmp_path, "--json"]
    result = gputex("segment", alloy / "images", "--model", alloy / "m", *options)
    found, truth = tifffile.imread(tmp_path / "more/c.tif"), api.read_image(alloy / "truth/more/c.png")
    expected, scores = jaccard_score(truth.ravel(), found.ravel(), average=None), json.loads(result.stdout)
    assert scores["iou"] == pytest.approx(dict(zip(("0", "7", "255"), expected, strict=True)))
    assert scores["mean_iou"] == pytest.approx(expected.mean())
    assert scores["area_error"]["7"] == pytest.approx((found == 7).mean() - (truth == 7).mean())
    assert "2 images cannot be scored" in result.stderr


def test_learning_by_heart_earns_no_score(tmp_path, random):
    """The labels have nothing to do with the images. One image is there twice."""
    for names in ("a", "bc"):
        image, labels = texture(random, 1, (96, 96)), (texture(random, 8, (96, 96)) > 128).astype(np.uint8)
        for name in names:
            save(tmp_path / f"in/{name}.png", image)
            save(tmp_path / f"in/drawn/{name}.png", labels)
    drawn = tmp_path / "in/drawn"
    result = api.segment_folder(tmp_path / "in", tmp_path / "out", labelled=drawn, truth=drawn)
    assert (tifffile.imread(tmp_path / "out/b.tif") == labels).mean() > 0.9
    assert (len(result.images), result.scores.images) == (3, 3)
    assert result.scores.mean_iou < 0.5


def test_the_guard_withholds_what_it_does_not_know(alloy, tmp_path, random):
    image, folder = api.read_image(alloy / "images/more/c.png"), tmp_path / "in"
    save(folder / "brighter.png", image.astype(np.uint16) * 16 + 1000)
    save(folder / "foreign.png", texture(random, 3, (192, 192)))
    save(folder / "blank.png", image * 0)
    save(folder / "tiny.png", image[:30, :30])
    (folder / "broken.png").write_bytes(b"\x89PNG")
    command = ["segment", folder, "--model", alloy / "m", "-o", out := tmp_path / "out"]
    gputex(*command, "--no-guard", status=1)
    before = {path.name: path.read_bytes() for path in out.glob("*.tif")}
    assert len(before) == 8
    said = gputex(*command, status=1).stderr
    assert "Withheld 3 of 4 images" in said and "failed: broken.png" in said
    notes = {row["file"]: row["note"].partition(":")[0] for row in rows_of(out)}
    assert notes == {
        "blank.png": "unfamiliar",
        "brighter.png": "",
        "foreign.png": "unfamiliar",
        "tiny.png": "too small",
    }
    assert "3 images got no labels now, and keep those of an earlier run" in said
    assert before == {path.name: path.read_bytes() for path in out.glob("*.tif")}
    assert_array_equal(tifffile.imread(out / "brighter.tif"), tifffile.imread(alloy / "out/more/c.tif"))
    one = gputex(
        "segment", folder / "foreign.png", "--model", alloy / "m", "-o", tmp_path / "one.tif", status=2
    )
    assert "--no-guard" in one.stderr and not (tmp_path / "one.tif").exists()


def test_a_model_of_tiles_makes_the_checks_of_a_map(tmp_path, random):
    for name, blur in [("fine", 0.5), ("coarse", 2.5)]:
        for k in range(4):
            save(tmp_path / f"photos/{name}/{k}.png", texture(random, blur).astype(np.uint16) * 8)
    gputex("train", tmp_path / "photos", "--features", "glcm", "-o", model := tmp_path / "m")
    scene = np.hstack([texture(random, blur, (96, 128)) for blur in (0.5, 2.5)]).astype(np.uint16) * 8
    command = ["--model", model, "-o", tmp_path / "s.tif", "--tile"]
    gputex("segment", save(tmp_path / "same.png", scene), *command, 64)
    assert "far smaller" in gputex("segment", tmp_path / "same.png", *command, 8, status=2).stderr
    assert (
        "out of range"
        in gputex("segment", save(tmp_path / "gain.png", scene * 16), *command, 64, status=2).stderr
    )


def test_it_resumes(alloy, tmp_path, calls_of):
    def stop(stage, done, total):
        if (stage, done) == ("segment", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.segment_folder(
            alloy / "images", tmp_path, model=alloy / "m", resources=api.Resources(n_jobs=1, progress=stop)
        )
    (tmp_path / "b.tif").unlink()
    opened = calls_of(segment_files.ImageLabelling, "write")
    api.segment_folder(alloy / "images", tmp_path, model=alloy / "m")
    assert {call[1].name for call in opened} - {"more/c.png"} == {"b.png"}
    assert rows_of(tmp_path) == rows_of(alloy / "out")


def test_a_cluster_gives_the_same_files(alloy, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**local, silence_logs=50) as cluster:
        where = api.Resources("cpu", scheduler=cluster.scheduler_address)
        api.segment_folder(alloy / "images", tmp_path, model=alloy / "m", resources=where)
    assert rows_of(tmp_path) == rows_of(alloy / "out")


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_labels_keep_the_calibration_and_pictures_the_colours(tmp_path, random, kind):
    image, truth = micrograph(random)
    red = np.dstack([image, image // 4, image // 4])
    calibration = {
        "imagej": {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}},
        "ome": {"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}},
    }
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", red, photometric="rgb", **calibration[kind])
    save(tmp_path / "in/a_scribbles.png", strokes_on(truth))
    gputex("segment", tmp_path / "in", "--scribbles", tmp_path / "in", "-o", out := tmp_path / "out")
    with tifffile.TiffFile(out / "a.tif") as file:
        assert (file.imagej_metadata["unit"], file.pages[0].resolution) == ("micron", (4, 4))
    assert_array_equal(api.read_image(out / "a.tif"), tifffile.imread(out / "a.tif"))
    for row in rows_of(out):
        assert (float(row["area"]), row["unit"]) == (pytest.approx(int(row["pixels"]) * 0.00025**2), "mm²")
    shown = np.asarray(Image.open(out / "a.overlay.png"))[:768:4, :768:4].astype(int)
    assert np.median(abs(shown - 0.7 * red - 0.3 * class_colours(3)[truth - 1])) < 1


def test_the_bands_of_a_scene_keep_their_meaning(tmp_path, random):
    """The second scene shows only the class that is darker in every band."""
    is_bright = np.tile(np.arange(400) < 150, (128, 1))
    (tmp_path / "in").mkdir()
    for name, where in [("a", is_bright), ("b", is_bright & False)]:
        bands = random.normal(1000, 60, (5, 128, 400)) + 400 * where
        write(tmp_path / f"in/{name}.tif", bands.astype(np.uint16), **PLACED)
    save(tmp_path / "strokes/a.png", strokes_on(1 + is_bright))
    gputex(
        "segment",
        tmp_path / "in",
        "--scribbles",
        tmp_path / "strokes",
        "--channel",
        "all",
        "-o",
        tmp_path / "out",
    )
    assert (tifffile.imread(tmp_path / "out/b.tif") == 1).mean() > 0.99


def test_clear_errors(alloy, tmp_path):
    images, model, truth = (
        alloy / "images",
        ["--model", alloy / "m"],
        api.read_image(alloy / "truth/more/c.png"),
    )
    one, out = [images / "more/c.png", "-o", tmp_path / "s.tif"], ["-o", tmp_path / "out"]
    save(tmp_path / "small/a.png", truth[1:])
    save(tmp_path / "t.png", truth)
    for arguments, cause in [
        ([*one, *model, "--ignore-label", "void"], "--ignore-label takes a whole number"),
        ([images, *out, "--scribbles", tmp_path / "small"], "a.png: its mask a.png has 191×192 pixels"),
        ([images, *out, "--scribbles", tmp_path / "t.png"], "--scribbles takes a folder of masks"),
        ([images, *out, "--labelled", alloy / "labelled", "--tile", 32], "learnt pixel by pixel"),
        ([images, *model, "-o", tmp_path / "s.tif"], "go into a folder"),
        ([alloy / "truth", *model, "--tile", 32, *out], "brings its own settings"),
    ]:
        assert cause in gputex("segment", *arguments, status=2).stderr
    assert not list(tmp_path.rglob("*.tif"))
    assert (
        "done by segment" in gputex("predict", alloy / "m", images, "-o", tmp_path / "p.csv", status=2).stderr
    )
    flat = [images, "--exclude", "more/*", "--masks", alloy / "labelled", "--tile", 32, "-o", tmp_path / "m"]
    assert "gputex segment with --labelled" in gputex("train", *flat, status=2).stderr


def test_no_input_is_replaced(alloy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", api.read_image(alloy / "images/a.png"))
    said = gputex("segment", tmp_path, "--model", alloy / "m", "-o", tmp_path, status=2).stderr
    assert "would replace one of the inputs" in said


@pytest.mark.parametrize(
    ("name", "way", "least"),
    [
        ("superalloy", "scribbles", 0.67),
        ("superalloy", "labelled", 0.89),
        ("oxide", "scribbles", 0.76),
        ("oxide", "labelled", 0.83),
    ],
)
def test_real_micrographs(shared, tmp_path, name, way, least):
    folder = shared / "data/micrographs" / name
    paint = {way: folder / ("train-truth" if way == "labelled" else "train-strokes")}
    model = api.segment_folder(folder / "train", tmp_path / "train", **paint).model
    scores = api.segment_folder(
        folder / "test", tmp_path / "test", model=model, truth=folder / "test-truth"
    ).scores
    assert scores.images == len(list((folder / "test").iterdir()))
    assert scores.mean_iou >= least
    assert way == "scribbles" or scores.mean_absolute_area_error < {"superalloy": 0.005, "oxide": 0.02}[name]


@pytest.mark.parametrize("way", ["clusters", "colours"])
@pytest.mark.parametrize("values", [(1, 2), (2, 1), (0, 255)])
def test_classes_are_matched_to_a_truth_with_other_names(tmp_path, random, values, way, caplog):
    for name in "ab":
        save(
            tmp_path / f"{name}.png",
            np.hstack([texture(random, 0.5, (128, 128)), texture(random, 3, (128, 96))]),
        )
    options = {"classes": 2}
    if way == "colours":
        layer = np.zeros((128, 224, 4), np.uint8)
        layer[20:100, 60], layer[20:100, 180] = (255, 0, 0, 255), (0, 0, 255, 255)
        strokes = save(tmp_path / "strokes.png", layer)
        options = {
            "model": api.segment_image(tmp_path / "b.png", tmp_path / "out.tif", scribbles=strokes).model
        }
    scored = partial(api.segment_image, tmp_path / "a.png", tmp_path / "out.tif", guard=False, **options)
    truth = np.repeat([np.repeat(np.uint8(values), [128, 96])], 128, axis=0)
    scores = scored(truth=save(tmp_path / "truth.png", truth)).scores
    assert scores.true_share["1" if way == "clusters" else "#ff0000"] == 128 / 224
    assert scores.mean_iou > 0.9

    truth[:2] = [[7], [8]]
    assert scored(truth=save(tmp_path / "truth.png", truth)).scores is None
    assert "classes that the model lacks" in caplog.text


def test_a_folder_of_results_replaces_no_file_of_the_users(alloy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", original := np.eye(9, dtype=np.uint16))
    with pytest.raises(ValueError, match="which gputex did not write"):
        api.segment_folder(alloy / "images", tmp_path, model=alloy / "m")
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), original)


@pytest.fixture
def stripes(tmp_path, random):
    """Two images of two textures, and the class of each pixel."""
    for name in "ab":
        save(tmp_path / f"in/{name}.png", np.hstack([texture(random, blur, (64, 64)) for blur in (0.5, 3)]))
    (tmp_path / "masks").mkdir()
    return np.indices((64, 128))[1] // 64


def learnt_classes(folder):
    return api.segment_folder(folder / "in", folder / "out", labelled=folder / "masks").model.classes


@pytest.mark.parametrize("mode", ["RGB", "L", "P"])
def test_a_class_is_one_colour_in_all_masks(tmp_path, stripes, mode):
    save(tmp_path / "masks/a.png", np.uint8([(255, 255, 255), (255, 0, 0)])[stripes])
    Image.new("RGB", (128, 64), "white").convert(mode).save(tmp_path / "masks/b.png")
    assert learnt_classes(tmp_path) == ["#ff0000", "#ffffff"]


def test_palettes_that_disagree_are_refused(tmp_path, stripes):
    for name, numbers, palette in [
        ("a", stripes, [255, 0, 0, 0, 255, 0]),
        ("b", 1 - stripes, [0, 255, 0, 255, 0, 0]),
    ]:
        picture = Image.fromarray(numbers.astype(np.uint8))
        picture.putpalette(palette)
        picture.save(tmp_path / f"masks/{name}.png")
    with pytest.raises(ValueError, match=r"palettes of .* differ"):
        learnt_classes(tmp_path)


@pytest.mark.parametrize("nodata", [np.uint8(255), np.float32("nan")])
def test_a_masks_nodata_is_no_class(tmp_path, stripes, nodata):
    labels = (stripes + 1).astype(nodata.dtype)
    labels[:20] = nodata
    tags = [(42113, "s", 0, "255")] * (nodata.dtype == np.uint8)
    tifffile.imwrite(tmp_path / "masks/a.tif", labels, extratags=tags)
    assert learnt_classes(tmp_path) == ["1", "2"]


def test_clusters_come_from_the_images_that_can_be_read(tmp_path, stripes):
    (tmp_path / "in/0.png").write_bytes((tmp_path / "in/a.png").read_bytes()[:500])
    result = api.segment_folder(tmp_path / "in", tmp_path / "out", classes=2)
    assert ([file for file, _ in result.failures], len(result.images)) == (["0.png"], 2)


def test_masks_of_one_name_in_several_folders_all_count(tmp_path, random):
    stripes = np.indices((64, 128))[1] // 64
    for folder, second in [("a", (255, 0, 0)), ("b", (255, 255, 255))]:
        save(
            tmp_path / f"in/{folder}/0.png", np.hstack([texture(random, blur, (64, 64)) for blur in (0.5, 3)])
        )
        save(tmp_path / f"masks/{folder}/0.png", np.uint8([(255, 255, 255), second])[stripes])
    assert learnt_classes(tmp_path) == ["#ff0000", "#ffffff"]
