"""What each file of a folder is, by its name, its header and the options. No pixel is looked at."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from gputex.core.messages import argument
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import NIFTI, NRRD, suffix_of
from gputex.io.maps.recognising import is_own_output
from gputex.io.text import bare, folder_of

from .inventory import Ambiguity, Reason
from .mask_names import (
    core_of,
    is_mask_folder,
    is_only_called_mask,
    marked_stem,
    may_be_mask_folder,
    original_stem,
    without_identifier,
    without_suffixes,
)
from .search import Found, Selection


def _is_called_or_filed_as_mask(name: str) -> bool:
    return is_only_called_mask(name) or any(map(is_mask_folder, name.split("/")[:-1]))


def _core(name: str) -> str:
    return bare(core_of(name))


def _folders_of_partners(names: Collection[str], is_named: Callable[[str], bool]) -> dict[str, str]:
    """Map files to the folder above them that ``is_named`` accepts, if any file there has a namesake elsewhere."""
    folders = set(map(folder_of, names))
    folder_names = {folder: next(filter(is_named, folder.split("/")), None) for folder in folders}
    inside = {name: folder for name in names if (folder := folder_names[folder_of(name)])}
    stems = {_core(name) for name in names if name not in inside} if inside else set()
    paired = {inside[name] for name in inside if {_core(name), bare(marked_stem(name) or "")} & stems}
    return {name: folder for name, folder in inside.items() if folder in paired}


def _named_as_masks(names: Collection[str]) -> set[str]:
    """Return the files whose names say that they are masks of the others.

    These are ``a_mask.png`` if there is an image ``a``, all in a folder such as ``masks`` whose stems recur outside
    it, and any NIfTI or NRRD file that is called a mask.
    """
    marked = {name: bare(stem) for name in names if (stem := marked_stem(name))}
    stems = {_core(name) for name in names if name not in marked} if marked else set()
    volumes = (name for name in names if suffix_of(name) in (*NIFTI, *NRRD))
    return {
        *(name for name, stem in marked.items() if stem in stems),
        *_folders_of_partners(names, is_mask_folder),
        *(name for name in volumes if name in marked or _is_called_or_filed_as_mask(name)),
    }


def _by_products(names: Sequence[str]) -> list[str]:
    """Return the thumbnails and the exports of ilastik that lie beside their images."""
    named_after = {name: stem for name in names if (stem := original_stem(name))}
    stems = {without_identifier(without_suffixes(name)) for name in names} if named_after else set()
    return [name for name, stem in named_after.items() if without_suffixes(stem) in stems]


def sort_files(
    found: Found, masks: Collection[str], selection: Selection, dicom: DicomFiles
) -> tuple[list[str], dict[str, Reason]]:
    """Return a folder's images, and why the other files are passed over. The job's known ``masks`` are in neither."""
    passed_over = dict.fromkeys(found.links, Reason.LINK) | dict.fromkeys(found.side_cars, Reason.SIDE_CAR)
    passed_over |= dict.fromkeys(found.others, Reason.NO_IMAGE)
    pictures = []
    for name in found.names:
        if name in masks:
            continue
        if not selection.picks(name):
            passed_over[name] = Reason.NOT_PICKED
        elif (header := dicom.header(name)) and header.kind != "pictures":
            passed_over[name] = Reason.STRUCTURES if header.kind == "structures" else Reason.NO_PIXELS
        elif is_own_output(found.folder, name):
            passed_over[name] = Reason.OWN_OUTPUT
        else:
            pictures.append(name)
    named = _named_as_masks(found.names).intersection(pictures)
    if len(named) < len(pictures):  # where there is nothing else, they are the images
        passed_over |= {name: Reason.MASK for name in named if not dicom.series_of(name)}
    passed_over |= dict.fromkeys(_by_products(pictures), Reason.BY_PRODUCT)
    return [name for name in pictures if name not in passed_over], passed_over


def _differing_only_in_suffix(names: Sequence[str], selection: Selection) -> Iterator[Ambiguity]:
    by_stem = defaultdict(list)
    for name in names:
        by_stem[without_suffixes(name)].append(name)
    twins = [
        files
        for files in by_stem.values()
        if files[1:] and not all(selection.spells_out(name, suffix_of(name)) for name in files)
    ]
    if not twins:
        return
    example = argument("include", repr(f"*{suffix_of(twins[0][0])}"))
    yield Ambiguity(
        {name for files in twins for name in files},
        f"{sum(map(len, twins))} files differ only in their suffix, such as {' and '.join(twins[0])}, so some may be "
        f"masks or copies of the others. Say which are the images, as with {example}; if the rest are their masks, "
        f"also give their folder with {argument('masks')}",
    )


def _in_doubtful_folders(names: Sequence[str], selection: Selection) -> Iterator[Ambiguity]:
    inside = _folders_of_partners(names, may_be_mask_folder)
    doubtful = {name: folder for name, folder in inside.items() if not selection.spells_out(name, folder)}
    if not doubtful:
        return
    folder = next(iter(doubtful.values()))
    yield Ambiguity(
        doubtful,
        f"the files in {folder} are named like images elsewhere, so they may be their masks. If so, give that folder "
        f"with {argument('masks')}, or {argument('exclude', repr(folder))}; if they are images, give "
        f"{argument('include', repr(folder))} and {argument('include', repr('*'))}",
    )


def ambiguous_names(names: Sequence[str], selection: Selection) -> list[Ambiguity]:
    """Return the doubts that the names of a folder's images leave about what they are."""
    return [*_differing_only_in_suffix(names, selection), *_in_doubtful_folders(names, selection)]


def masks_among_images(names: Sequence[str], images: Collection[str], dicom: DicomFiles) -> list[str]:
    """Return the masks in the images' own folder: those named as masks or like an image, and DICOM structures."""
    named = _named_as_masks(names)
    stems = set(map(without_suffixes, images))
    return [
        name
        for name in names
        if name not in images
        and (name in named or without_suffixes(name) in stems or dicom.holds_structures(name))
    ]
