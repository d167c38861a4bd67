import io
import json
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

from gputex import Resources, load_model, segment_image
from gputex.features.transformers import as_transformer

DATA = Path(__file__).parents[1] / "data"
FURTHER = {
    "channels": (("red", "green", "blue"), False, None),
    "segment": (None, True, None),
    "volumes": (None, False, 1.5),
}


def samples():
    """Three textures in integer arithmetic, so that they are the same with every version of every library."""
    y, x = np.indices((3, 32, 32))[1:]
    noise = (x * 7919 + y * 104729 + x * y * 31) ** 2 // 97 % 64
    return (noise + np.array([x[0] // 2 % 2, y[0] // 8 % 2, (x + y)[0] // 4 % 2]) * 120).astype(np.uint8)


def test_version_1_files_still_predict(backend, monkeypatch):
    expected = json.loads((DATA / "version-1.json").read_text())
    classifier, regression = (
        load_model(DATA / "classifier-1.gputex"),
        load_model(DATA / "regression-1.gputex"),
    )
    assert (classifier.tile, classifier.stored().origin.depths, regression.targets) == (
        32,
        ("8-bit",),
        ("period", "grain"),
    )
    monkeypatch.setenv("GPUTEX_BACKEND", backend)
    assert classifier.predict(samples()).tolist() == expected["classes"]
    scores = classifier.stored().fitted.examine(as_transformer(classifier.features).transform(samples()))[0]
    assert_allclose(scores, expected["scores"], atol=1e-6)
    assert_allclose(regression.predict(samples()), expected["values"], atol=1e-4)


def test_another_depth_needs_its_range():
    model, deep = load_model(DATA / "regression-1.gputex"), samples().astype(np.uint16) * 257
    with pytest.raises(ValueError, match="are 16-bit, but the model was trained on 8-bit"):
        model.predict(list(deep))
    assert_allclose(model.predict(deep, value_range=(0, 65535)), model.predict(samples()), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        *product(["svm", "kernel", "npls"], [2, 3]),
        ("reduced-svm", 3),
        ("reduced-kernel", 3),
        ("svm", 4),
        ("kernel", 4),
    ],
)
def test_files_from_version_2_on_still_predict(backend, monkeypatch, name, version):
    expected = json.loads((DATA / f"version-{version}.json").read_text())[name]
    model = load_model(DATA / f"{name}-{version}.gputex")
    monkeypatch.setenv("GPUTEX_BACKEND", backend)
    found = model.predict_columns([*samples(), samples()[0, :20, :20], 0 * samples()[0]])
    assert (model.kind, list(found)) == (name.removeprefix("reduced-"), list(expected))
    for column, values in found.items():
        assert values.tolist() == pytest.approx(expected[column], abs=1e-4, nan_ok=True)


def scene():
    """The three textures side by side, and their labels."""
    image = np.hstack(np.tile(samples(), (2, 2)))
    return image, (1 + np.indices(image.shape)[1] // 64).astype(np.uint8)


@pytest.mark.parametrize("name", ["pixels", "shared-ranks"])
def test_version_3_files_of_pixels_still_segment(tmp_path, backend, name):
    image, truth = scene()
    tifffile.imwrite(tmp_path / "in.tif", image)
    model = load_model(DATA / f"{name}-3.gputex")
    segment_image(tmp_path / "in.tif", tmp_path / "out.tif", model=model, resources=Resources(backend))
    assert (model.kind, bool(model.stored().tables)) == ("pixels", name == "shared-ranks")
    assert (tifffile.imread(tmp_path / "out.tif") == truth).mean() > 0.999


@pytest.mark.parametrize("name", ["pixels", "tiles"])
def test_version_4_segmenters_still_segment(backend, name):
    expected = json.loads((DATA / "version-4.json").read_text())[name]
    model = load_model(DATA / f"{name}-4.gputex").set_params(backend=backend)
    assert model.classes_.tolist() == expected["classes"]
    across_a_border = model.predict_proba(scene()[0][::-1])[30, 58:70]
    assert_allclose(across_a_border, expected["probabilities"], atol=2e-3)


def test_version_4_files_keep_their_margins_fill_and_type_of_answer():
    classifier, regression = (load_model(DATA / f"{name}-4.gputex") for name in ("svm", "kernel"))
    assert (classifier.crop, regression.nodata) == ((0, 2, 0, 0), 255)
    assert classifier.predict(samples()).tolist() == [10, 20, 30]


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*-4.gputex")))
def test_version_4_files_are_written_as_they_were_read(name):
    written = io.BytesIO()
    load_model(DATA / name).stored().write(written)
    with zipfile.ZipFile(written) as new, zipfile.ZipFile(DATA / name) as old:
        assert new.namelist() == old.namelist()
        assert all(new.read(entry) == old.read(entry) for entry in old.namelist()[1:])
        header, old_header = (json.loads(archive.read("model.json")) for archive in (new, old))
        assert header | {"written_by": ""} == old_header | {"written_by": ""}


def further_samples(name):
    """For the models of several channels, of `segment` and of volumes."""
    if name == "channels":
        return np.stack([samples(), samples()[:, ::-1] // 2, 255 - samples()], axis=-1)
    if name == "volumes":
        return np.stack([np.roll(samples(), (k * k, 3 * k), (1, 2))[:, :16, :16] for k in range(16)], axis=1)
    return samples()


@pytest.mark.parametrize("name", FURTHER)
def test_version_2_files_of_channels_segments_and_volumes_still_predict(backend, monkeypatch, name):
    expected, model = (
        json.loads((DATA / "version-2.json").read_text())[name],
        load_model(DATA / f"{name}-2.gputex"),
    )
    monkeypatch.setenv("GPUTEX_BACKEND", backend)
    assert (model.channel, model.stored().smoothing is not None, model.spacing) == FURTHER[name]
    found = model.predict_columns(further_samples(name))
    assert list(found) == list(expected)
    for column, values in found.items():
        assert values.tolist() == pytest.approx(expected[column], abs=1e-4)


def test_version_1_has_its_own_rule_and_no_other(caplog):
    classifier, regression = (load_model(DATA / f"{name}-1.gputex") for name in ("classifier", "regression"))
    assert list(classifier.predict_columns(samples())) == ["prediction", "note"]
    assert classifier.predict(0 * samples()).tolist() == [""] * 3
    assert "" not in classifier.predict(0 * samples(), guard=False)
    assert np.isfinite(regression.predict(samples(), value_range=(0, 20))).all()
    assert "In 3 of 3 samples, most pixels lie outside the model's intensity range" in caplog.text
    with pytest.raises(ValueError, match="train it again"):
        classifier.predict(samples(), min_confidence=0.5)


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*-[23].gputex")))
def test_writing_loses_nothing(name):
    written = io.BytesIO()
    load_model(DATA / name).stored().write(written)
    with zipfile.ZipFile(written) as new, zipfile.ZipFile(DATA / name) as old:
        assert new.namelist() == old.namelist()
        assert all(new.read(entry) == old.read(entry) for entry in old.namelist()[1:])
        header, old_header = (json.loads(archive.read("model.json")) for archive in (new, old))
        assert header.pop("segmenter", False) == (header["kind"] == "pixels")
        unsaid = {"reach": 6, "finds_scale": False, "has_floors": False} if header["kind"] == "pixels" else {}
        old_header |= unsaid | {"crop": [0, 0, 0, 0]}
        assert header | {"written_by": "", "version": 3} == old_header | {"written_by": "", "version": 3}


def altered(path, replaced=None, **header):
    with zipfile.ZipFile(DATA / "classifier-1.gputex") as old, zipfile.ZipFile(path, "w") as new:
        entries = {entry: old.read(entry) for entry in old.namelist()} | (replaced or {})
        entries["model.json"] = json.dumps(json.loads(entries["model.json"]) | header)
        for entry, content in entries.items():
            new.writestr(entry, content)
    return path


def test_a_newer_file_is_named_as_such(tmp_path):
    with pytest.raises(ValueError, match="format 5, from a newer gputex"):
        load_model(altered(tmp_path / "m", version=5, features="anything"))


@pytest.mark.parametrize(
    "header", [{"classes": ["a"]}, {"features": [{"family": "x"}]}, {"tile": -1}, {"estimator": 3}], ids=str
)
def test_a_header_that_does_not_fit(tmp_path, header):
    with pytest.raises(ValueError, match="is damaged"):
        load_model(altered(tmp_path / "m", **header))


def test_pickles_are_refused(tmp_path):
    np.save(array := io.BytesIO(), np.array([print], object))
    with pytest.raises(ValueError, match="is damaged"):
        load_model(altered(tmp_path / "m", {"scale.npy": array.getvalue()}))


def test_damage_is_refused_or_harmless(tmp_path, random):
    good, path = (DATA / "classifier-1.gputex").read_bytes(), tmp_path / "m"
    expected, refused = load_model(DATA / "classifier-1.gputex").stored().fitted.dual_coef, 0
    for at in [*random.integers(len(good), size=100), *range(len(good) - 200, len(good))]:
        for content in (good[:at], good[:at] + bytes([good[at] ^ 0x21]) + good[at + 1 :]):
            path.write_bytes(content)
            try:
                assert (load_model(path).stored().fitted.dual_coef == expected).all()
            except ValueError as error:
                refused += "is damaged" in str(error)
    assert refused > 400


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("classifier-1.gputex", "svm"),
        ("regression-1.gputex", "npls"),
        ("svm-2.gputex", "svm"),
        ("kernel-2.gputex", "kernel"),
    ],
)
def test_a_model_states_its_kind_and_predicts_on_the_device(cupy, name, kind):
    model = load_model(DATA / name)
    X = as_transformer(model.features).set_params(backend="numpy").transform(samples())
    there, here = model.stored().fitted.predict(cupy.asarray(X)), model.stored().fitted.predict(X)
    assert model.kind == kind
    for output in model.stored().outputs:
        assert_allclose(there[output.column].get(), here[output.column], rtol=1e-9)


def npy(array, shape=None):
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape or array.shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + array.tobytes()


@pytest.mark.parametrize("fault", ["huge", "float counts", "text", "huge counts", "channel", "classes"])
def test_absurd_shapes_and_wrong_types_are_damage(tmp_path, fault):
    fitted = load_model(DATA / "classifier-1.gputex").stored().fitted
    huge = np.full(3, 10**14)
    replaced = {
        "huge": {"scale.npy": npy(fitted.space.scale, (10**15,))},
        "float counts": {"n_support.npy": npy(fitted.n_support.astype(float))},
        "text": {"offset.npy": npy(fitted.space.offset.astype("U3"))},
        "huge counts": {
            "n_support.npy": npy(huge),
            "support_vectors.npy": npy(fitted.space.scale, (3 * 10**14, len(fitted.space.scale))),
        },
    }.get(fault)
    with pytest.raises(ValueError, match="is damaged"):
        load_model(
            altered(
                tmp_path / "m",
                replaced,
                **{"channel": {"channel": [1, 2]}, "classes": {"classes": "abc"}}.get(fault, {}),
            )
        )
