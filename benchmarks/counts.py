"""What a card is asked to do, as an emulator counts it. These are counts, not speeds."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np

import gputex
from gputex.backends.registry import Placement
from gputex.core.batch import ImageBatch
from gputex.features.requests import as_feature_set
from gputex.models.canvas import Canvas
from gputex.models.pixels.model import PixelLabeller
from gputex.models.pixels.survey import Survey
from gputex.models.pixels.training import PixelTrainer

from .common import duration, objects, table, tiles, volumes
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
    yield "a pixel of `segment`, with two networks", 128**2, _segmenting()


def _host_share(folder: Path) -> None:
    """Time the process that drives the card, with the kernels skipped. Copies cost more here than on a card."""
    import gpu_emulator

    for name, count in [("few", 4), ("many", 8000)]:
        (folder / name).mkdir()
        for k, tile in enumerate(tiles(3 * count, 64).reshape(count, 3, 64, 64)):
            (folder / name / f"{k}.jpg").write_bytes(imagecodecs.jpeg8_encode(np.dstack(tile), 75))
    on_gpu, rows = gputex.Resources("cuda"), []

    def seconds(family: str) -> float:
        start = time.process_time()
        gputex.extract(folder / "many", folder / "t.csv", gputex.Recipe(family), resources=on_gpu)
        return time.process_time() - start

    for family in ("ordinal", "glcm"):
        gputex.extract(folder / "few", folder / f"few-{family}.csv", gputex.Recipe(family), resources=on_gpu)
        with gpu_emulator.dry_run():
            best = min(seconds(family) for _ in range(3))
        rows.append([f"`extract`, {family}", duration(best / count)])
    table(["8,000 colour JPEGs of 64×64", "the card's process, for a file"], rows)


def _segmenting() -> Callable[[], object]:
    """Return the labelling of one block. A block has up to a million pixels, and its launches do not depend on that."""
    image = tiles(1)[0]
    canvas, strokes = Canvas(image.shape, ImageBatch.of_planes(image).cropped), np.uint8(1) + (image > 128)
    surveyed = Survey(lambda: nullcontext((canvas, strokes.__getitem__)), is_dense=True, shares_ranks=False)
    model = PixelTrainer([surveyed], Placement("cpu")).model()
    labeller = PixelLabeller(model, image.shape, model.tables_for(canvas))
    return partial(labeller, np.s_[0:128, 0:128], ImageBatch.of_planes(image), Placement("cuda"))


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
    with tempfile.TemporaryDirectory() as folder:
        _host_share(Path(folder))


if __name__ == "__main__":
    main()
