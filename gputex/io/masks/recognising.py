"""Finding the masks among the files of a folder, which would otherwise be taken for images or for a class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.io.images.formats import open_sources
from gputex.io.images.source import Assembly
from gputex.io.images.suffixes import JPEG, NIFTI, NRRD, stem_of, suffix_of

from .names import bare, core_of, folder_of, image_stem, is_only_called_mask, speaks_of_masks

_SIDE = 1024
_FEW_VALUES = 8
_FLAT = 0.15
"""Under this share of a mask's pixels differ from their neighbour."""

_TRIED = 3
"""Files of a folder that must look like masks before its others are opened, where no name hints at masks."""


class _Likeness(IntEnum):
    """How much a picture looks like a mask."""

    NONE = 0
    IF_NAMED_SO = 1
    """It has flat areas, or hardly any values. Some textures do too."""

    CLEAR = 2
    """It has flat objects on a background of 0."""


class _Glance(NamedTuple):
    shape: tuple[int, ...]
    likeness: _Likeness
    blank: bool

    def could_cover(self, image: "_Glance") -> bool:
        """The mask of a volume may be cropped."""
        return sorted(self.shape) == sorted(image.shape) or len(self.shape) == len(image.shape) == 3


def _changes(planes: Array, among: Array) -> float:
    """The larger share of vertical or of horizontal neighbours that differ, where both are ``among``."""
    shares = [0.0]
    for one, other in [(np.s_[..., 1:, :], np.s_[..., :-1, :]), (np.s_[..., 1:], np.s_[..., :-1])]:
        if (both := among[one] & among[other]).any():
            shares.append((planes[one] != planes[other]).any(axis=0)[both].mean())
    return max(shares)


def _has_few_values(plane: Array, lossy: bool) -> bool:
    if lossy:  # black and white, give or take JPEG's ringing
        return bool(((plane < 32) | (plane > 223)).mean() > 0.99)
    return len(np.unique(plane)) <= _FEW_VALUES


def _glance(path: Path) -> _Glance | None:
    with (
        suppress(ValueError, OSError, MemoryError, StopIteration),
        open_sources(path, assembly=Assembly(ndim=None)) as sources,
    ):
        source = next(sources)
        middle = tuple(slice(max(length - _SIDE, 0) // 2, (length + _SIDE) // 2) for length in source.shape)
        planes = source.read(middle if source.streams else None).data
        empty = planes == 0
        background = empty[source.colours.visible].all(axis=0) | empty[list(source.colours.alphas)].any(
            axis=0
        )
        changes = _changes(planes, np.ones_like(background))
        if changes < _FLAT and _changes(planes, ~background) < 2 * _FLAT:
            likeness = _Likeness.CLEAR if background.any() else _Likeness.IF_NAMED_SO
        else:
            likeness = _Likeness(_has_few_values(planes[0, ::2, ::2], suffix_of(path.name) in JPEG))
        return _Glance(source.shape, likeness, not changes)
    return None


def _named_like_a_mask(name: str) -> bool:
    return image_stem(name) is not None or any(map(speaks_of_masks, name.split("/")[:-1]))


class _Search:
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.glance = cache(lambda name: _glance(folder / name))
        self.stem = cache(lambda name: bare(core_of(stem_of(name))))
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        self.by_ending: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.by_folder: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self.by_stem[self.stem(name)].append(name)
            self.by_ending[self.ending(name)].append(name)
            self.by_folder[folder_of(name)].append(name)

    def ending(self, name: str) -> tuple[str, str]:
        """What images/a/1.png and masks/a/1.png share."""
        return bare(folder_of(name)), self.stem(name)

    def partners(self, name: str) -> list[str]:
        """A few files that it could be the mask of, those in its own folder first."""
        own, marked = self.stem(name), image_stem(name)
        alike = [
            self.by_ending[self.ending(name)],
            self.by_stem.get(bare(marked or ""), []),
            self.by_stem[own],
        ]
        others = sorted(
            dict.fromkeys(other for names in alike for other in names[:64] if other != name),
            key=lambda other: folder_of(other) != folder_of(name),
        )
        return others[:_TRIED]

    def is_mask(self, name: str) -> bool:
        if not (partners := self.partners(name)) or not (own := self.glance(name)):
            return False
        needed = _Likeness.IF_NAMED_SO if _named_like_a_mask(name) else _Likeness.CLEAR
        return own.likeness >= needed and any(
            other and other.likeness < own.likeness and own.could_cover(other)
            for other in map(self.glance, partners)
        )

    def hinted(self, name: str) -> bool:
        alone = len(self.by_stem[self.stem(name)]) == 1 and image_stem(name) is None
        if alone or not (partners := self.partners(name)):
            return False
        beside = folder_of(partners[0]) == folder_of(name)
        return beside or _named_like_a_mask(name)

    def masks_in(self, names: Sequence[str]) -> list[str]:
        """Of one folder. A class of blank images is no folder of masks."""
        tried = names[:: ceil_div(len(names), _TRIED)]
        whole_folder = all(map(self.is_mask, tried)) and not all(self.glance(name).blank for name in tried)  # type: ignore[union-attr]
        return [name for name in names if (whole_folder or self.hinted(name)) and self.is_mask(name)]


def find_masks_among(folder: Path, names: Sequence[str]) -> set[str]:
    """The files that pair with another by stem and size, and look like a mask where that one does not."""
    search = _Search(folder, names)
    return {mask for members in search.by_folder.values() for mask in search.masks_in(members)}


def masks_beside(folder: Path, names: Sequence[str]) -> set[str]:
    """The masks in a folder that is said to hold both them and their images."""
    cores = Counter(core_of(stem_of(name)) for name in names)
    by_name = {name for name in names if image_stem(name) in cores}
    unclear = [name for name in names if name not in by_name and cores[core_of(stem_of(name))] > 1]
    return by_name | find_masks_among(folder, unclear)


def volume_masks_by_name(folder: Path, names: Iterable[str]) -> set[str]:
    """NIfTI and NRRD files that are called masks and clearly look like them, whatever their images are called."""
    named = (
        name
        for name in names
        if suffix_of(name) in (*NIFTI, *NRRD) and (_named_like_a_mask(name) or is_only_called_mask(name))
    )
    return {name for name in named if (own := _glance(folder / name)) and own.likeness == _Likeness.CLEAR}
