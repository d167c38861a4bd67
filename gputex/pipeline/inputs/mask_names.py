"""How labelling tools name a mask after its image."""

import re

from gputex.io.images.suffixes import READABLE, stem_of, suffix_of
from gputex.io.names import bare

_WORDS = (
    r"(?:cp[-_ ]|binary[-_ ]|simple[-_ ]|instance[-_ ]|semantic[-_ ]|gt[-_ ])?"
    r"(?:masks?|seg|segm|segmentations?|segmented|labels?|labell?ed|labelids|labelling|lbl|gt|ground[-_ ]?truth|truth"
    r"|scribbles?|rois?|anno|annot|annotations?|instances?|objects|object[-_ ]identities)"
)
_IN_EVERY_WORD = re.compile("mask|seg|label|lbl|gt|truth|scribble|roi|anno|instance|object")
_FURTHER = frozenset((".ome", *READABLE))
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
_WORD = re.compile(rf"(?:.*[-_. ])?{_WORDS}(?:class|object|tr|ts)?(?:[-_. ].*)?", re.IGNORECASE)


def without_suffixes(name: str) -> str:
    """Without any image suffix, of which there may be several, as in ``a.ome.tif`` and ``a.jpg.png``."""
    while suffix_of(name) in _FURTHER:
        name = stem_of(name)
    return name


def core_of(stem: str) -> str:
    """A stem without further suffixes, and without an ending such as _image."""
    return _IMAGE_ENDING.sub("", without_suffixes(stem))


def image_stem(name: str) -> str | None:
    """The core of the image's stem, if this name marks a mask as in ``a_mask.png`` or ``mask_a.png``."""
    folder, slash, base = core_of(stem_of(name)).rpartition("/")
    found = _ENDING.fullmatch(base) or _BEGINNING.fullmatch(base)
    return found and core_of(folder + slash + found[1])


def case_of(name: str) -> str | None:
    """The stem without a modality, as in ``case_0001.nii`` and ``case_flair.nii``."""
    found = _MODALITY.fullmatch(core_of(stem_of(name)))
    return found and found[1]


def is_only_called_mask(name: str) -> bool:
    return bool(re.fullmatch(_WORDS, bare(core_of(stem_of(name))).removesuffix(".seg"), re.IGNORECASE))


def marked_stem(name: str) -> str | None:
    """As `image_stem`, but also for a further mask of the same image, such as ``a_mask_1.png``."""
    if not _IN_EVERY_WORD.search(bare(name).casefold()):  # which settles it for most names at once
        return None
    return image_stem(name) or image_stem(_NUMBERED.sub("", stem_of(name)) + suffix_of(name))


def is_mask_folder(folder: str) -> bool:
    """Whether a folder's name can only mean masks, as "masks" and "labelsTr" do."""
    return bool(_MASK_FOLDER.fullmatch(folder))


def speaks_of_masks(folder: str) -> bool:
    """Whether a folder's name could mean masks, as "roi" and "with_mask" could. They could also name a class."""
    return bool(_WORD.fullmatch(folder))
