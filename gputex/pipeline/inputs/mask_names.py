"""Matching masks with images by their names, as labelling tools give them."""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches

from gputex.io.images.suffixes import READABLE, stem_of, suffix_of
from gputex.io.text import bare

_WORDS = (
    r"(?:cp[-_ ]|binary[-_ ]|simple[-_ ]|instance[-_ ]|semantic[-_ ]|gt[-_ ])?"
    r"(?:masks?|seg|segm|segmentations?|segmented|labels?|labell?ed|labelids|labelling|lbl|gt|ground[-_ ]?truth|truth"
    r"|scribbles?|rois?|roiset|anno|annot|annotations?|instances?|objects|object[-_ ]identities)"
)
_IN_EVERY_WORD = re.compile("mask|seg|label|lbl|gt|truth|scribble|roi|anno|instance|object")
_IMAGE_SUFFIXES = frozenset((".ome", *READABLE))
_IMAGE_ENDING = re.compile(r"(?<=[^/])[-_. ](?:image|img)$", re.IGNORECASE)
_ENDING = re.compile(rf"(.+?)[-_. ]{_WORDS}", re.IGNORECASE)
_MODALITY = re.compile(r"(.*[^/])[-_](?:000\d|[a-z][a-z0-9]*)", re.IGNORECASE)
_BEGINNING = re.compile(rf"{_WORDS}[-_. ](.+)", re.IGNORECASE)
_NUMBERED = re.compile(r"[-_ ]?\d+$")
_MASK_FOLDER = re.compile(
    r"(?:(?:train|training|val|validation|test|binary|gt)[-_. ])?"
    r"(?:masks?|seg|segmentations?|labels|gt|ground[-_ ]?truth|annotations?)(?:class|object|tr|ts)?",
    re.IGNORECASE,
)
_DOUBTFUL_FOLDER = re.compile(rf"(?:.*[-_. ])?{_WORDS}(?:class|object|tr|ts)?(?:[-_. ].*)?", re.IGNORECASE)

_GUID = r"[\dA-Fa-f]{8}(?:-[\dA-Fa-f]{4}){3}-[\dA-Fa-f]{12}"
_IN_EVERY_BY_PRODUCT = re.compile("[Tt]humb|Probab|Uncert|Features|Object|Binary|Segmentation")
_BY_PRODUCT = re.compile(
    rf"(.+?)(?:[-_][Tt]humb(?:nail)?(?:{_GUID})?|_(?:(?:Object )?Probabilities|Uncertainty|Features|Object Predictions"
    r"|Binary Image|Multicut Segmentation|Simple Segmentation(?= Stage))(?: Stage \d)?)"
)

_NEARBY = 8
"""The number of masks on each side of a name, in sorted order, among which the most similar is sought."""


def without_suffixes(name: str) -> str:
    """Strip a name of its image suffixes. There may be several, as in ``a.ome.tif`` and ``a.jpg.png``."""
    while suffix_of(name) in _IMAGE_SUFFIXES:
        name = stem_of(name)
    return name


def core_of(name: str) -> str:
    """Return a file's stem without further suffixes, and without an ending such as _image."""
    return _IMAGE_ENDING.sub("", without_suffixes(stem_of(name)))


def image_stem(name: str) -> str | None:
    """Return the `core_of` a mask's image, if the name marks a mask as in ``a_mask.png`` or ``mask_a.png``."""
    folder, slash, base = core_of(name).rpartition("/")
    found = _ENDING.fullmatch(base) or _BEGINNING.fullmatch(base)
    return found and _IMAGE_ENDING.sub("", without_suffixes(folder + slash + found[1]))


def case_stem(name: str) -> str | None:
    """Return the stem without its modality, if it has one as in ``case_0001.nii`` and ``case_flair.nii``."""
    found = _MODALITY.fullmatch(core_of(name))
    return found and found[1]


def is_only_called_mask(name: str) -> bool:
    return bool(re.fullmatch(_WORDS, bare(core_of(name)).removesuffix(".seg"), re.IGNORECASE))


def marked_stem(name: str) -> str | None:
    """Return the `image_stem`, also for a numbered mask of the image, such as ``a_mask_1.png``."""
    if not _IN_EVERY_WORD.search(bare(name).casefold()):  # which settles it for most names at once
        return None
    return image_stem(name) or image_stem(_NUMBERED.sub("", stem_of(name)) + suffix_of(name))


def original_stem(name: str) -> str | None:
    """Return the stem of the image that a thumbnail or an export of ilastik is named after, if it is named as one."""
    found = _BY_PRODUCT.fullmatch(stem_of(name)) if _IN_EVERY_BY_PRODUCT.search(name) else None
    return found and found[1]


def without_identifier(stem: str) -> str:
    """Return a stem without the GUID that ImageXpress appends."""
    return re.sub(f"{_GUID}$", "", stem)


def is_mask_folder(folder: str) -> bool:
    """Whether a folder's name can only mean masks, as "masks" and "labelsTr" do."""
    return bool(_MASK_FOLDER.fullmatch(folder))


def may_be_mask_folder(folder: str) -> bool:
    """Whether a folder's name could mean masks, as "roi" and "with_mask" could. They could also name a class."""
    return bool(_DOUBTFUL_FOLDER.fullmatch(folder))


def _matches(
    images: Sequence[str],
    masks: Iterable[str],
    key_of_image: Callable[[str], str],
    key_of_mask: Callable[[str], str],
    at_top: bool,
) -> dict[str, list[str]]:
    """Return each image's masks: those with its path, or else those at the top, if no other image has that stem."""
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
    """Return each image's masks. One with the image's own stem wins over one with an ending such as _mask."""
    if not images:
        return {}
    exact = _matches(images, masks, stem_of, stem_of, at_top)
    spare = sorted(set(masks) - {mask for found in exact.values() for mask in found})
    by_core = _matches(images, spare, core_of, core_of, at_top)
    by_mark = _matches(images, spare, core_of, lambda mask: image_stem(mask) or "", at_top)
    return {image: exact[image] or by_core[image] or by_mark[image] for image in images}


def further_masks(masks: Iterable[str]) -> dict[str, list[str]]:
    """Return the masks that are numbered, such as ``a_mask_1.png``, in order, by their names without the number."""
    found = defaultdict(list)
    for mask in sorted(masks, key=lambda mask: (len(mask), mask)):
        if not image_stem(mask) and marked_stem(mask):
            found[_NUMBERED.sub("", stem_of(mask)) + suffix_of(mask)].append(mask)
    return found


def nearest_finder(masks: Sequence[str]) -> Callable[[str], str | None]:
    """Return a function that finds the mask whose name is most like an image's, for the message that it has none."""
    keys = (stem_of, lambda name: stem_of(name)[::-1])
    orders = [(key, sorted((key(mask), mask) for mask in masks)) for key in keys]

    def nearest(image: str) -> str | None:
        nearby: dict[str, str] = {}
        for key, ordered in orders:
            at = bisect.bisect(ordered, (key(image),))
            neighbours = ordered[max(at - _NEARBY, 0) : at + _NEARBY]
            nearby |= {stem_of(mask).lower(): mask for _, mask in neighbours}
        return next((nearby[stem] for stem in get_close_matches(stem_of(image).lower(), nearby, 1, 0)), None)

    return nearest
