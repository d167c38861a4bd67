"""What a card is asked to do, as an emulator counts it. These are counts, not speeds."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import gputex
from gputex.backends.registry import Placement
from gputex.core.batch import ImageBatch
from gputex.features.requests import as_feature_set

from .common import objects, table, tiles, volumes
from .trust import trained

CUDA = {"backend": "cuda"}


def _works() -> Iterator[tuple[str, int, Callable[[], object]]]:
    """Each with its number of samples."""
    batch = tiles(4)
    for name in ("ranklet", "ordinal", "ibsi", "glcm"):
        yield (
            f"{name} features of 128×128 tiles",
            4,
            partial(getattr(gputex, f"{name}_features"), batch, **CUDA),
        )
    yield "AMT of those", 4, partial(gputex.amt, batch, **CUDA)
    deep, colours = batch * np.uint16(251), ImageBatch(tiles(12).reshape(4, 3, 128, 128), as_luma=True)
    yield "ordinal features of 16 bits", 4, partial(gputex.ordinal_features, deep, **CUDA)
    yield (
        "ordinal features of colour",
        4,
        partial(as_feature_set("ordinal").compute, colours, Placement("cuda")),
    )
    model = trained(tiles(12), np.arange(12) % 3, resources=gputex.Resources("cpu"), degraded_copies=False)
    yield "predictions for the tiles", 4, partial(model.predict, batch)
    for name in ("ranklet", "ordinal", "ibsi"):
        yield (
            f"{name} features of 200 objects",
            200,
            partial(gputex.region_features, *objects(200), name, **CUDA),
        )
    for name in ("ranklet", "ibsi"):
        yield (
            f"{name} features of 20³ volumes",
            2,
            partial(getattr(gputex, f"{name}_features"), volumes(2, 20), ndim=3, **CUDA),
        )
    for window in (34, 256):
        image = tiles(1, window + 127)
        yield (
            f"a crop of the ranklet transform, window {window}",
            128**2,
            partial(gputex.ranklet_transform, image, window, **CUDA),
        )
    yield (
        "a position of a Haralick map, tile 15",
        32**2,
        partial(gputex.feature_map, batch[0, :46, :46], "glcm", tile=15, **CUDA),
    )


def main() -> None:
    import cupy  # noqa: F401  (the emulator comes with it)
    import gpu_emulator

    rows = []
    for name, samples, work in _works():
        work()
        with gpu_emulator.counting() as counts:
            work()
        assert not counts.races
        rows.append(
            [name, counts.launches, counts.synchronisations, f"{counts.instructions // samples // 1000:,}"]
        )
    table(["work", "launches", "waits", "thousand instructions a sample"], rows)


if __name__ == "__main__":
    main()
