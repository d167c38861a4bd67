"""Finding one intensity range for all the files of a job."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gputex.core.checks import Range, checked_range
from gputex.core.depths import EIGHT_BITS
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, warn
from gputex.features.catalogue import all_settings
from gputex.features.ranges import widened
from gputex.features.sets import FeatureSet
from gputex.features.settings import RangedSettings

from .sources import Sources, Summary


class SettledRanges(NamedTuple):
    features: FeatureSet
    depths: tuple[str, ...] = ()
    measured: bool = False


def settle_ranges(
    features: FeatureSet, value_range: object, sources: Sources, trained_on: Sequence[str], one_image: bool
) -> SettledRanges:
    """Give every family that needs a range the job's. With ``one_image``, "image" means the range of all sources."""
    given = checked_range(value_range)
    if given and not features.ranges:
        names = ", ".join(name for name, kind in all_settings().items() if issubclass(kind, RangedSettings))
        raise InputError(
            f"{argument('value_range')} is for features that depend on the intensities ({names}); "
            "these depend on the pixels' order alone"
        )
    features, depths = features.with_range(given), {}
    spans = cache(lambda: _spans_by_file(sources.pixels()))
    if any(own != "image" for own in features.ranges):
        depths = {summary.depth: summary.file for summary in sources.headers()}
    if not given:
        _check_trained_depths(depths, trained_on)
    elif given != "image":
        _warn_if_ill_fitting(given, sources.some_pixels())

    measured = None in features.ranges and any(depth != EIGHT_BITS for depth in depths)
    if None in features.ranges:
        _check_one_depth(depths)
        features = features.with_ranges({None: _measured_range(spans()) if measured else (0.0, 255.0)})
    if one_image and "image" in features.ranges:
        features = features.with_ranges({"image": _whole_range(spans())})
    return SettledRanges(features, tuple(sorted(depths)), measured)


def _check_trained_depths(depths: Mapping[str, str], trained_on: Sequence[str]) -> None:
    if trained_on and (other := next((depth for depth in depths if depth not in trained_on), None)):
        raise InputError(
            f"{depths[other]} is {other}, but the model was trained on {' and '.join(trained_on)} images; "
            f"give {argument('value_range')} with the range of these files that matches the training range"
        )


def _check_one_depth(depths: Mapping[str, str]) -> None:
    if len(depths) > 1:
        mixture = " and ".join(f"{file} is {depth}" for depth, file in depths.items())
        raise InputError(
            f"the files differ in depth: {mixture}; convert them to one depth, or give {argument('value_range')}"
        )


def _warn_if_ill_fitting(given: tuple[float, float], summaries: Iterable[Summary]) -> None:
    """That is, if a typical image mostly lies outside the range, or hardly fills it."""
    if spans := [(summary.low, summary.high) for summary in summaries if summary.low < summary.high]:
        low, high = np.median(spans, axis=0)
        shared = min(high, given[1]) - max(low, given[0])
        if shared < (high - low) / 2 or shared < (given[1] - given[0]) / 8:
            named = argument("value_range", f"({given[0]:g}, {given[1]:g})")
            warn(f"A typical image runs from {low:g} to {high:g}, which fits {named} badly.")


def _spans_by_file(summaries: Iterable[Summary]) -> dict[str, tuple[float, float]]:
    spans: dict[str, tuple[float, float]] = {}
    for file, _, low, high in summaries:
        if low <= high:
            known = spans.get(file, (low, high))
            spans[file] = min(low, known[0]), max(high, known[1])
    return spans


def _whole_range(spans: Mapping[str, tuple[float, float]]) -> tuple[float, float]:
    lows, highs = zip(*spans.values() or [(0.0, 1.0)], strict=True)
    return widened(min(lows), max(highs))


def _measured_range(spans: Mapping[str, tuple[float, float]]) -> Range:
    low, high = _whole_range(spans)
    inform(
        f"The intensity range of these files is {low!r} to {high!r}; {argument('value_range')} replaces it."
    )
    lows, highs = np.reshape(list(spans.values()), (-1, 2)).T
    if spans and np.median(highs - lows) < (high - low) / 4:
        widest = list(spans)[int(np.maximum(highs - np.median(highs), np.median(lows) - lows).argmax())]
        warn(
            f"Most images use under a quarter of that range, as one hot pixel can cause; {widest} reaches furthest. "
            f"A typical one runs from {np.median(lows):g} to {np.median(highs):g}. Consider {argument('value_range')}."
        )
    return low, high
