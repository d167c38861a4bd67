"""Files whose names differ only by a number, as the slices of a scanned volume do."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from itertools import pairwise

from .source import ImageError

_NUMBER = re.compile(
    r"((?:(?<=[_ =])-)?(?:(?:(?<=z)|(?<=z[_ =])|(?<=z[_ =]-))\d+\.\d+|\d+(?:\.\d+(?=[ _]?[nuµm]m))?))"
)
"""A number has a sign only behind a separator, and decimals only behind a z or before a unit."""

_DEPTH = re.compile(r"(?<![a-z])z\+?(-?\d+(?:\.\d+)?)")
_BEFORE_A_SLICE = re.compile(r"(?:^|[^a-z])(?:z|slice|section|plane)[-_ =]?$")
_BEFORE_SOMETHING_ELSE = re.compile(
    r"(?:^|[^a-z])(?:c|ch|channel|w|t|time|b|band|core|sample|specimen|patient)[-_ ]?$"
)


def _parts(names: Iterable[str]) -> dict[str, list[str]]:
    """Return each name's texts and numbers in turn.

    The dash of "z-1" is a sign only if a name that differs in nothing else has no dash there, as in "z1" or "z+1".
    """
    texts = {name: name.lower() for name in names}
    depths: dict[str, dict[str, str]] = defaultdict(dict)
    for name, text in texts.items():
        if found := _DEPTH.search(text):
            depths[_DEPTH.sub("z", text)][name] = found[1]
    for of_volume in depths.values():
        if len({depth.startswith("-") for depth in of_volume.values()}) > 1:
            texts |= {name: _DEPTH.sub(r"z=\1", texts[name]) for name in of_volume}
    return {name: _NUMBER.split(text) for name, text in texts.items()}


def _counting_field(parts: Sequence[list[str]]) -> tuple[int, bool] | None:
    """Return which part of some like names counts the slices, and whether their other numbers tell volumes apart.

    It is one that says so, or else the last number that varies. Where the others change with every file, as a time
    of day does, it is the one with the smallest span.
    """
    values = {k: {Decimal(own[k]) for own in parts} for k in range(1, len(parts[0]), 2)}
    if not (varying := [k for k in values if len(values[k]) > 1]):
        return None
    said = [k for k in varying if _BEFORE_A_SLICE.search(parts[0][k - 1])]
    others = [k for k in varying if not _BEFORE_SOMETHING_ELSE.search(parts[0][k - 1])]
    field = max(said or others or varying)
    if len({(*own[:field], *own[field + 1 :]) for own in parts}) < len(parts):
        return field, True
    distinct = [k for k in said or varying if len(values[k]) == len(parts)]
    return (min(distinct, key=lambda k: max(values[k]) - min(values[k])), False) if distinct else None


def numbered_runs(names: Iterable[str]) -> list[list[str]]:
    """Return the runs of two or more names that differ only by their slice's number, each in natural order."""
    alike: dict[Hashable, dict[str, list[str]]] = defaultdict(dict)
    for name, parts in _parts(names).items():
        alike[tuple(parts[::2])][name] = parts
    runs = defaultdict(list)
    for texts, group in alike.items():
        if found := _counting_field(list(group.values())):
            field, are_several = found
            for name, parts in group.items():
                runs[texts, *(parts[:field] + parts[field + 1 :]) * are_several].append(
                    (Decimal(parts[field]), name)
                )
    return [[name for _, name in sorted(run)] for run in runs.values() if run[1:]]


def check_no_gap(run: Sequence[str]) -> None:
    """Refuse a run of names whose numbers do not rise in even steps."""
    parts = list(_parts(run).values())
    field, _ = _counting_field(parts) or (1, True)
    steps = [Decimal(after[field]) - Decimal(before[field]) for before, after in pairwise(parts)]
    least = min(filter(None, steps), default=0)
    for (before, after), step in zip(pairwise(run), steps, strict=True):
        if not step:
            raise ImageError(f"its slices {before} and {after} have one number; remove one of them")
        if 2 * step > 3 * least:
            raise ImageError(f"its slices have a gap between {before} and {after}; add what is missing")
