"""How labelling tools name a mask after its image."""

import re

from gputex.io.images.suffixes import READABLE, stem_of, suffix_of

_WORDS = (
    r"(?:cp[-_ ]|binary[-_ ]|simple[-_ ]|instance[-_ ]|semantic[-_ ]|gt[-_ ])?"
    r"(?:masks?|seg|segm|segmentations?|segmented|labels?|labell?ed|labelids|labelling|lbl|gt|ground[-_ ]?truth|truth"
    r"|rois?|anno|annot|annotations?|instances?|objects|object[-_ ]identities)"
)
_FURTHER = frozenset((".ome", *READABLE))
_IMAGE_ENDING = re.compile(r"(?<=[^/])[-_. ](?:image|img)$", re.IGNORECASE)
_ENDING = re.compile(rf"(.+?)[-_. ]{_WORDS}", re.IGNORECASE)
_MODALITY = re.compile(r"(.*[^/])[-_](?:000\d|[a-z][a-z0-9]*)", re.IGNORECASE)
_BEGINNING = re.compile(rf"{_WORDS}[-_. ](.+)", re.IGNORECASE)
_WORD = re.compile(rf"(?:.*[-_. ])?{_WORDS}(?:class|object|tr|ts)?(?:[-_. ].*)?", re.IGNORECASE)


def bare(name: str) -> str:
    return name.rpartition("/")[2]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def core_of(stem: str) -> str:
    """A stem without further suffixes, as in ``a.ome.tif`` and ``a.jpg.png``, and without _image."""
    while suffix_of(stem) in _FURTHER:
        stem = stem_of(stem)
    return _IMAGE_ENDING.sub("", stem)


def image_stem(name: str) -> str | None:
    """The core of the image's stem, if this name marks a mask as in ``a_mask.png`` or ``mask_a.png``."""
    folder, slash, own = core_of(stem_of(name)).rpartition("/")
    found = _ENDING.fullmatch(own) or _BEGINNING.fullmatch(own)
    return found and core_of(folder + slash + found[1])


def case_of(name: str) -> str | None:
    """The stem without a modality, as in ``case_0001.nii`` and ``case_flair.nii``."""
    found = _MODALITY.fullmatch(core_of(stem_of(name)))
    return found and found[1]


def is_only_called_mask(name: str) -> bool:
    return bool(re.fullmatch(_WORDS, bare(core_of(stem_of(name))).removesuffix(".seg"), re.IGNORECASE))


def speaks_of_masks(word: str) -> bool:
    """For a folder's name, or a whole stem."""
    return bool(_WORD.fullmatch(word))
