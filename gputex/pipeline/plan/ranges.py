"""Finding one intensity range for each channel over all the files of a job."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import EIGHT_BITS
from gputex.core.checks import checked_range
from gputex.core.errors import InputError, UnforeseenError
from gputex.core.messages import argument, inform, marked, some, warn
from gputex.core.origin import Origin
from gputex.features.ranges import Spread, extremes_of, middle_range, robust_range, widened
from gputex.features.sets import FeatureSet
from gputex.features.settings import RangedSettings, all_settings
from gputex.pipeline.inputs.view import View

from .first_pass import FirstPass, PageValues


class SettledRanges(NamedTuple):
    features: FeatureSet
    depths: tuple[str, ...] = ()
    measured: bool = False
    eight_bit_example: str | None = None


def settle_ranges(
    features: FeatureSet, value_range: object, view: View, first_pass: FirstPass
) -> SettledRanges:
    """Give the job's range to every family that needs one. For a map, "image" means the range of the whole image."""
    if (given := checked_range(value_range)) and not features.ranges:
        raise _range_has_no_use(features)
    features = features.with_range(given)
    stored = view.unresampled()
    needs_depths = any(value_range != "image" for value_range in features.ranges)
    # Where any other depth would stop the job, finding that out need not cost each file a second opening.
    trained_on = view.origin.depths
    others_would_fail = trained_on == (EIGHT_BITS,) if trained_on else None in features.ranges
    may_presume = needs_depths and not given and others_would_fail
    example = first_pass.eight_bit_example() if may_presume else None
    depths = {EIGHT_BITS: example} if example else first_pass.depths() if needs_depths else {}
    if not given:
        _check_trained_depths(depths, trained_on)
    elif given != "image":
        _warn_if_ill_fitting(given, first_pass.of_few_cases().values(stored))
    measured = None in features.ranges and any(depth != EIGHT_BITS for depth in depths)
    if None in features.ranges:
        _check_one_depth(depths)
        if measured:
            features = _with_measured_ranges(features, stored, first_pass)
        else:
            features = features.with_ranges({None: (0.0, 255.0)})
    if first_pass.is_for_map and "image" in features.ranges:
        pages = first_pass.values(view, under_masks=True)
        spans = (widened(*extremes_of(_spreads(pages, k))) for k in range(len(features.by_channel)))
        features = features.with_channel_ranges("image", spans)
    return SettledRanges(features, tuple(sorted(depths)), measured, example)


def _range_has_no_use(features: FeatureSet) -> InputError:
    names = ", ".join(name for name, kind in all_settings().items() if issubclass(kind, RangedSettings))
    has_ibsi = any(family.family == "ibsi" for family in features.families)
    advice = f"IBSI features take {argument('ibsi.keep_range')}" if has_ibsi else "these need none"
    return InputError(
        f"{argument('value_range')} is for features that depend on the intensities' range ({names}); {advice}"
    )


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


def refuse_depth(file: str, depth: str, eight_bit_example: str, origin: Origin) -> None:
    """Stop a job that has presumed all its files to have 8 bits, as a first pass over them all would have."""
    depths = {EIGHT_BITS: eight_bit_example, depth: file}
    try:
        _check_trained_depths(depths, origin.depths)
        _check_one_depth(depths)
    except InputError as error:
        raise UnforeseenError(marked(error)) from None


def _warn_if_ill_fitting(given: tuple[float, float], pages: Iterable[PageValues]) -> None:
    """Warn if a typical image mostly lies outside the range, or hardly fills it."""
    middles = (middle_range(page.spreads) for page in pages)
    if spans := [span for span in middles if span and span[0] < span[1]]:
        low, high = np.median(spans, axis=0)
        shared = min(high, given[1]) - max(low, given[0])
        if shared < (high - low) / 2 or shared < (given[1] - given[0]) / 8:
            named = argument("value_range", f"({given[0]:g}, {given[1]:g})")
            warn(f"A typical image runs from {low:g} to {high:g}, which fits {named} badly.")


def _spreads(pages: Iterable[PageValues], channel: int) -> list[Spread]:
    return [spread for page in pages if page.channel == channel for spread in page.spreads]


def _caution(span: tuple[float, float], pages: Sequence[PageValues]) -> str:
    """Return the warning about the range that was measured from one channel's pages, or "" if there is none."""
    by_file: dict[str, list[Spread]] = defaultdict(list)
    for page in pages:
        by_file[page.file] += page.spreads
    extremes = {file: extremes_of(spreads) for file, spreads in by_file.items()}
    extremes = {file: (low, high) for file, (low, high) in extremes.items() if low <= high}
    if not extremes:
        return ""
    lows, highs = np.array(list(extremes.values())).T
    furthest = list(extremes)[int(np.maximum(highs - np.median(highs), np.median(lows) - lows).argmax())]
    if span != widened(lows.min(), highs.max()):
        return (
            f"That is a robust range, without a few outliers that would leave the other pixels in a few levels. "
            f"All pixels run from {lows.min():g} to {highs.max():g}, and {furthest} reaches furthest."
        )
    if np.median(highs - lows) < (span[1] - span[0]) / 4:
        return (
            f"Most images use under a quarter of that range; {furthest} reaches furthest. "
            f"A typical one runs from {np.median(lows):g} to {np.median(highs):g}. Consider {argument('value_range')}."
        )
    return ""


def _with_measured_ranges(features: FeatureSet, view: View, first_pass: FirstPass) -> FeatureSet:
    pages = first_pass.values(view)
    masked = cache(lambda: first_pass.of_masked_cases().values(view, under_masks=True))
    by_channel = defaultdict(list)
    for page in pages:
        by_channel[page.channel].append(page)
    names = [f" in {channel.name}" for channel in features.channels] or [""]
    spans = [
        robust_range(_spreads(by_channel[k], k), partial(lambda k: _spreads(masked(), k), k))
        for k in range(len(names))
    ]
    if any(spread.low <= spread.high for page in pages for spread in page.spreads):
        each = (f"{low!r} to {high!r}{name}" for (low, high), name in zip(spans, names, strict=True))
        ranges = some(each, 12)
        inform(f"The intensity range of these files is {ranges}; {argument('value_range')} replaces it.")
    cautions = [(name, text) for k, name in enumerate(names) if (text := _caution(spans[k], by_channel[k]))]
    for name, caution in cautions[:3]:
        warn(f"Range{name}: {caution}" if name else caution)
    if cautions[3:]:
        warn(f"The like holds {some(name.strip() for name, _ in cautions[3:])}.")
    return features.with_channel_ranges(None, spans)
