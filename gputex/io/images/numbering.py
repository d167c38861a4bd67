"""Files whose names differ only by a number, as the slices of a scanned volume do."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from .source import ImageError

_NUMBER = re.compile(r"(\d+)")
_BEFORE_A_SLICE = re.compile(r"(?:^|[^a-z])(?:z|slice|section|plane)[-_ ]?$")
_BEFORE_SOMETHING_ELSE = re.compile(r"(?:^|[^a-z])(?:c|ch|channel|w|t|time|b|band)[-_ ]?$")


def _counting_field(parts: Sequence[list[str]]) -> int | None:
    """Return which part of some like names counts the slices: one that says so, or else the last number that varies."""
    varying = [k for k in range(1, len(parts[0]), 2) if len({int(own[k]) for own in parts}) > 1]
    said = [k for k in varying if _BEFORE_A_SLICE.search(parts[0][k - 1].lower())]
    others = [k for k in varying if not _BEFORE_SOMETHING_ELSE.search(parts[0][k - 1].lower())]
    return max(said or others or varying, default=None)


def numbered_runs(names: Iterable[str]) -> list[list[str]]:
    """Return the runs of two or more names that differ only by their slice's number, each in natural order."""
    alike = defaultdict(list)
    for name in names:
        parts = _NUMBER.split(name)
        alike[tuple(parts[::2])].append(parts)
    runs = defaultdict(list)
    for group in alike.values():
        if (field := _counting_field(group)) is not None:
            for parts in group:
                runs[field, *parts[:field], *parts[field + 1 :]].append((int(parts[field]), "".join(parts)))
    return [[name for _, name in sorted(run)] for run in runs.values() if run[1:]]


def check_no_gap(run: Sequence[str]) -> None:
    """Refuse a run of names whose numbers do not rise in even steps."""
    parts = list(map(_NUMBER.split, run))
    field = _counting_field(parts) or 1
    steps = [int(after[field]) - int(before[field]) for before, after in pairwise(parts)]
    for (before, after), step in zip(pairwise(run), steps, strict=True):
        if not step:
            raise ImageError(f"its slices {before} and {after} have one number; remove one of them")
        if step != min(filter(None, steps)):
            raise ImageError(f"its slices have a gap between {before} and {after}; add what is missing")
