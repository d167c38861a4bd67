"""Settling which channels a job takes from its files, and what their columns are called."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

from gputex.core.channels import ALL, RGB, Channel, numbered_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument, some, warn
from gputex.features.sets import FeatureSet
from gputex.io.images.suffixes import names_an_image
from gputex.pipeline.inputs.inventory import SEE_INSPECT

from .first_pass import FirstPass

_Named: TypeAlias = tuple[tuple[int, str], ...]
"""The numbers and names of some channels."""


def _by_file(first_pass: FirstPass) -> dict[str, _Named]:
    return {page.file: page.channels for page in first_pass.headers if page.channels}


def _numbered_if_file_names(by_file: dict[str, _Named]) -> dict[str, _Named]:
    """ImageJ labels merged channels with their source files' names. Those say nothing where they differ."""
    sets = set(map(frozenset, by_file.values()))
    if len(sets) == 1 or not all(names_an_image(name) for channels in sets for _, name in channels):
        return by_file
    return {file: tuple((k, numbered_channel(k)) for k, _ in channels) for file, channels in by_file.items()}


def _check_one_set(by_file: Mapping[str, _Named]) -> None:
    """For "all" to mean something, every file must have the same channels, though in any order."""
    examples = {
        frozenset(name.casefold() for _, name in channels): file
        for file, channels in reversed(list(by_file.items()))
    }
    if len(examples) > 1:
        sets = (
            f"{file} has {some(name for _, name in by_file[file])}" for file in sorted(examples.values())[:3]
        )
        raise InputError(
            f"the files differ in their channels: {'; '.join(sets)}. Give the names or numbers that you want with "
            f"{argument('channel')}, or pick the files with {argument('include')}. {SEE_INSPECT}"
        )


def settle_channels(
    features: FeatureSet, asked: Channel, first_pass: FirstPass
) -> tuple[FeatureSet, Channel]:
    """The features for each channel. A channel that has a name is sought by it, wherever a file keeps it."""
    if features.channels or not (asked == ALL or isinstance(asked, tuple)):
        return features, asked
    by_file = (
        _by_file(first_pass.of_few_cases()) if asked == RGB else {}
    )  # which have the same names in any file
    by_file = by_file or _by_file(first_pass)
    if not by_file:  # every file will fail, and name its cause
        return features.for_channels(list(map(str, asked))) if isinstance(asked, tuple) else features, asked
    if asked == ALL:
        by_file = _numbered_if_file_names(by_file)
        _check_one_set(by_file)
    channels = next(iter(by_file.values()))
    if len(set(channels)) < len(channels):
        raise InputError(f"{argument('channel')} names {Counter(channels).most_common(1)[0][0][1]} twice")
    chosen = [number if name == numbered_channel(number) else name for number, name in channels]
    if isinstance(asked, tuple) and len(set(by_file.values())) > 1:  # numbers then stay numbers
        chosen = [
            given if isinstance(given, int) else named for given, named in zip(asked, chosen, strict=True)
        ]
        numbers = [k for k, given in enumerate(asked) if isinstance(given, int)]
        if any(len({found[k] for found in by_file.values()}) > 1 for k in numbers):
            warn(
                f"The files have different names for the same {argument('channel')} number; names would match them up."
            )
    if len(chosen) == 1:
        return features, chosen[0]
    names = [channel if isinstance(channel, str) else numbered_channel(channel) for channel in chosen]
    return features.for_channels(names), tuple(chosen)
