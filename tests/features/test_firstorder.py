"""First-order features against SciPy, and in the units of their files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gputex as api
from tests.medical import ras, save_dicom, save_nifti
from tests.textures import gputex, save


def by_scipy(x):
    x = x.astype(float)
    p10, p25, median, p75, p90 = np.percentile(x, [10, 25, 50, 75, 90])
    central = x[(p10 <= x) & (x <= p90)]
    return [
        *(x.mean(), x.var(), stats.skew(x), stats.kurtosis(x), median, x.min(), p10, p90, x.max()),
        *(stats.iqr(x), np.ptp(x), abs(x - x.mean()).mean(), abs(central - central.mean()).mean()),
        *(
            abs(x - median).mean(),
            stats.variation(x),
            (p75 - p25) / (p75 + p25),
            x @ x,
            stats.pmean(abs(x), 2),
            len(x),
        ),
    ]


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i8", "f4", "f8"])
@pytest.mark.parametrize("shape", [(3, 11, 13), (2, 5, 6, 7)])
def test_features_equal_scipys(backend, random, dtype, shape):
    images = (random.gamma(2, 20, shape).clip(0, 250) - 10 * (dtype[0] != "u")).astype(dtype)
    for mask in (None, random.random(shape) < 0.6):
        found = api.firstorder_features(images, mask=mask, ndim=len(shape) - 1, backend=backend)
        values = [image.ravel() if mask is None else image[mask[k]] for k, image in enumerate(images)]
        assert_allclose(found, list(map(by_scipy, values)), rtol=1e-10)


def test_a_large_offset_costs_no_digits(random):
    image = random.normal(size=(300, 300))
    assert_allclose(api.firstorder_features(image + 1e8)[1:4], by_scipy(image.ravel())[1:4], atol=1e-7)


def test_flat_and_empty_regions():
    flat, empty = api.firstorder_features(np.zeros((2, 5, 5)), mask=np.array([1, 0])[:, None, None])
    assert_array_equal(flat, [0] * 18 + [25])
    assert np.isnan(empty).all()


def extracted(tmp_path, *args):
    gputex("extract", *args, "--features", "firstorder", "-o", tmp_path / "t.csv")
    return pd.read_csv(tmp_path / "t.csv")


def test_a_lesion_has_its_uptake_and_volume_alone_and_in_a_cohort(tmp_path):
    lesion = np.pad(np.ones((4, 5, 6), np.uint8), 3)
    for name, uptake in [("a", 2.55), ("b", 50)]:
        save_nifti(tmp_path / "in" / f"{name}.nii", np.full(lesion.shape, float(uptake)), ras((2, 2, 2)))
        save_nifti(tmp_path / "masks" / f"{name}.nii", lesion, ras((2, 2, 2)))
    for source in ("in", "in/a.nii"):
        row = extracted(tmp_path, tmp_path / source, "--masks", tmp_path / "masks").iloc[0]
        assert (row.firstorder_mean, row.firstorder_size) == (2.55, 4 * 5 * 6 * 8)


def test_a_flat_images_size_is_in_square_millimetres_if_it_has_a_spacing(tmp_path):
    pixels = np.arange(120, dtype=np.uint8).reshape(10, 12)
    save_dicom(tmp_path / "a.dcm", pixels.astype(np.int16), PixelSpacing=[0.5, 0.5])
    assert extracted(tmp_path, tmp_path / "a.dcm").firstorder_size[0] == 30
    assert extracted(tmp_path, save(tmp_path / "b.png", pixels)).firstorder_size[0] == 120
