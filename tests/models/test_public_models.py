"""The three models of Python, against the commands and inside scikit-learn."""

import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import gputex as api
from tests.models.test_pixels import micrograph, strokes_on
from tests.textures import class_folders, gputex, rows, save, texture

WIDTHS = {"coarse": 2.5, "fine": 0.5}


def labelled(random, count=6, shape=(48, 48)):
    names = np.repeat(list(WIDTHS), count)
    return np.array([texture(random, WIDTHS[name], shape) for name in names]), names


def colour(random, width):
    return np.dstack([texture(random, width, (48, 48)) for _ in range(3)])


@pytest.mark.parametrize("form", ["folder", "paths", "shuffled paths", "list", "stack", "pillow"])
def test_a_classifier_is_the_one_that_train_writes(tmp_path, random, form):
    paths = sorted(class_folders(tmp_path / "photos", random, 7).glob("*/*"))
    paths = list(random.permutation(paths)) if form == "shuffled paths" else paths
    arrays = list(map(api.read_image, paths))
    images = {"list": arrays, "stack": np.array(arrays), "pillow": list(map(Image.fromarray, arrays))}
    given = (images.get(form, paths), [path.parent.name for path in paths])
    api.ImageClassifier(C=10).fit(*([tmp_path / "photos"] if form == "folder" else given)).save(
        tmp_path / "a"
    )
    gputex("train", tmp_path / "photos", "-o", tmp_path / "b", "--C", "10")
    ours, theirs = (api.load_model(tmp_path / name).stored().arrays() for name in "ab")
    assert list(ours) == list(theirs) and "conditions_thresholds" in ours
    assert all(np.array_equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize("options", [{}, {"colour": True}, {"channel": "green", "features": "glcm"}], ids=str)
def test_colour_arrays_count_as_their_files_do(tmp_path, random, options):
    images = [colour(random, width) for width in np.repeat([2.5, 0.5], 4)]
    paths = [save(tmp_path / f"{k}.png", image) for k, image in enumerate(images)]
    of_arrays, of_files = (
        api.ImageClassifier(**options).fit(given, [*"aaaabbbb"]) for given in (images, paths)
    )
    expected = of_files.predict_proba(paths)
    for given in (images, np.array(images), paths):
        assert_allclose(of_arrays.predict_proba(given), expected, atol=1e-6)  # it has single precision
    assert_allclose(of_arrays.predict_proba(np.moveaxis(images, -1, 1), channel_axis=0), expected, atol=1e-6)


def test_the_luma_of_a_colour_file_keeps_its_depth(tmp_path, random):
    paths = [save(tmp_path / f"{k}.png", colour(random, 0.5 + k / 4)[: 48 - k]) for k in range(8)]
    lumas = list(map(api.read_image, paths))
    assert_array_equal(
        api.amt(lumas[0][5:], scales=[2]), api.amt(lumas[0][5:], scales=[2], value_range=(0, 255))
    )
    assert_allclose(
        api.GLCMFeatures().transform(lumas), api.extract(paths, recipe="glcm").to_pandas().iloc[:, 5:]
    )
    model = api.ImageRegressor("glcm").fit(lumas, np.arange(8))
    assert_allclose(model.predict(paths), model.predict(lumas))
    doubled = lumas[0].copy()
    doubled *= 0.5
    for changed in (lumas[0] / 2, doubled):
        with pytest.raises(ValueError, match="cannot be guessed"):
            api.amt(changed, scales=[2])


def test_a_regressor_is_the_one_that_train_writes(tmp_path, random):
    widths = np.linspace(0.5, 2.5, 10)
    images = [texture(random, width, (48, 48)) for width in widths]
    paths = [save(tmp_path / f"in/{k}.png", image) for k, image in enumerate(images)]
    table = tmp_path / "labels.csv"
    table.write_text(
        "file,width,batch\n" + "".join(f"{k}.png,{width!s},{k // 2}\n" for k, width in enumerate(widths))
    )
    theirs = api.train(
        api.Images(tmp_path / "in", labels=table, targets="width", group="batch"), tmp_path / "m"
    ).model
    ours = api.ImageRegressor().fit(images, widths, groups=np.arange(10) // 2)
    assert (type(theirs), theirs.predict(paths).shape) == (api.ImageRegressor, (10, 1))
    assert_array_equal(ours.predict(images), theirs.predict(paths)[:, 0])
    ours.save(tmp_path / "ours")
    assert_array_equal(api.load_model(tmp_path / "ours").predict(images), ours.predict(images))
    assert api.ImageRegressor("glcm").fit(images, np.c_[widths, widths**2]).predict(images).shape == (10, 2)


def test_it_answers_for_blurred_images_and_withholds_foreign_ones(random, caplog):
    images, names = labelled(random, 10)
    model = api.ImageClassifier().fit(images, names)
    new = [ndimage.gaussian_filter(texture(random, 2.5, (48, 48)), 1), np.zeros((48, 48), np.uint8)]
    assert model.predict(new).tolist() == ["coarse", ""]
    assert "they are blank" in caplog.text
    assert model.predict_proba(new)[1].tolist() == [0.5, 0.5] and "guard=False" in caplog.text
    assert all(model.set_params(guard=False).predict(new))


@pytest.mark.parametrize(
    ("labels", "withheld"), [((10, 2), -1), ((-1, 1), -2), ((3.0, 20.0), -1), ((True, False), -1)]
)
def test_classes_keep_their_type_in_a_file_too(tmp_path, random, labels, withheld):
    images, y = labelled(random)[0], np.repeat(labels, 6)
    api.ImageClassifier(class_weight={labels[0]: 2}, degraded_copies=False).fit(images, y).save(
        tmp_path / "m"
    )
    model = api.load_model(tmp_path / "m")
    assert_array_equal(model.predict(images), y, strict=True)
    assert_array_equal(model.classes_[model.predict_proba(images).argmax(axis=1)], y, strict=True)
    assert model.classes_.tolist() == sorted(labels)
    assert model.predict([images[0], 0 * images[0]]).tolist() == [labels[0], withheld]


def test_they_work_inside_scikit_learn(tmp_path, random):
    images, names = labelled(random)
    model = api.ImageClassifier(api.GLCMFeatures(), degraded_copies=False)
    assert is_classifier(model) and is_regressor(api.ImageRegressor())
    paths = [save(tmp_path / f"{k}.png", image) for k, image in enumerate(images)]
    groups = np.arange(12) // 2
    assert (
        cross_val_score(model, paths, names, cv=GroupKFold(3), groups=groups, params={"groups": groups}).min()
        == 1
    )
    unguarded = clone(model).set_params(guard=False)
    assert cross_val_score(unguarded, images, names == "fine", cv=2, scoring="roc_auc").min() == 1
    assert cross_val_predict(unguarded, list(images), names, cv=2, method="predict_proba").shape == (12, 2)
    search = GridSearchCV(model, {"C": [1, 10], "features__levels": [8, 16]}, cv=2).fit(images, names)
    assert search.best_score_ == 1 and search.best_estimator_.features.levels == 8
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(images), names)
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(images)

    widths = random.uniform(0.5, 2.5, 18)
    surfaces = [texture(random, width, (48, 48)) for width in widths]
    assert cross_val_score(api.ImageRegressor("glcm"), surfaces, widths, cv=3).min() > 0.7


def test_groups_reach_fit_where_metadata_are_routed(random, calls_of):
    images, names = labelled(random)
    fits, model = calls_of(api.ImageClassifier, "_source"), api.ImageClassifier("glcm", degraded_copies=False)
    with config_context(enable_metadata_routing=True):
        assert (
            cross_val_score(make_pipeline(model), images, names, cv=2, params={"groups": np.arange(12)}).min()
            == 1
        )
    assert [len(call[3]) for call in fits] == [6, 6]


def test_images_without_an_order_and_a_wrong_count_are_refused(tmp_path, random):
    images, names = labelled(random, 4, (64, 64))
    with pytest.raises(TypeError, match="in order"):
        api.ImageClassifier().fit(
            {save(tmp_path / f"{k}.png", image) for k, image in enumerate(images)}, names
        )
    with pytest.raises(ValueError, match="each of the 4 images"):
        api.ImageClassifier(tile=32, degraded_copies=False).fit(images, names).score(images[4:], names)


def test_volumes_are_learnt_from_arrays(random):
    volumes = [
        ndimage.gaussian_filter(random.random((20, 20, 20)), width) for width in np.repeat([0.5, 2], 4)
    ]
    model = api.ImageClassifier("glcm", volume=True).fit(volumes[1:-1], [*"aaabbb"])
    assert model.predict([volumes[0], volumes[-1]], guard=False).tolist() == ["a", "b"]


def test_a_fitted_classifier_serves_every_job(tmp_path, random):
    model = api.ImageClassifier(tile=32).fit(*labelled(random, 4, (64, 64)))
    assert repr(model) == "<ImageClassifier for coarse, fine, on tiles of 32 pixels>"
    scene = np.hstack([texture(random, width, (64, 64)) for width in WIDTHS.values()])
    path = save(tmp_path / "scene.png", scene)
    model.save(tmp_path / "m.gputex")
    gputex("predict", tmp_path / "m.gputex", path, "-o", tmp_path / "p.csv")
    expected = ["coarse", "coarse", "fine", "fine"] * 2
    assert [row["prediction"] for row in rows(tmp_path / "p.csv")] == expected
    assert api.predict(model, path).table["prediction"].to_pylist() == expected
    api.map_image(path, tmp_path / "m.tif", model=model, stride=32)
    assert tifffile.imread(tmp_path / "m.tif").tolist() == [[0, 0, 1, 1]] * 2
    api.segment_image(path, tmp_path / "s.tif", model=model)
    assert_array_equal(tifffile.imread(tmp_path / "s.tif"), api.segment(scene, model=model))
    assert model.score([scene[:, :64]], ["coarse"]) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda images, names: (images, names[1:]), "one entry for each of the 12 images"),
        (lambda images, names: (images, [None, *names[1:]]), "lacks the entry of image 0"),
        (lambda images, names: (images, np.linspace(0, 1, 12)), "ImageRegressor"),
        (lambda images, names: (images, None), "together with their labels"),
        (lambda images, names: (images[0], names), r"pass a single image as \[image\]"),
        (
            lambda images, names: ([np.dstack([image] * 5) for image in images], names),
            "5 channels.*channel_axis=0",
        ),
        (lambda images, names: ([images[0] / 2, *images[1:]], names), None),
    ],
)
def test_what_cannot_be_learnt_is_refused_with_its_cause(random, change, cause):
    with pytest.raises(api.InputError, match=cause or "differ in depth"):
        api.ImageClassifier("glcm").fit(*change(*labelled(random)))


@pytest.mark.parametrize("way", ["scribbles", "labelled", "tile", "classes"])
def test_a_segmenter_is_the_one_that_the_command_learns(tmp_path, random, way):
    (image, truth), new = micrograph(random, (128, 128)), micrograph(random, (128, 144))[0]
    mask = truth - 1 if way == "labelled" else strokes_on(truth)
    files = [
        save(tmp_path / f"{name}.png", values)
        for name, values in [("a", image), ("mask", mask), ("new", new)]
    ]
    options = {"tile": {"tile": 24}, "classes": {"classes": 2}}.get(way, {})
    taught = {"classes": 2} if way == "classes" else {way.replace("tile", "scribbles"): files[1]}
    recipe = api.Recipe(tile=options.get("tile"))
    api.segment_image(files[0], tmp_path / "a.tif", recipe, save_model=tmp_path / "theirs", **taught)
    api.segment_image(files[2], tmp_path / "new.tif", model=tmp_path / "theirs", guard=False)
    expected = tifffile.imread(tmp_path / "new.tif")
    for images, masks in [([image], [mask]), (files[:1], files[1:2]), ([image], files[1:2])]:
        segmenter = api.ImageSegmenter(guard=False, **options)
        segmenter.fit(images, None if way == "classes" else masks, labelled=way == "labelled").save(
            tmp_path / "ours"
        )
        assert_array_equal(segmenter.predict(new), expected, strict=True)
    loaded = api.load_model(tmp_path / "ours")
    assert isinstance(loaded, api.ImageSegmenter)
    assert_array_equal(loaded.predict(files[2], guard=False), expected)
    probabilities = segmenter.predict_proba(np.ma.masked_array(new, np.indices(new.shape)[1] >= 128))
    assert np.isnan(probabilities[:, 128:]).all()
    assert_allclose(probabilities[:, :128].sum(axis=2), 1, atol=1e-5)
    assert_array_equal(segmenter.classes_[segmenter.predict_proba(new).argmax(axis=2)], expected)


def test_a_segmenter_withholds_a_foreign_image_that_shares_a_margin_with_its_own(random):
    image, truth = micrograph(random, (192, 192))
    image[:32] = 0
    segmenter = api.ImageSegmenter().fit([image], [strokes_on(truth)])
    foreign = np.sort(image[32:], axis=None).reshape(160, 192)[random.permutation(160)]
    with pytest.raises(api.InputError, match="withheld as unfamiliar"):
        segmenter.predict(np.vstack([image[:32], foreign]))
    assert_array_equal(segmenter.predict(image * np.uint16(16)), segmenter.predict(image))


def test_a_class_of_one_image_is_predicted_too(random):
    images = [texture(random, 0.7), *(texture(random, 2) for _ in range(5))]
    model = api.ImageClassifier().fit(images, ["fine", *["coarse"] * 5])
    assert list(model.predict([texture(random, 0.7), texture(random, 2)], guard=False)) == ["fine", "coarse"]
