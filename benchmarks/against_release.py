"""Tiles and photographs with this gputex and with the last release, in turns and on one thread. No value may differ."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from .common import HEADER, Row, print_row, processor, tiles, write_photograph
from .release import RELEASE, Contestant, contestants

SIZE = (2000, 3000)


def compare(pair: tuple[Contestant, Contestant], setup: str, work: str, rounds: int) -> list[float]:
    """Each one's best time. The first round compiles the kernels."""
    results = [[contestant.time(setup, work) for contestant in pair] for _ in range(rounds + 1)]
    assert_array_equal(results[0][0][1], results[0][1][1])
    return [min(turn[k][0] for turn in results) for k in (0, 1)]


def main() -> None:
    print(f"{processor()}\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as scratch, contestants() as pair:
        folder = Path(scratch)
        np.save(folder / "tiles.npy", tiles(128))
        write_photograph(folder / "photo.jpg", *SIZE)
        loading, photo = f"tiles = np.load('{folder}/tiles.npy')", f"gputex.read_image('{folder}/photo.jpg')"
        for name, family, aim in [("77 ranklet", "ranklet", 1.5), ("936 ordinal", "ordinal", 2.5)]:
            times = compare(pair, loading, f"gputex.{family}_features(tiles, n_jobs=1)", 25)
            print_row(Row(f"{name} features, a uint8 tile", RELEASE, *(t / 128 for t in times), aim))
        for family, aim in [("ordinal", 4), ("ranklet", 2.5)]:
            times = compare(pair, "", f"gputex.{family}_features({photo}, n_jobs=1)", 4)
            work = f"`read_image` and {family} features of a 6-megapixel colour JPEG, a pixel"
            print_row(Row(work, RELEASE, *(t / np.prod(SIZE) for t in times), aim))

        for k in range(8):
            (folder / f"classes/{k % 2}").mkdir(parents=True, exist_ok=True)
            write_photograph(folder / f"classes/{k % 2}/{k}.jpg", 200 + 50 * k, 300)
        pair[1].time("", f"gputex.train('{folder}/classes', '{folder}/model.gputex')")
        paths = tuple(f"{folder}/{name}" for name in ("model.gputex", "photo.jpg", "t.csv"))
        job = f"gputex.predict(*{paths}, resources=gputex.Resources(n_jobs=1))"
        times = compare(pair, "", job, 4)
        print_row(Row("`predict` on the same file, a pixel", RELEASE, *(t / np.prod(SIZE) for t in times), 4))


if __name__ == "__main__":
    main()
