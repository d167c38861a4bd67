"""What each file of a folder is, by its name, its header and the options. No pixel is looked at."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from gputex.core.messages import argument
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import NIFTI, NRRD, stem_of, suffix_of
from gputex.io.maps.recognising import is_own_output
from gputex.io.text import bare, folder_of

from .inventory import Ambiguity, Reason
from .mask_names import (
    core_of,
    is_mask_folder,
    is_only_called_mask,
    marked_stem,
    speaks_of_masks,
    without_suffixes,
)
from .search import Found, Selection


def _folders(name: str) -> list[str]:
    return name.split("/")[:-1]


def _core(name: str) -> str:
    return bare(core_of(stem_of(name)))


def _folders_of_partners(names: Collection[str], is_named: Callable[[str], bool]) -> dict[str, str]:
    """The files below folders with such a name, each with that name, if some share a stem with a file elsewhere."""
    folder_names = {
        folder: next(filter(is_named, folder.split("/")), None) for folder in set(map(folder_of, names))
    }
    inside = {name: folder for name in names if (folder := folder_names[folder_of(name)])}
    stems = {_core(name) for name in names if name not in inside} if inside else set()
    paired = {
        folder for name, folder in inside.items() if {_core(name), bare(marked_stem(name) or "")} & stems
    }
    return {name: folder for name, folder in inside.items() if folder in paired}


def named_as_masks(names: Collection[str]) -> set[str]:
    """The files whose names say that they are masks of the others.

    These are ``a_mask.png`` if there is an image ``a``, all in a folder such as ``masks`` whose stems recur outside
    it, and any NIfTI or NRRD file that is called a mask.
    """
    marked = {name: bare(stem) for name in names if (stem := marked_stem(name))}
    stems = {_core(name) for name in names if name not in marked} if marked else set()
    volumes = (name for name in names if suffix_of(name) in (*NIFTI, *NRRD))
    return {
        *(name for name, stem in marked.items() if stem in stems),
        *_folders_of_partners(names, is_mask_folder),
        *(
            name
            for name in volumes
            if name in marked or is_only_called_mask(name) or any(map(is_mask_folder, _folders(name)))
        ),
    }


def sort_files(
    found: Found, masks: Collection[str], selection: Selection, dicom: DicomFiles
) -> tuple[list[str], dict[str, Reason]]:
    """The names of a folder's images, and why the other files are passed over.

    ``masks`` are those that are known to be the job's masks.
    """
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
    named = named_as_masks(found.names).intersection(pictures)
    if len(named) < len(pictures):  # where there is nothing else, they are the images
        passed_over |= {name: Reason.MASK for name in named if not dicom.series_of(name)}
    return [name for name in pictures if name not in passed_over], passed_over


def _differing_only_in_suffix(names: Sequence[str], selection: Selection) -> Ambiguity | None:
    by_stem = defaultdict(list)
    for name in names:
        by_stem[without_suffixes(name)].append(name)
    twins = [
        files
        for files in by_stem.values()
        if files[1:] and not all(selection.spells_out(name, suffix_of(name)) for name in files)
    ]
    if not twins:
        return None
    example = argument("include", repr(f"*{suffix_of(twins[0][0])}"))
    return Ambiguity(
        {name for files in twins for name in files},
        f"{sum(map(len, twins))} files differ only in their suffix, such as {' and '.join(twins[0])}, so some may be "
        f"masks or copies of the others. Say which are the images, as with {example}; if the rest are their masks, "
        f"also give their folder with {argument('masks')}",
    )


def _in_doubtful_folders(names: Sequence[str], selection: Selection) -> Ambiguity | None:
    inside = _folders_of_partners(names, speaks_of_masks)
    doubtful = {name: folder for name, folder in inside.items() if not selection.spells_out(name, folder)}
    if not doubtful:
        return None
    folder = next(iter(doubtful.values()))
    return Ambiguity(
        doubtful,
        f"the files in {folder} are named like images elsewhere, so they may be their masks. If so, give that folder "
        f"with {argument('masks')}, or {argument('exclude', repr(folder))}; if they are images, give "
        f"{argument('include', repr(folder))} and {argument('include', repr('*'))}",
    )


def ambiguous_names(names: Sequence[str], selection: Selection) -> list[Ambiguity]:
    """What the names of a folder's images leave open."""
    return list(
        filter(None, [_differing_only_in_suffix(names, selection), _in_doubtful_folders(names, selection)])
    )


def masks_among_images(names: Sequence[str], images: Collection[str], dicom: DicomFiles) -> list[str]:
    """The masks in a folder that holds the images too: named as masks, named like an image, or DICOM structures."""
    named, stems = named_as_masks(names), set(map(without_suffixes, images))
    return [
        name
        for name in names
        if name not in images
        and (name in named or without_suffixes(name) in stems or dicom.holds_structures(name))
    ]
