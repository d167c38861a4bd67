"""The files of other tools' bug reports, against values from NumPy, rasterio, tifffile and ImageJ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.textures import gputex, rows


@pytest.fixture
def contrasts(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "data" / "reported")

    def contrasts(args, status=0):
        said = gputex(
            "extract", *args.split(), "--features", "glcm", "-o", tmp_path / "t.csv", status=status
        ).stderr
        return said if status == 2 else [float(row["glcm_d1_0_contrast"]) for row in rows(tmp_path / "t.csv")]

    return contrasts


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("masks/image --masks masks/imagej", [6.5024]),
        ("masks/image --masks masks/empty-palette", [np.nan]),
        *((f"masks/image --masks masks/{name}", [6.7681]) for name in ("suffix", "rgb", "layer")),
        ("turned/images --masks turned/masks --mask-orientation stored", [6.3338, 6.9292]),
        ("display-lut", [6.9405] * 2),
        ("linked-ome", [6.9405, 4.8876, 7.2986]),
        ("slide.svs", [6.6807]),
        ("geo/lerc.tif", [10.6618]),
        ("geo/rounded-nodata.tif", [10.6618]),
        ("geo/side-mask.tif", [6.4278]),
        ("geo/infrared-as-alpha.tif --channel 3", [14.1047]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_right_values(contrasts, args, expected):
    assert_allclose(contrasts(args), expected, atol=5e-5, rtol=0)


def test_failures(contrasts):
    assert "soft edge" in contrasts("masks/image --masks masks/smooth-edge", 2)
    assert "2 pages" in contrasts("masks/image --masks masks/two-pages", 2)
    assert "differ only in their suffix" in contrasts("mixed-folder --value-range 0,255", 2)
    every_format = " ".join(
        f"--include *.{suffix}" for suffix in ("avif", "gtiff", "jp2", "png", "qptiff", "ras", "svs")
    )
    assert len(contrasts(f"mixed-folder --value-range 0,255 {every_format}")) == 7
    for table in ("xlsx", "parquet"):
        args = ["missing-label/images", "--labels", f"missing-label/labels.{table}"]
        assert "is empty" in gputex("evaluate", *args, status=2).stderr
