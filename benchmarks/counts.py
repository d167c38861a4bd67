"""What a card is asked to do for 128×128 uint8 tiles, as an emulator counts it. These are counts, not speeds."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np

from .common import table, tiles
from .release import RELEASE, ROOT, released_package

COUNTING = """
import json, os, pathlib, sys, numpy as np, gpu_emulator, gputex
folder = pathlib.Path(sys.argv[1])
tiles, found = np.load(folder / "tiles.npy"), []

def counted(work):
    work()
    with gpu_emulator.counting() as counts:
        work()
    assert not counts.races
    return counts

gputex.ordinal_features(tiles, backend="cuda")
compiled = len(list(pathlib.Path(os.environ["CUPY_CACHE_DIR"]).iterdir()))
works = (gputex.ranklet_features, gputex.ordinal_features)
ranklet, ordinal = (counted(lambda: work(tiles, backend="cuda")) for work in works)
for work in works:
    np.testing.assert_allclose(work(tiles, backend="cuda"), work(tiles, backend="cpu"), rtol=0, atol=1e-9)
gputex.train(folder / "classes", folder / "model.gputex", gputex.Recipe(tile=128), resources=gputex.Resources("cpu"))
model, masked = gputex.load_model(folder / "model.gputex"), np.ma.MaskedArray(tiles, tiles == 255)
plain, under_mask = (counted(lambda: model.predict(samples)) for samples in (tiles, masked))
mapped = counted(lambda: gputex.feature_map(np.hstack(tiles[:2]), "ordinal", tile=64, stride=8, backend="cuda"))
print(json.dumps([
    *(f"{own.instructions / len(tiles) / 1e6:.0f} M" for own in (ranklet, ordinal)), ordinal.launches,
    plain.synchronisations, under_mask.synchronisations, compiled,
    f"{plain.download_bytes // len(tiles):,}", f"{mapped.upload_bytes / tiles[:2].nbytes:.1f}",
]))
"""

AIMS = {
    "ranklet features, instructions a tile": "280 M",
    "ordinal features, instructions a tile": "40 M",
    "ordinal features, launches a chunk": 20,
    "synchronisations a chunk, through to predictions": 1,
    "the same with masks": 1,
    "kernels compiled at the first ordinal call": 12,
    "bytes that come down for a prediction": "",
    "an ordinal map's upload, in images (tile 64, stride 8)": "",
}


def counts_of(package: Path, folder: Path) -> list[object]:
    with tempfile.TemporaryDirectory() as cache:
        command, environment = (
            [sys.executable, "-c", COUNTING, folder],
            os.environ | {"CUPY_CACHE_DIR": cache},
        )
        return json.loads(
            subprocess.run(command, cwd=package, env=environment, check=True, stdout=subprocess.PIPE).stdout
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, released_package() as old:
        folder = Path(scratch)
        np.save(folder / "tiles.npy", tiles(8))
        (folder / "classes").mkdir()
        for k, tile in enumerate(tiles(3, 384)):
            (folder / f"classes/{k}.png").write_bytes(imagecodecs.png_encode(tile))
        rows = zip(AIMS, counts_of(old, folder), counts_of(ROOT, folder), AIMS.values(), strict=True)
        table(["", RELEASE, "gputex", "aim"], list(rows))


if __name__ == "__main__":
    main()
