"""Finding the mask of each of a job's files."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from gputex.core.checks import one_of
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.io.folders import Found, find_images
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import names_an_image
from gputex.io.masks.names import folder_of
from gputex.io.masks.pairing import MaskChoice, as_choices, masks_by_stem
from gputex.io.masks.reading import ORIENTATIONS_OF_MASKS
from gputex.io.masks.recognising import masks_beside, volume_masks_by_name

from .assemblies import Assemblies
from .cases import is_of_another_case, is_series, masks_by_case
from .settings import Images
from .slice_masks import masks_of_files, masks_of_slices


def no_choice(images: Images) -> MaskChoice:
    """Without a mask yet, but with what the user says of all masks."""
    if images.mask_orientation is not None:
        one_of(images.mask_orientation, argument("mask_orientation"), ORIENTATIONS_OF_MASKS)
    structures = [images.structures] if isinstance(images.structures, str | int) else images.structures
    return MaskChoice((), None, images.mask_orientation, tuple(map(str, structures)))


def _are_structures(files: DicomFiles, name: str) -> bool:
    return bool((header := files.header(name)) and header.kind == "structures")


def find_masks(images: Images, files: DicomFiles) -> Found | None:
    if images.masks is None:
        return None
    if not Path(images.masks).exists():
        raise InputError(f"{argument('masks')} takes a folder, and {images.masks} is none")
    found = find_images(Path(images.masks), files.folder)
    if Path(images.masks).is_file():
        return found
    # Images of several classes may share a mask through links.
    found.names = sorted([*found.names, *(name for name in found.links if names_an_image(name))])
    if found.folder.samefile(files.folder):
        structures = {name for name in found.names if _are_structures(files, name)}
        beside = masks_beside(found.folder, found.names) | structures
        found.names = sorted(beside | volume_masks_by_name(found.folder, set(found.names) - beside))
    if not found.names:
        raise InputError(
            f"there are no masks in {images.masks}; each is named after its image, as a.png or a_mask.png"
        )
    return found


def _by_reference(
    files: DicomFiles, images: Sequence[str], masks: DicomFiles, names: Sequence[str]
) -> dict[str, list[str]]:
    """DICOM structures name the series that they were drawn on, or at least its frame of reference."""
    by_identifier = defaultdict(list)
    for name in names:
        if (header := masks.header(name)) and header.kind == "structures":
            for identifier in header.drawn_on or {header.world} - {b""}:
                by_identifier[identifier].append(name)
    headers = {image: header for image in images if (header := files.header(image))}
    return {image: by_identifier[own.series] or by_identifier[own.world] for image, own in headers.items()}


def paired_masks(
    images: Images, found: Found, files: DicomFiles, names: Sequence[str], assemblies: Assemblies
) -> dict[str, MaskChoice]:
    folder, common = found.folder.absolute(), no_choice(images)
    # Where the folder of masks holds the images too, no image is a mask.
    inside = os.path.relpath(os.path.realpath(files.folder), os.path.realpath(folder))
    own = {
        os.path.normpath(f"{inside}/{file}") for name in names for file in assemblies.series.get(name, [name])
    }
    masks = [name for name in found.names if os.path.normpath(name) not in own]
    if Path(str(images.masks)).is_file() and len(names) > 1:
        raise InputError(
            f"{argument('masks')} takes a folder where there are several images, and {images.masks} is none"
        )
    mask_files = files if inside == "." else DicomFiles(folder)
    series = {name: assemblies.series[name] for name in names if is_series(name, assemblies)}
    by_slice = masks_of_slices(folder, masks, files, series)
    is_only_pair = (
        len(names) == len(masks) == 1
        and not by_slice
        and (folder_of(masks[0]) in ("", folder_of(names[0])) or _are_structures(mask_files, masks[0]))
    )
    if is_only_pair and (
        Path(str(images.masks)).is_file()
        or (assemblies.is_medical and not is_of_another_case(masks[0], names[0], assemblies))
    ):
        return {names[0]: common._replace(candidates=(folder / masks[0],))}
    # The name of a series' first slice is mostly just a number, so only its whole path counts.
    chosen = masks_by_stem(masks, [name for name in names if name not in series])
    unpaired = [name for name, own in chosen.items() if not own and files.header(name)]
    chosen |= masks_of_files(masks, unpaired) | masks_by_stem(masks, sorted(series), at_top=False)
    for name, referring in (referred := _by_reference(files, names, mask_files, masks)).items():
        if referring and (name in series or not chosen[name]):
            chosen[name] = referring
    if assemblies.is_medical:
        chosen = masks_by_case(masks, chosen, assemblies)
    return {
        name: common._replace(candidates=own.candidates, nearest=own.nearest)
        for name, own in as_choices(folder, masks, chosen).items()
    } | {
        name: common._replace(
            candidates=tuple(folder / mask for _, mask in own), of_slices=tuple(file for file, _ in own)
        )
        for name, own in by_slice.items()
        if not referred.get(name)
    }


def listed_masks(images: Images, by_file: Mapping[str, Mapping[int, Path]]) -> dict[str, MaskChoice]:
    """Those of a label table's column."""
    common = no_choice(images)
    return {
        name: common._replace(candidates=tuple(own.values()), listed=tuple(own))
        for name, own in by_file.items()
    }


def narrowed(masks: Mapping[str, MaskChoice], listed: Mapping[str, Sequence[str]]) -> dict[str, MaskChoice]:
    """So that only the listed structures are read. The object 0 of an empty mask is none."""
    return {
        name: own
        if own.structures or own.listed[1:] or "0" in listed[name]
        else own._replace(structures=tuple(listed[name]))
        for name, own in masks.items()
    }
