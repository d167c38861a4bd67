"""The cuda backend from host memory to host memory, beside the cupy and cpu backends. Results are checked to agree."""

from functools import partial

import cupy
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gputex
from gputex.features.requests import as_feature_set
from gputex.models.for_features import classifier_for
from gputex.models.model import Model

from .common import mosaic, processor, race, tiles

# Each with the tiles in a batch for cuda, the tolerance, and the aim in tiles a second on an H100.
WORK = {
    "77 ranklet features": (gputex.ranklet_features, 8192, 1e-9, 50_000),
    "936 ordinal features": (gputex.ordinal_features, 16384, 1e-9, 200_000),
    "13 Haralick statistics": (gputex.glcm_features, 4096, 1e-9, None),
    "95 IBSI features": (gputex.ibsi_features, 2048, 1e-9, None),
    "AMT Mode 3, 50 scales": (partial(gputex.amt, scales=range(1, 51)), 8192, 1e-4, 50_000),
}


def predictions_a_second(count: int) -> float:
    """From host arrays, since a machine with a GPU may lack the file readers."""
    features, batch = as_feature_set("ordinal"), tiles(count)
    X = gputex.ordinal_features(batch[:1024], backend="cpu")
    model = Model(
        features, classifier_for(features).fit(X, X[:, 0].argsort().argsort() * 4 // len(X)).fitted()
    )
    assert_array_equal(
        model.predict(batch[:32]), np.take(model.classes, model.fitted.predict(X[:32])["prediction"])
    )
    return count / race(partial(model.predict, batch), rounds=3)[0]


def main() -> None:
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{card}; CuPy {cupy.__version__}; {processor()}\n")
    print("| tiles of 128×128 a second | cuda | aim | cupy | cpu | cuda / cupy |\n|---|--:|--:|--:|--:|--:|")
    for name, (work, count, tolerance, aim) in WORK.items():
        batch, rates = tiles(count), {}
        expected = work(batch[:32], backend="cpu")
        for backend, size in [("cuda", count), ("cupy", 32), ("cpu", 512)]:
            assert_allclose(
                work(batch[:size], backend=backend)[:32], expected, rtol=tolerance, atol=tolerance
            )
            rates[backend] = size / race(partial(work, batch[:size], backend=backend), rounds=3)[0]
        cells = [f"{rate:,.0f}" for rate in rates.values()]
        print(
            f"| {name} | {cells[0]} | {aim or ''} | {cells[1]} | {cells[2]} | {rates['cuda'] / rates['cupy']:.0f}× |",
            flush=True,
        )

    print(
        f"| `Model.predict`, ordinal features | {predictions_a_second(16384):,.0f} | 20000 | | | |",
        flush=True,
    )

    print("\n| one call | cuda | cpu |\n|---|--:|--:|")
    volume = tiles(128)
    for name, work in {
        "glcm map of 1024×1024, tile 15": partial(gputex.feature_map, mosaic(1024), "glcm", tile=15),
        "ranklet map of the same, tile 64, stride 4": partial(
            gputex.feature_map, mosaic(1024), "ranklet", tile=64, stride=4
        ),
        "33 ranklet features of 128³": partial(gputex.ranklet_features, volume, ndim=3),
        "95 IBSI features of 128³": partial(gputex.ibsi_features, volume, ndim=3),
    }.items():
        on = [partial(work, backend=backend) for backend in ("cuda", "cpu")]
        assert_allclose(on[0]().ravel()[::7], on[1]().ravel()[::7], rtol=1e-9, atol=1e-9)
        print(f"| {name} | " + " | ".join(f"{t:.2f} s" for t in race(*on, rounds=1)) + " |", flush=True)


if __name__ == "__main__":
    main()
