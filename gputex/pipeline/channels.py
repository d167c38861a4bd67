"""Settling which channels a job takes from its files, and what their columns are called."""

from collections import Counter
from collections.abc import Sequence

from gputex.core.channels import ALL, Channel, numbered_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.features.sets import FeatureSet

from .sources import Sources, Summary


def _most_usual(pages: Sequence[Summary], are_all: bool) -> list[tuple[int, str]]:
    """The numbers and names of the channels that most pages have."""
    by_file = {page.file: page.channels for page in pages}.values()
    uses = Counter(name for channels in by_file for _, name in channels)
    if (
        len(by_file) > 1
        and max(uses.values()) == 1
        and len(set(map(len, by_file))) == 1 < len(pages[0].channels)
    ):
        inform("No two files call a channel the same, so the channels go by their numbers.")
        return [(number, numbered_channel(number)) for number, _ in pages[0].channels]
    kinds = [frozenset(name.casefold() for _, name in page.channels) for page in pages]
    usual = Counter(kinds).most_common(1)[0][0]
    if are_all and (
        richer := sorted({page.file for page, kind in zip(pages, kinds, strict=True) if kind > usual})
    ):
        warn(
            f"Only the {len(usual)} channels that most images have are used; these have more: {some(richer)}."
        )
    return list(pages[kinds.index(usual)].channels)


def settle_channels(features: FeatureSet, sources: Sources) -> tuple[FeatureSet, Channel]:
    """The features for each channel. A channel that has a name is sought by it, wherever a file keeps it."""
    asked = sources.channel
    if features.channels or not (asked == ALL or isinstance(asked, tuple)):
        return features, asked
    pages = list(sources.channels())
    if not pages:  # every file will fail, and name its cause
        return features.for_channels(list(map(str, asked))) if isinstance(asked, tuple) else features, asked
    channels = _most_usual(pages, asked == ALL)
    if len(set(channels)) < len(channels):
        raise InputError(f"{argument('channel')} names {Counter(channels).most_common(1)[0][0][1]} twice")
    chosen = [number if name == numbered_channel(number) else name for number, name in channels]
    if isinstance(asked, tuple) and len({page.channels for page in pages}) > 1:  # numbers then stay numbers
        chosen = [own if isinstance(own, int) else usual for own, usual in zip(asked, chosen, strict=True)]
    if len(chosen) == 1:
        return features, chosen[0]
    return features.for_channels(
        [own if isinstance(own, str) else numbered_channel(own) for own in chosen]
    ), tuple(chosen)
