"""Finding the mask that belongs to each image."""

import bisect
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from gputex.io.images.source import ImageError
from gputex.io.images.suffixes import JPEG, stem_of, suffix_of

from .names import bare, core_of, image_stem

_COLUMN = "A label table's column mask can name them"

_NEARBY = 8
"""Masks on each side of a name, in sorted order, among which the most similar is sought."""


class MaskChoice(NamedTuple):
    candidates: tuple[Path, ...]
    """There should be one."""

    nearest: str | None = None
    """Where there is none, the mask with the most similar name."""

    orientation: str | None = None
    """Whether it was drawn on the "upright" or on the "stored" pixels of a turned image, if the user has said."""

    structures: tuple[str, ...] = ()
    """The names or numbers of the objects that are wanted of a volume's mask, if not all."""

    listed: tuple[int, ...] = ()
    """If a label table names the candidates, they all count, and each has this `Place.mask`."""

    of_slices: tuple[str, ...] = ()
    """If each candidate is that of one slice of a DICOM series, the name of that slice's file."""

    def each(self) -> dict[int, "MaskChoice"]:
        """A choice for each mask that counts, by its `Place.mask`."""
        pairs = zip(self.listed, self.candidates, strict=False)
        return {number: self._replace(candidates=(path,), listed=()) for number, path in pairs} or {0: self}

    def the_mask(self) -> Path:
        if not self.candidates:
            hint = f"; the nearest is {self.nearest}" if self.nearest else ""
            raise ImageError(f"there is no mask with its path and stem{hint}. {_COLUMN}")
        if len(self.candidates) > 1:
            shared = os.path.commonpath([path.parent for path in self.candidates])
            names = ", ".join(path.relative_to(shared).as_posix() for path in self.candidates)
            raise ImageError(f"it has several masks: {names}. {_COLUMN}")
        (mask,) = self.candidates
        if suffix_of(mask.name) in JPEG:
            raise ImageError(f"its mask {mask.name} is a JPEG, which blurs values; save masks as PNG or TIFF")
        return mask


def _matches(
    images: Sequence[str],
    masks: Iterable[str],
    key_of_image: Callable[[str], str],
    key_of_mask: Callable[[str], str],
    at_top: bool,
) -> dict[str, list[str]]:
    """A mask has the image's path. It may also lie at the top of its folder, if no other image has that stem."""
    by_key = defaultdict(list)
    for mask in masks:
        by_key[key_of_mask(mask)].append(mask)
    keys = {image: key_of_image(image) for image in images}
    uses = Counter(map(bare, keys.values()))
    return {
        image: by_key[key] or (by_key[bare(key)] if at_top and uses[bare(key)] == 1 else [])
        for image, key in keys.items()
    }


def _nearest_finder(masks: Sequence[str]) -> Callable[[str], str | None]:
    orders = [
        (key, sorted((key(mask), mask) for mask in masks))
        for key in (stem_of, lambda name: stem_of(name)[::-1])
    ]

    def nearest(image: str) -> str | None:
        nearby: dict[str, str] = {}
        for key, ordered in orders:
            at = bisect.bisect(ordered, (key(image),))
            nearby |= {
                stem_of(mask).lower(): mask for _, mask in ordered[max(at - _NEARBY, 0) : at + _NEARBY]
            }
        return next((nearby[stem] for stem in get_close_matches(stem_of(image).lower(), nearby, 1, 0)), None)

    return nearest


def masks_by_stem(masks: Sequence[str], images: Sequence[str], at_top: bool = True) -> dict[str, list[str]]:
    """One with the image's own stem wins over one with an ending such as _mask."""
    if not images:
        return {}
    exact = _matches(images, masks, stem_of, stem_of, at_top)
    spare = sorted(set(masks) - {mask for found in exact.values() for mask in found})

    def core(name: str) -> str:
        return core_of(stem_of(name))

    similar = (
        _matches(images, spare, core, core, at_top),
        _matches(images, spare, core, lambda mask: image_stem(mask) or "", at_top),
    )
    return {image: exact[image] or similar[0][image] or similar[1][image] for image in images}


def as_choices(
    folder: Path, masks: Sequence[str], chosen: Mapping[str, Sequence[str]]
) -> dict[str, MaskChoice]:
    """``masks`` are names in ``folder``, and ``chosen`` has each image's."""
    unused = sorted(set(masks) - {mask for found in chosen.values() for mask in found})
    nearest = _nearest_finder(unused or masks if not all(chosen.values()) else [])
    return {
        image: MaskChoice(tuple(folder / mask for mask in found), None if found else nearest(image))
        for image, found in chosen.items()
    }
