"""How labelling tools name a mask after its image."""

import re

from gputex.io.images.suffixes import READABLE, stem_of, suffix_of

_WORDS = (
    r"(?:cp[-_ ]|binary[-_ ]|simple[-_ ]|instance[-_ ]|semantic[-_ ]|gt[-_ ])?"
    r"(?:masks?|seg|segm|segmentations?|segmented|labels?|labell?ed|labelids|labelling|lbl|gt|ground[-_ ]?truth|truth"
    r"|rois?|anno|annot|annotations?|instances?|objects|object[-_ ]identities)"
)
_FURTHER = frozenset((".ome", *READABLE))
_ENDING = re.compile(rf"(.+?)[-_. ]{_WORDS}", re.IGNORECASE)
_BEGINNING = re.compile(rf"{_WORDS}[-_. ](.+)", re.IGNORECASE)
_WORD = re.compile(rf"(?:.*[-_. ])?{_WORDS}(?:class|object)?(?:[-_. ].*)?", re.IGNORECASE)


def bare(name: str) -> str:
    return name.rpartition("/")[2]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def core_of(stem: str) -> str:
    """A stem without the further suffixes that some have, as in ``a.ome.tif`` and ``a.jpg.png``."""
    while suffix_of(stem) in _FURTHER:
        stem = stem_of(stem)
    return stem


def image_stem(name: str) -> str | None:
    """The core of the image's stem, if this name marks a mask as in ``a_mask.png`` or ``mask_a.png``."""
    folder, slash, own = core_of(stem_of(name)).rpartition("/")
    found = _ENDING.fullmatch(own) or _BEGINNING.fullmatch(own)
    return found and core_of(folder + slash + found[1])


def speaks_of_masks(word: str) -> bool:
    """For a folder's name, or a whole stem."""
    return bool(_WORD.fullmatch(word))
