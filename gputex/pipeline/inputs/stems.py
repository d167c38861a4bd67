"""Matching masks with images by their stems."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches

from gputex.io.images.suffixes import stem_of
from gputex.io.names import bare

from .mask_names import core_of, image_stem

_NEARBY = 8
"""Masks on each side of a name, in sorted order, among which the most similar is sought."""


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


def nearest_finder(masks: Sequence[str]) -> Callable[[str], str | None]:
    """Gives the mask whose name is most like an image's, for the message about an image that has none."""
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
