"""Settling which channels a job takes from its files, and what their columns are called."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

from gputex.core.channels import ALL, Channel, numbered_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.features.sets import FeatureSet

from .sources import Sources

Named: TypeAlias = tuple[tuple[int, str], ...]
"""The numbers and names of some channels."""


def _most_usual(by_file: Mapping[str, Named], are_all: bool) -> Named:
    """The channels that most files have."""
    first, uses = next(iter(by_file.values())), Counter(name for own in by_file.values() for _, name in own)
    if (
        len(by_file) > 1
        and max(uses.values()) == 1
        and set(map(len, by_file.values())) == {max(len(first), 2)}
    ):
        inform("No two files call a channel the same, so the channels go by their numbers.")
        return tuple((number, numbered_channel(number)) for number, _ in first)
    kinds = {file: frozenset(name.casefold() for _, name in own) for file, own in by_file.items()}
    usual = Counter(kinds.values()).most_common(1)[0][0]
    channels = next(by_file[file] for file, kind in kinds.items() if kind == usual)
    if are_all and (others := [file for file, kind in kinds.items() if kind != usual]):
        warn(
            f"Most images have the channels {some(own for _, own in channels)}; others are in {some(others)}."
        )
    return channels


def settle_channels(features: FeatureSet, sources: Sources) -> tuple[FeatureSet, Channel]:
    """The features for each channel. A channel that has a name is sought by it, wherever a file keeps it."""
    asked = sources.channel
    if features.channels or not (asked == ALL or isinstance(asked, tuple)):
        return features, asked
    by_file = {page.file: page.channels for page in sources.channels()}
    if not by_file:  # every file will fail, and name its cause
        return features.for_channels(list(map(str, asked))) if isinstance(asked, tuple) else features, asked
    channels = _most_usual(by_file, asked == ALL)
    if len(set(channels)) < len(channels):
        raise InputError(f"{argument('channel')} names {Counter(channels).most_common(1)[0][0][1]} twice")
    chosen = [number if name == numbered_channel(number) else name for number, name in channels]
    if isinstance(asked, tuple) and len(set(by_file.values())) > 1:  # numbers then stay numbers
        chosen = [own if isinstance(own, int) else usual for own, usual in zip(asked, chosen, strict=True)]
        if any(
            len({own[k][1] for own in by_file.values()}) > 1
            for k, given in enumerate(asked)
            if isinstance(given, int)
        ):
            warn(
                f"The files have different names for the same {argument('channel')} number; names would match them up."
            )
    if len(chosen) == 1:
        return features, chosen[0]
    return features.for_channels(
        [own if isinstance(own, str) else numbered_channel(own) for own in chosen]
    ), tuple(chosen)
