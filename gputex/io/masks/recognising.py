"""Finding the masks among the files of a folder, which would otherwise be taken for images or for a class."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gputex.core.blocks import ceil_div
from gputex.io.images.formats import open_sources
from gputex.io.images.suffixes import JPEG, stem_of, suffix_of

from .names import bare, core_of, folder_of, image_stem, speaks_of_masks

_SIDE = 1024
_TRIED = 3
"""Files of a folder that must look like masks before its others are opened, where no name hints at masks."""


class _Glance(NamedTuple):
    shape: tuple[int, int]
    like_a_mask: bool
    blank: bool


def _glance(path: Path) -> _Glance | None:
    """A mask has a background of 0, and hardly a pixel that differs from its neighbour."""
    with suppress(ValueError, OSError, MemoryError), open_sources(path) as sources:
        source = next(sources, None)
        if source is None or suffix_of(path.name) in JPEG:
            return None if source is None else _Glance(source.shape, False, False)
        middle = tuple(slice(max(length - _SIDE, 0) // 2, (length + _SIDE) // 2) for length in source.shape)
        planes = source.read(middle if source.streams else None).data
        changes = [
            (a != b).any(axis=0).mean()
            for a, b in [(planes[:, 1:], planes[:, :-1]), (planes[..., 1:], planes[..., :-1])]
            if a.size
        ]
        empty = planes == 0
        has_background = (
            empty[source.colours.visible].all(axis=0).any() or empty[list(source.colours.alphas)].any()
        )
        return _Glance(
            source.shape, bool(has_background) and max(changes, default=1) < 0.15, not any(changes)
        )
    return None


class _Search:
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.glance = cache(lambda name: _glance(folder / name))
        self.stem = cache(lambda name: bare(core_of(stem_of(name))))
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        self.by_folder: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self.by_stem[self.stem(name)].append(name)
            self.by_folder[folder_of(name)].append(name)

    def partners(self, name: str) -> list[str]:
        """A few files that it could be the mask of, those in its own folder first."""
        own, marked = self.stem(name), image_stem(name)
        alike = [*self.by_stem.get(bare(marked or ""), [])[:64], *self.by_stem[own][:64]]
        others = sorted(
            (other for other in alike if other != name), key=lambda other: folder_of(other) != folder_of(name)
        )
        return others[:_TRIED]

    def is_mask(self, name: str) -> bool:
        if not (partners := self.partners(name)) or not (own := self.glance(name)) or not own.like_a_mask:
            return False
        return any(
            other and not other.like_a_mask and sorted(other.shape) == sorted(own.shape)
            for other in map(self.glance, partners)
        )

    def hinted(self, name: str) -> bool:
        if not (partners := self.partners(name)):
            return False
        beside = folder_of(partners[0]) == folder_of(name)
        return beside or image_stem(name) is not None or any(map(speaks_of_masks, name.split("/")[:-1]))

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
