"""The flat masks that are named after single DICOM files."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from gputex.core.messages import some, warn
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import DICOM, stem_of, suffix_of
from gputex.io.masks.names import bare, folder_of
from gputex.io.masks.pairing import masks_by_stem
from gputex.io.masks.volumes import is_one_picture, may_be_flat


def masks_of_files(masks: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    """For DICOM files. Masks may lie at the top of their folder only if no two files have one name."""
    # What follows the last dot of a file that is named by its identifier is no suffix.
    keys = {name: name if suffix_of(name) in DICOM else f"{name}.dcm" for name in names}
    at_top = len(set(map(bare, names))) == len(names)
    found = masks_by_stem(list(filter(may_be_flat, masks)), list(keys.values()), at_top)
    return {name: found[key] for name, key in keys.items()}


def _is_of_whole_series(folder: Path, mask: str, series: str) -> bool:
    """A lone mask is, if it is a stack, or has the name of one of the series' folders."""
    return stem_of(bare(mask)) in PurePosixPath(series).parent.parts or not is_one_picture(folder / mask)


def masks_of_slices(
    folder: Path, masks: Sequence[str], files: DicomFiles, series: Mapping[str, Sequence[str]]
) -> dict[str, list[tuple[str, str]]]:
    """For the series that have any: the bare name of a slice, and its mask."""
    if not series or not any(map(may_be_flat, masks)):
        return {}
    found, pairs = masks_of_files(masks, [name for own in series.values() for name in own]), {}
    for first, names in series.items():
        own = [(bare(read), mask) for name, read in files.originals(names).items() for mask in found[name]]
        if own[1:] or (own and not _is_of_whole_series(folder, own[0][1], first)):
            pairs[first] = own
    used = {mask for own in pairs.values() for _, mask in own}
    folders = set(map(folder_of, used))
    if idle := [
        mask for mask in masks if mask not in used and may_be_flat(mask) and folder_of(mask) in folders
    ]:
        warn(f"{len(idle)} masks lie among those of single slices, but are named after none: {some(idle)}.")
    return pairs
