"""Images with identical pixels, which would let a model be tested on what it was trained on."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import some, warn
from gputex.core.places import BOX_COLUMNS

from .digests import BLANK
from .rows import Rows


class Copies(NamedTuple):
    pictures: Array
    """(n,): for each sample, a number that is shared by the pages with identical pixels."""

    files: list[list[str]]
    """The sets of files that have a page in common."""

    @property
    def repeats(self) -> int:
        """Of the files that repeat another."""
        return sum(len(files) - 1 for files in self.files)


def page_digests(rows: Rows) -> list[tuple[int, ...] | None]:
    """For each sample, what its page's pixels are. None for a blank page, which is no copy of another."""
    strips: dict[tuple[str, int], tuple[int, ...]] = defaultdict(tuple)
    for file, page, digest in rows.strips:
        strips[file, page] += (digest,)
    pages = zip(rows.files.tolist(), rows.places["page"].tolist(), strict=True)
    return [strips[page] if set(strips[page]) - {BLANK} else None for page in pages]


def numbered(keys: Iterable[Hashable]) -> Array:
    """A number for each key, in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def connected(first: Array, second: Array) -> Array:
    """Numbers from 0 that join whatever either numbering joins, in the order of ``first``."""
    from scipy.sparse import coo_array, csgraph

    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), (size, size))
    return np.unique(csgraph.connected_components(links, directed=False)[1][first], return_inverse=True)[1]


def find_copies(rows: Rows) -> Copies:
    pages = zip(page_digests(rows), rows.files.tolist(), rows.places["page"].tolist(), strict=True)
    pictures = numbered(pixels or (file, page) for pixels, file, page in pages)
    names, files = np.unique(rows.files, return_inverse=True)
    sets = defaultdict(list)
    for file, joined in sorted(set(zip(files.tolist(), connected(files, pictures).tolist(), strict=True))):
        sets[joined].append(names[file])
    return Copies(pictures, [members for members in sets.values() if len(members) > 1])


def twins(rows: Rows, copies: Copies) -> Array:
    """(n,): a number that is shared by the samples at the same place of identical pages."""
    return numbered(
        zip(copies.pictures.tolist(), rows.places[["object", "slice", *BOX_COLUMNS]].tolist(), strict=True)
    )


def name_contradictions(rows: Rows, copies: Copies, y: Array) -> None:
    """Warn of identical images with different labels."""
    first: dict[int, int] = {}
    pairs: dict[str, None] = {}
    for k, twin in enumerate(twins(rows, copies).tolist()):
        other = first.setdefault(twin, k)
        if other != k and rows.digests[k] == rows.digests[other] and not np.array_equal(y[k], y[other]):
            pairs[f"{rows.files[other]} = {rows.files[k]}"] = None
    if pairs:
        warn(f"{len(pairs)} pairs of identical images have different labels: {some(pairs, 10)}.")
