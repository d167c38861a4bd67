"""Parquet tables from ``extract`` as the input of ``evaluate`` and ``train``."""

import shutil

import pyarrow.parquet
import pytest

import gputex as api
from gputex.features.coverage import mostly_outside
from gputex.pipeline.tables.stored import read_feature_table
from tests.textures import class_folders, gputex, save, texture

FEATURES = ["--tile", 40, "--features", "ordinal,glcm", "--octaves", 2]


@pytest.fixture
def photos(tmp_path, random):
    folder = class_folders(tmp_path / "photos", random, shape=(80, 80))
    shutil.copy(folder / "fine/0.png", folder / "fine/again.png")
    save(folder / "fine/dark.png", 0 * texture(random, 1))
    gputex("extract", folder, *FEATURES, "-o", tmp_path / "t.parquet")
    return folder


@pytest.mark.parametrize("choice", [FEATURES, ["--tile", 40, "--features", "ordinal", "--octaves", 1]])
@pytest.mark.parametrize("labels", [[], ["--label", "kind"], ["--target", "size"]])
def test_a_table_gives_what_its_images_do(photos, tmp_path, choice, labels):
    lines = [
        f".\\{name}\\{k}.png,{name},{size + k / 9}"
        for size, name in enumerate(["fine", "coarse"], 1)
        for k in range(4)
    ]
    (tmp_path / "l.csv").write_text("\n".join(["file,kind,size", *lines]))
    options = [*choice, *labels, *(["--labels", tmp_path / "l.csv"] if labels else [])]
    options += ["--no-near-copies", "--no-degraded-copies"]  # which need the pixels
    expected = gputex("evaluate", photos, *options, "--json").stdout
    gputex("train", photos, *options, "-o", tmp_path / "expected")
    shutil.rmtree(photos)
    assert gputex("evaluate", tmp_path / "t.parquet", *options, "--json").stdout == expected
    gputex("train", tmp_path / "t.parquet", *options, "-o", tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == (tmp_path / "expected").read_bytes()


def test_tables_and_images_test_each_other(photos, tmp_path, random):
    other = class_folders(tmp_path / "other", random, count=1, shape=(80, 80))
    shutil.copy(photos / "fine/1.png", other / "fine/seen.png")
    gputex("extract", other, *FEATURES, "-o", tmp_path / "o.parquet")
    recipe, tests = api.Recipe(["ordinal", "glcm"], 40, octaves=2), (other, tmp_path / "o.parquet")
    found = [
        api.evaluate(source, recipe, test=test, near_copies=False, degraded_copies=False).summary()
        for source in (photos, tmp_path / "t.parquet")
        for test in tests
    ]
    assert found == found[:1] * 4
    assert "Another 4 share pixels" in found[0]["protocol"]
    gputex("extract", other, *FEATURES, "--value-range", "0,200", "-o", tmp_path / "o.parquet")
    assert (
        "other settings"
        in gputex("evaluate", tmp_path / "t.parquet", "--test", tmp_path / "o.parquet", status=2).stderr
    )


def test_a_report_does_without_the_pictures(photos, tmp_path):
    gputex("evaluate", tmp_path / "t.parquet", "--C", 0.001, "--report", tmp_path / "r.html")
    assert "taken for" in (tmp_path / "r.html").read_text()


def test_a_table_without_a_footer_knows_the_size_of_its_tiles(photos, tmp_path):
    table = pyarrow.parquet.read_table(tmp_path / "t.parquet")
    pyarrow.parquet.write_table(
        table.replace_schema_metadata({"gputex": table.schema.metadata[b"gputex"]}), tmp_path / "t.parquet"
    )
    model = api.train(tmp_path / "t.parquet", tmp_path / "model").model
    assert (model.stored().guard.least_pixels, model.stored().origin.depths) == (1600, ("8-bit",))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tile", 32], "made with another --tile"),
        (["--octaves", 3], "fewer --octaves"),
        (["--glcm-levels", 8], "holds no glcm features with these settings"),
        (["--invariance"], "needs the images"),
        (["--masks", "."], "--masks can change nothing"),
        (["--predictions", "t.parquet"], "one of the inputs"),
    ],
)
def test_what_a_table_cannot_give_is_refused(photos, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in gputex("evaluate", "t.parquet", *options, status=2).stderr


def test_other_tables_are_refused(photos, tmp_path):
    pyarrow.parquet.read_table(path := tmp_path / "t.parquet").to_pandas().to_parquet(
        tmp_path / "pandas.parquet"
    )
    (tmp_path / "cut.parquet").write_bytes(path.read_bytes()[:-50])
    (tmp_path / "t.csv").touch()
    for name, cause in [
        ("pandas.parquet", "lacks the settings"),
        ("cut.parquet", "no table of features"),
        ("t.csv", "only from the Parquet"),
    ]:
        assert cause in gputex("evaluate", tmp_path / name, status=2).stderr


def test_a_table_knows_which_of_its_rows_lay_outside_the_range(tmp_path, random):
    photos = class_folders(tmp_path / "bright", random)
    save(photos / "medium" / "2.png", texture(random, 1.2) // 10 + 230)
    api.extract(photos, tmp_path / "t.parquet", api.Recipe("glcm", value_range=(0, 220)))
    rows = read_feature_table(tmp_path / "t.parquet").rows
    assert rows.files[mostly_outside(rows.coverage)].tolist() == ["medium/2.png"]


def test_a_column_that_extract_kept_gives_the_groups(photos, tmp_path):
    lines = [f"{name}/{k}.png,{name},{name}{k // 2}" for name in ("fine", "coarse") for k in range(4)]
    (tmp_path / "l.csv").write_text("\n".join(["file,label,specimen", *lines]))
    gputex("extract", photos, "--labels", tmp_path / "l.csv", "-o", tmp_path / "kept.parquet")
    assert gputex("evaluate", tmp_path / "kept.parquet", "--group", "specimen").stdout.startswith("4-fold")


def test_a_table_of_images_that_were_not_resampled_has_the_native_spacing(photos, tmp_path):
    plain = gputex("evaluate", tmp_path / "t.parquet", "--json").stdout
    assert gputex("evaluate", tmp_path / "t.parquet", "--spacing", "native", "--json").stdout == plain
