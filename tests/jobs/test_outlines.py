import json

import numpy as np
import pytest
import shapely
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gputex as api
from gputex.pipeline.inputs import parts
from gputex.pipeline.running import units
from tests import drawings
from tests.textures import BLURS, gputex, rows, save, texture

MEANS = api.Recipe("intensity", value_range=(0, 1))


def patchwork(random, count=4, side=64):
    """An image with a row of squares for each texture, and a shape inside each square."""
    image = np.block([[texture(random, blur, (side, side)) for _ in range(count)] for blur in BLURS.values()])
    drawn = [
        (
            shapely.box(side * k, side * row, side * (k + 1), side * (row + 1)),
            {"class": name, "blur": BLURS[name]},
        )
        for row, name in enumerate(BLURS)
        for k in range(count)
    ]
    return image, drawn


def test_each_shape_is_a_row_with_its_attributes_even_where_it_overlaps_or_is_empty(tmp_path, random):
    image = texture(random, 1)
    boxes = [(2, 4, 40, 30), (20, 10, 60, 50), (5.1, 5.1, 5.2, 5.2), (900, 0, 910, 10)]
    drawn = [(shapely.box(*box), {"class": f"=c\xa0{k}", "file": k + 0.5}) for k, box in enumerate(boxes)]
    drawings.save_geojson(tmp_path / "masks/a.png.geojson", drawn)
    found = api.extract(
        api.Images(save(tmp_path / "a.png", image), tmp_path / "masks"), recipe=MEANS
    ).to_pandas()
    assert list(found.object) == [1, 2, 3, 4]
    assert list(found.structure) == list(found["class"]) == ["=c 0", "=c 1", "=c 2", "=c 3"]
    assert list(found.labels_file) == [0.5, 1.5, 2.5, 3.5]
    assert_allclose(
        found.intensity_mean, [image[4:30, 2:40].mean(), image[10:50, 20:60].mean(), np.nan, np.nan]
    )
    picked = api.Images(tmp_path / "a.png", tmp_path / "masks", structures=["=C 1"])
    assert list(api.extract(picked, recipe=MEANS).to_pandas().object) == [2]
    joined = api.Images(tmp_path / "a.png", tmp_path / "masks", mask_threshold=1)
    inside = np.zeros(image.shape, bool)
    inside[4:30, 2:40] = inside[10:50, 20:60] = True
    assert_allclose(api.extract(joined, recipe=MEANS).to_pandas().intensity_mean, [image[inside].mean()])


@pytest.mark.parametrize("spacing", [None, 20_000])
def test_tiles_of_shapes_in_strips_are_those_of_their_picture(
    tmp_path, random, monkeypatch, calls_of, spacing
):
    scene = drawings.save_raster(tmp_path / "a.tif", texture(random, 1, (200, 160)))
    drawn = [
        (shapely.box(*box), {"id": 1}) for box in [(10, 6, 90, 150), (100, 40, 150, 196), (0, 194, 20, 200)]
    ]
    shapes = drawings.save_layer(tmp_path / "a.shp", drawings.on_map(drawn))
    picture = save(tmp_path / "a_mask.png", api.read_mask(shapes, like=scene))
    recipe = api.Recipe("intensity", 16, spacing=spacing)
    expected = api.extract(api.Images(scene, picture), recipe=recipe).to_pandas()
    monkeypatch.setattr(parts, "PART_PIXELS", 6000)
    monkeypatch.setattr(units, "_MOST_BYTES", 1000)
    made = calls_of(units, "Part")
    found = api.extract(api.Images(scene, shapes), recipe=recipe).to_pandas()
    assert len(made) > 4 and set(found.object) == {1, 2, 3}
    columns = ["object", "intensity_mean"]
    assert_array_equal(found[columns], expected[columns])


def test_pictures_go_before_outlines_and_other_files_are_no_masks(tmp_path, random):
    for name in "abc":
        save(tmp_path / f"{name}.png", texture(random, 1))
        drawings.save_labelme(tmp_path / f"{name}.json", [(shapely.box(0, 0, 9, 9), {"class": "pit"})])
    save(tmp_path / "a_mask.png", np.full((64, 64), 7, np.uint8))
    drawings.save_json(tmp_path / "c.json", {"EchoTime": 0.03})
    written = api.extract(api.Images(tmp_path, tmp_path), recipe=MEANS)
    assert written.to_pandas()[["object", "label"]].to_numpy().tolist() == [[7, ""], [1, "pit"]]
    assert [(file, "there is no mask" in cause) for file, cause in written.failures] == [("c.png", True)]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.txt", "0 0.1 0.1 0.6 0.1 0.6 0.7", "YOLO"),
        ("via_region_data.json", '{"a.png1": {"regions": [{"shape_attributes": {}}]}}', "VIA"),
        ("a.labeling", "{}", "Labkit"),
        ("a.xml", "<annotation><object/></annotation>", "Pascal VOC"),
    ],
)
def test_other_formats_fail_by_their_names(tmp_path, random, name, content, kind):
    save(tmp_path / "in/a.png", texture(random, 1))
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks" / name).write_text(content)
    result = gputex("extract", tmp_path / "in", "--masks", tmp_path / "masks", "-o", "-", status=2)
    assert f"its mask {name}: gputex does not read {kind} files; export" in result.stderr


def test_a_coco_file_gives_the_classes_and_its_images_stay_apart(tmp_path, random):
    by_image = {}
    for k in range(5):
        image, by_image[f"/home/lab/set/{k}.png"] = patchwork(random, 2)
        save(tmp_path / f"in/{k}.png", image)
    images = api.Images(tmp_path / "in", drawings.save_coco(tmp_path / "instances.json", by_image))
    result = api.evaluate(images, degraded_copies=False)
    assert (result.correct, set(result.truth)) == (30, set(BLURS))
    assert len(set(zip(result.tested.rows.files, result.folds, strict=True))) == len(set(result.folds)) == 5


@pytest.mark.parametrize("scenes", [1, 2])
@pytest.mark.parametrize("labels", [{}, {"targets": ["blur"]}])
def test_the_tiles_of_a_shape_and_of_shapes_that_overlap_stay_in_one_fold(tmp_path, random, scenes, labels):
    for k in range(scenes):
        image, drawn = patchwork(random)
        drawings.save_raster(tmp_path / f"in/{k}.tif", image)
    drawn.append((shapely.box(0, 0, 64, 32), drawn[0][1]))
    shapes = drawings.save_layer(tmp_path / "fields.gpkg", drawings.on_map(drawn))
    images = api.Images(tmp_path / "in", shapes, **labels)
    result = api.evaluate(images, api.Recipe("glcm", 32), degraded_copies=False)
    numbers, folds = result.tested.rows.places["object"], result.folds
    assert len(numbers) == 50 * scenes and len(set(folds)) >= 4
    assert len(set(zip(np.where(numbers == 13, 1, numbers), folds, strict=True))) == 12
    assert "each kept whole" in result.protocol


def test_one_file_on_a_map_serves_the_scenes_that_it_meets(tmp_path, random):
    image, drawn = patchwork(random)
    for k in range(2):
        place = drawings.PLACE @ drawings.PLACE.translation(128 * k, 0)
        drawings.save_raster(tmp_path / f"in/{k}.tif", image[:128, 128 * k : 128 * k + 128], place)
    shapes = drawings.save_layer(
        tmp_path / "fields.shp", drawings.on_map([(own.buffer(-2), rest) for own, rest in drawn])
    )
    result = gputex(
        "extract", tmp_path / "in", "--masks", shapes, "--features", "intensity", "-o", tmp_path / "t.csv"
    )
    assert [int(row["object"]) for row in rows(tmp_path / "t.csv")] == [1, 2, 5, 6, 3, 4, 7, 8]
    assert "4 shapes of fields.shp lie on no image" in result.stderr


def test_the_attribute_of_the_classes_can_be_named(tmp_path, random):
    image, drawn = patchwork(random)
    scene = save(tmp_path / "a.png", image)
    shapes = drawings.save_geojson(
        tmp_path / "a.geojson",
        [(own, {"Kind": rest["class"] * (k > 0)}) for k, (own, rest) in enumerate(drawn)],
    )
    train = ("train", scene, "--masks", shapes, "--no-degraded-copies", "-o", tmp_path / "m.gputex")
    assert "name their attribute with --class-field" in gputex(*train, status=2).stderr
    assert (
        "no attribute sort for --class-field; they have Kind"
        in gputex(*train, "--class-field", "sort", status=2).stderr
    )
    assert "Left out 1 shapes that have no class" in gputex(*train, "--class-field", "kind").stderr
    found = api.predict(tmp_path / "m.gputex", api.Images(scene, shapes)).to_pandas()
    assert list(found.prediction[1:]) == list(found.Kind[1:])


def test_shapes_with_one_label_leave_the_classes_to_the_folders(tmp_path, random):
    for name, blur in BLURS.items():
        for k in range(2):
            save(tmp_path / f"{name}/{k}.png", texture(random, blur))
            drawings.save_labelme(
                tmp_path / f"{name}/{k}.json", [(shapely.box(4, 4, 60, 60), {"class": "lesion"})]
            )
    assert set(api.evaluate(api.Images(tmp_path, tmp_path), "glcm", degraded_copies=False).truth) == set(
        BLURS
    )


@pytest.fixture
def two_phases(tmp_path, random):
    for k in range(3):
        image = random.normal(70, 8, (96, 96))
        image[20:60, 10 + 8 * k : 50 + 8 * k] += 100
        save(tmp_path / f"in/{k}.png", image.astype(np.uint8))
        drawings.save_labelme(
            tmp_path / f"truth/{k}.json", [(shapely.box(10 + 8 * k, 20, 50 + 8 * k, 60), {"class": "pit"})]
        )
    lines = {"pit": [(15, 25), (45, 55)], "matrix": [(5, 80), (90, 70)]}
    drawings.save_qupath(
        tmp_path / "strokes/0.geojson",
        [(shapely.LineString(ends), {"class": name}) for name, ends in lines.items()],
    )
    return tmp_path


@pytest.mark.parametrize(
    ("option", "folder", "other"),
    [("--scribbles", "strokes", "matrix"), ("--labelled", "truth", "background")],
)
def test_lines_and_polygons_teach_a_segmenter_their_classes(two_phases, option, folder, other):
    given = (
        option,
        two_phases / folder,
        "--truth",
        two_phases / "truth",
        "--save-model",
        two_phases / "m.gputex",
    )
    summary = json.loads(
        gputex("segment", two_phases / "in", *given, "-o", two_phases / "out", "--json").stdout
    )
    assert summary["classes"] == api.load_model(two_phases / "m.gputex").classes == [other, "pit"]
    assert summary["iou"]["pit"] > 0.97 and summary["scored_share"] == 1
    assert (tifffile.imread(two_phases / "out/1.tif")[25:55, 23:53] == summary["labels"][1]).all()


def test_a_segmenter_takes_a_file_of_outlines_in_python(two_phases):
    model = api.ImageSegmenter(tile=24).fit([two_phases / "in/0.png"], [two_phases / "strokes/0.geojson"])
    assert model.stored().classes == ["matrix", "pit"]


def test_named_outlines_do_not_mix_with_numbered_pictures(two_phases):
    save(two_phases / "strokes/1.png", np.eye(96, dtype=np.uint8))
    result = gputex(
        "segment",
        two_phases / "in",
        "--scribbles",
        two_phases / "strokes",
        "-o",
        two_phases / "out",
        status=2,
    )
    assert "give all masks in one form" in result.stderr


def test_landsat_from_its_shapefile(shared, tmp_path):
    folder = shared / "data/landsat"
    scene, shapes = folder / "LE70220491999322EDC01_stack.gtif", folder / "training_data.shp"
    assert_array_equal(
        api.read_mask(shapes, like=scene) > 0, api.read_mask(folder / "training_data.gtif") > 0
    )
    bands = api.Recipe(channel="0-6")
    mapped = api.segment_image(scene, tmp_path / "map.tif", bands, scribbles=shapes)
    assert 0.005 < mapped.areas[mapped.layout.classes.index("water")] / 250**2 < 0.04
    assert api.evaluate(api.Images(scene, shapes), bands).correct >= 27
    assert api.extract(api.Images(scene, shapes), recipe=api.Recipe("intensity", channel="0-6")).rows == 30


@pytest.mark.parametrize("through", ["shapes", "label table", "features"])
def test_overlapping_shapes_stay_together_wherever_their_labels_come_from(tmp_path, random, through):
    for k in range(2):
        drawings.save_raster(tmp_path / f"in/{k}.tif", texture(random, 1, (96, 192)))
    places = [(32 * (k % 6) + shift, 32 * (k // 6), "ab"[k % 2]) for k in range(18) for shift in (0, 1)]
    drawn = [
        (shapely.box(x, y, x + 28, y + 28), {"class": name, "left": x, "top": y, "right": 1, "bottom": 1})
        for x, y, name in places
    ]
    images = api.Images(tmp_path / "in", drawings.save_layer(tmp_path / "a.gpkg", drawings.on_map(drawn)))
    if through == "label table":
        lines = (f"{k}.tif,{number},{name}" for k in range(2) for number, (*_, name) in enumerate(places, 1))
        (tmp_path / "t.csv").write_text("\n".join(["file,object,label", *lines]))
        images = api.Images(images.path, images.masks, tmp_path / "t.csv")
    elif through == "features":
        api.extract(images, tmp_path / "t.parquet", "glcm")
        images = api.Images(tmp_path / "t.parquet", label="class")
    result = api.evaluate(images, "glcm", degraded_copies=False)
    assert len(set(zip((result.tested.rows.places["object"] - 1) // 2, result.folds, strict=True))) == 18


def test_classes_that_are_numbers_keep_their_names(two_phases):
    drawn = [(shapely.box(15, 25, 45, 55), {"class": 0}), (shapely.box(5, 70, 90, 90), {"class": 1})]
    strokes = drawings.save_geojson(two_phases / "a.geojson", drawn)
    found = api.segment_image(two_phases / "in/0.png", two_phases / "out.tif", scribbles=strokes)
    assert found.layout.classes == ["0", "1"] and found.areas[0] == pytest.approx(1600, abs=40)


def test_each_split_has_its_own_coco_file(tmp_path, random):
    for k, split in enumerate(("train", "valid")):
        save(tmp_path / split / "a.png", texture(random, 1))
        drawings.save_coco(
            tmp_path / split / "_annotations.coco.json",
            {"a.png": [(shapely.box(k, 0, 9, 9), {"class": split})]},
        )
    assert list(api.extract(api.Images(tmp_path, tmp_path), recipe=MEANS).to_pandas().structure) == [
        "train",
        "valid",
    ]
