"""First-order features against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gputex as api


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
