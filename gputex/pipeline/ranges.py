"""Finding one intensity range for each channel over all the files of a job."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gputex.core.checks import Range, checked_range
from gputex.core.depths import EIGHT_BITS
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.features.catalogue import all_settings
from gputex.features.ranges import widened
from gputex.features.sets import FeatureSet
from gputex.features.settings import RangedSettings

from .quantiles import Sketch, middle_range
from .sources import Sources, Summary

_FEW_PIXELS = ((0.005, 8), (0.02, 64))
"""Outliers are this share of the pixels at each end, if without them the range is this many times narrower."""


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
            + (
                f"IBSI features take {argument('ibsi.keep_range')}"
                if any(family.family == "ibsi" for family in features.families)
                else "these depend on the pixels' order alone"
            )
        )
    features, depths = features.with_range(given), {}
    summaries = cache(lambda: list(sources.pixels()))
    if any(own != "image" for own in features.ranges):
        depths = {summary.depth: summary.file for summary in sources.headers()}
    if not given:
        _check_trained_depths(depths, trained_on)
    elif given != "image":
        _warn_if_ill_fitting(given, sources.some_pixels())

    measured = None in features.ranges and any(depth != EIGHT_BITS for depth in depths)
    if None in features.ranges:
        _check_one_depth(depths)
        features = (
            _with_measured_ranges(features, None, summaries(), sources)
            if measured
            else features.with_ranges({None: (0.0, 255.0)})
        )
    if one_image and "image" in features.ranges:
        features = _with_measured_ranges(features, "image", summaries(), sources)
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
    middles = (middle_range(summary.sketches, _FEW_PIXELS[0][0]) for summary in summaries)
    if spans := [span for span in middles if span and span[0] < span[1]]:
        low, high = np.median(spans, axis=0)
        shared = min(high, given[1]) - max(low, given[0])
        if shared < (high - low) / 2 or shared < (given[1] - given[0]) / 8:
            named = argument("value_range", f"({given[0]:g}, {given[1]:g})")
            warn(f"A typical image runs from {low:g} to {high:g}, which fits {named} badly.")


def _spans_by_file(summaries: Iterable[Summary]) -> dict[str, tuple[float, float]]:
    spans: dict[str, tuple[float, float]] = {}
    for file, _, _, low, high, *_ in summaries:
        if low <= high:
            known = spans.get(file, (low, high))
            spans[file] = min(low, known[0]), max(high, known[1])
    return spans


def _whole_range(spans: Mapping[str, tuple[float, float]]) -> tuple[float, float]:
    lows, highs = zip(*spans.values() or [(0.0, 1.0)], strict=True)
    return widened(min(lows), max(highs))


def _sketches(summaries: Iterable[Summary]) -> list[Sketch]:
    return [sketch for summary in summaries for sketch in summary.sketches]


def _without_outliers(
    low: float, high: float, summaries: Sequence[Summary], under_masks: Callable[[], Sequence[Summary]]
) -> tuple[float, float]:
    """The range itself, unless a few pixels would leave all the others in a few levels."""
    for tail, factor in _FEW_PIXELS:
        start, end = middle_range(_sketches(summaries), tail) or (low, high)
        if 0 < (end - start) * factor < high - low:
            # Small bright objects are few pixels too, but no outliers if they are what the masks select.
            selected = middle_range(_sketches(under_masks()), tail) or (start, end)
            start, end = min(start, selected[0]), max(end, selected[1])
            return low if start - low < end - start else start, high if high - end < end - start else end
    return low, high


def _measured_range(
    summaries: Sequence[Summary], under_masks: Callable[[], Sequence[Summary]]
) -> tuple[tuple[float, float], str]:
    """Of one channel; and what to warn of, if anything."""
    spans = _spans_by_file(summaries)
    whole = _whole_range(spans)
    low, high = _without_outliers(*whole, summaries, under_masks)
    if not spans:
        return (low, high), ""
    lows, highs = np.array(list(spans.values())).T
    furthest = list(spans)[int(np.maximum(highs - np.median(highs), np.median(lows) - lows).argmax())]
    if (low, high) != whole:
        return (low, high), (
            f"That is a robust range, without a few outliers that would leave the other pixels in a few levels. "
            f"All pixels run from {whole[0]:g} to {whole[1]:g}, and {furthest} reaches furthest."
        )
    if np.median(highs - lows) < (high - low) / 4:
        return (low, high), (
            f"Most images use under a quarter of that range; {furthest} reaches furthest. "
            f"A typical one runs from {np.median(lows):g} to {np.median(highs):g}. Consider {argument('value_range')}."
        )
    return (low, high), ""


def _by_channel(summaries: Iterable[Summary]) -> dict[int, list[Summary]]:
    found = defaultdict(list)
    for summary in summaries:
        found[summary.place].append(summary)
    return found


def _with_measured_ranges(
    features: FeatureSet, replaced: Range | None, summaries: Sequence[Summary], sources: Sources
) -> FeatureSet:
    everywhere, masked = _by_channel(summaries), cache(lambda: _by_channel(sources.pixels_under_masks()))
    found = [
        _measured_range(everywhere[k], partial(lambda place: masked()[place], k))
        for k in range(len(features.by_channel))
    ]
    names = [f" in {channel.name}" for channel in features.channels] or [""]
    ranges = some(
        (f"{low!r} to {high!r}{name}" for ((low, high), _), name in zip(found, names, strict=True)), 12
    )
    if any(summary.low <= summary.high for summary in summaries):
        inform(f"The intensity range of these files is {ranges}; {argument('value_range')} replaces it.")
    doubts = [(name, doubt) for (_, doubt), name in zip(found, names, strict=True) if doubt]
    for name, doubt in doubts[:3]:
        warn(f"Range{name}: {doubt}" if name else doubt)
    if doubts[3:]:
        warn(f"The like holds {some(name.strip() for name, _ in doubts[3:])}.")
    pairs = zip(features.by_channel, found, strict=True)
    return features.with_each_channel([own.with_ranges({replaced: span}) for own, (span, _) in pairs])
