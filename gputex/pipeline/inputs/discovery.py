"""From what a user names to the cases of a job. It reads names, headers, tables and outlines, and never a pixel."""

import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from gputex.core.errors import Failure, InputError
from gputex.core.messages import argument, some
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import has_side_cars, names_an_image
from gputex.io.labels.lookup import Lookup, Slices, slice_finder
from gputex.io.labels.reading import Need
from gputex.io.masks.choice import MaskChoice, checked_mask_options
from gputex.io.text import folder_of, plain

from . import labelling, series
from .case import Case, Mode
from .images import Images, PathLike, Paths, as_images
from .inventory import Inventory, Reason
from .pairing import Pairing, with_paired_masks, with_shared_masks
from .roles import ambiguous_names, masks_among_images, sort_files
from .search import Found, Selection, check_class_folders, find_images, folder_for, found_among, names_from
from .shapes import warn_of_unused_shapes, with_shape_labels


def discover(
    images: Images | Paths,
    *,
    need: Need = "ignored",
    tile: int | None = None,
    takes_boxes_whole: bool = False,
    ndim: int | None = None,
    not_images: Sequence[PathLike] = (),
) -> Inventory:
    """Return the cases, and what became of every other file. A job goes on with `Inventory.checked`.

    ``need`` says what the job makes of labels, and ``tile`` how it cuts them, unless it ``takes_boxes_whole``.
    ``ndim`` is that of a model or of the features, if they have a say; otherwise the files' headers decide.
    ``not_images`` are folders of further masks.
    """
    images, has_separate_files = labelling.without_group_of_files(as_images(images))
    tiled = tile is not None
    mode = series.mode_of(images, ndim)
    classes_are_folders = need == "needed" and images.labels is None
    mask_paths = [Path(path) for path in (images.masks, *not_images) if path]
    path = Path(images.root)
    if images.listed:
        path = folder_for(images, mask_paths, classes_are_folders and not tiled)
    dicom = series.files_in((path if path.is_dir() else find_images(path).folder).absolute(), mode)
    masks_at = cache(partial(_masks_at, dicom.folder))  # each folder is searched once
    masks = _search_masks(images, masks_at)
    ndim = 3 if mode == "volume" else 2 if mode == "slices" else ndim
    names = [path.name] if path.is_file() else names_from(path, images.listed)
    names = names if need == "ignored" else sorted(names)  # what is learnt must not depend on a list's order
    if images.labels is None:
        if not (masks and masks.outlines):
            labelling.check_no_columns(images)
        searched = mask_paths if path.is_dir() else ()
        known_masks = {name for at in searched for name in _masks_apart(at, dicom.folder, masks_at)}
        inventory = _from_search(images, names, dicom, mode, ndim, known_masks)
    else:
        inventory = _from_table(images, names, dicom, masks, mode, need, tile)
    inventory = _with_ndim(inventory, dicom, ndim)
    inventory = _with_masks(inventory, images, dicom, masks)
    cases = list(inventory.cases.values())
    failures: list[Failure] = []
    warn_of_unused_shapes(cases)
    has_outlines = need != "ignored" and inventory.table is None and any(case.has_outlines for case in cases)
    if has_outlines and (with_shapes := with_shape_labels(cases, images)):
        cases = with_shapes
        inventory = replace(inventory, shapes_are_labelled=True, given_targets=tuple(images.targets))
    elif inventory.table is None:
        if images.listed and classes_are_folders:
            check_class_folders(path, list(inventory.cases))
        cases, failures = labelling.with_folder_classes(cases, need, tiled, path)
    elif cases:
        labelling.check_table_suits_job(inventory.table, cases[0], tiled and not takes_boxes_whole)
    return replace(
        inventory,
        cases=by_name(with_shared_masks(_with_side_car_flag(cases, dicom.folder))),
        failures=sorted([*inventory.failures, *failures]),
        ambiguities=[*inventory.ambiguities, *series.mixed_units(dicom, inventory.cases)],
        structures_asked=frozenset(map(plain, map(str, images.structures))),
        has_separate_files=has_separate_files,
        dicom_headers=dicom.headers_read(),
    )


def discover_one(image: Images | PathLike, ndim: int = 2) -> Inventory:
    """Return the checked inventory of a job on one file, or on a folder that holds the slices of one volume."""
    image = replace(as_images(image), labels=None, label=None, targets=(), group=None)
    is_folder = not image.listed and Path(image.root).is_dir()
    if is_folder and not (
        (ndim == 3 or image.slices)
        and series.files_in(Path(image.root), series.mode_of(image, ndim)).series_under("")
    ):
        raise InputError(f"this job takes one image file, and {image.root} is a folder")
    inventory = discover(image, ndim=ndim).checked()
    if len(inventory.cases) > 1:
        raise InputError(f"this job takes one image, and {image.root} holds {len(inventory.cases)}")
    return inventory


def discover_each(paths: Sequence[PathLike], ndim: int | None) -> tuple[Inventory, list[str]]:
    """Take every path for an image, whatever it is called. Also return the name of each one's case, in order."""
    files = [os.path.abspath(path) for path in paths]  # noqa: PTH100
    is_volume = ndim == 3
    mode: Mode = "volume" if is_volume else "auto"
    dicom = series.files_in(Path(os.path.commonpath(set(map(os.path.dirname, files)))), mode)

    def name_of(file: str) -> str:
        if os.path.isdir(file):  # noqa: PTH112
            (case,) = discover_one(file, ndim or 2).cases.values()
            file = case.file
        name = names_from(dicom.folder, [file])[0]
        return dicom.first_slice(name) if is_volume else name

    names = list(map(name_of, files))
    cases = [series.new_case(dicom, name, mode, is_volume) for name in sorted(set(names))]
    inventory = Inventory(path=dicom.folder, cases=by_name(_with_side_car_flag(cases, dicom.folder)), ndim=2)
    return _with_ndim(inventory, dicom, ndim).checked(), names


def by_name(cases: Iterable[Case]) -> dict[str, Case]:
    return {case.name: case for case in cases}


def _masks_at(folder: Path, path: Path) -> Found:
    found = find_images(path, folder)
    # Images of several classes may share a mask through links.
    return replace(found, names=sorted([*found.names, *filter(names_an_image, found.links)]))


def _search_masks(images: Images, masks_at: Callable[[Path], Found]) -> Found | None:
    if images.masks is None:
        return None
    if not (path := Path(images.masks).absolute()).exists():
        raise InputError(f"{argument('masks')} takes a folder, and {images.masks} is none")
    return masks_at(path)


def _seen_from(folder: Path, other: Path, names: Iterable[str]) -> list[str]:
    """Return the names of files in the ``other`` folder as paths from ``folder``."""
    way = Path(os.path.relpath(os.path.realpath(other), os.path.realpath(folder))).as_posix()
    return [posixpath.normpath(f"{way}/{name}") for name in names]


def _masks_apart(path: Path, folder: Path, masks_at: Callable[[Path], Found]) -> list[str]:
    """Return the masks at ``path`` as paths from the images' folder; but none if ``path`` holds the images too."""
    if not path.exists() or (path.is_dir() and folder.resolve().is_relative_to(path.resolve())):
        return []
    found = masks_at(path.absolute())
    return _seen_from(folder, found.folder, found.names)


def _from_search(
    images: Images, named: list[str], dicom: DicomFiles, mode: Mode, ndim: int | None, known_masks: set[str]
) -> Inventory:
    """Search the folder, unless files are ``named``. A named slice is a picture, unless its volume is asked for."""
    wants_volumes = mode == "volume"
    with_series = wants_volumes or not named
    if named and not images.listed:
        name = dicom.first_slice(named[0]) if with_series else named[0]
        case = series.new_case(dicom, name, mode, with_series)
        return Inventory(path=dicom.folder, cases=by_name([case]), ndim=2)
    root = Path(images.root)
    found = found_among(dicom.folder, named) if named else find_images(root, stacks=wants_volumes)
    selection = Selection.of(images)
    selection.warn_of_idle_patterns([*found.names, *found.others, *(name for name, _ in found.failures)])
    names, passed_over = sort_files(found, known_masks, selection, dicom)
    names = list(dict.fromkeys(map(dicom.first_slice, names))) if with_series else names
    names = names if named else sorted(names)
    cases = [series.new_case(dicom, name, mode, with_series) for name in names]
    if ndim != 2:
        passed_over |= dict.fromkeys(series.scouts_among(dicom, cases), Reason.SCOUT)
    passed_over |= {name: Reason.NOT_PICKED for name, _ in found.failures if not selection.picks(name)}
    in_series = {name for case in cases for name in case.series}
    passed_over = {name: reason for name, reason in passed_over.items() if name not in in_series}
    cases = [case for case in cases if case.name not in passed_over]
    return Inventory(
        path=dicom.folder,
        cases=by_name(cases),
        ndim=2,
        failures=[
            failure
            for failure in found.failures
            if failure.file not in passed_over and failure.file not in in_series
        ],
        passed_over=passed_over,
        ambiguities=ambiguous_names([case.name for case in cases], selection),
    )


def _from_table(
    images: Images,
    names: list[str],
    dicom: DicomFiles,
    masks: Found | None,
    mode: Mode,
    need: Need,
    tile: int | None,
) -> Inventory:
    """Take the files that a label table lists, and search no folder. If there are ``names``, they pick among those."""
    lookup = Lookup.among(
        dicom, images.labels, *((masks.folder, masks.names + masks.outlines) if masks else ())
    )
    slices = Slices(slice_finder(dicom), may_stand_alone=mode != "volume", are_pages=mode == "slices")
    table = labelling.read_table(images, lookup._replace(slices=slices, tile=tile), need)
    selection = Selection.of(images)
    selection.warn_of_idle_patterns(table.files)
    picked = filter(selection.picks, table.files)
    cases = [series.new_case(dicom, name, mode, name not in table.single_slices) for name in picked]
    if names:
        by_file = {name: case for case in cases for name in (*case.series, case.name)}
        if unlisted := [name for name in names if name not in by_file]:
            raise InputError(f"{table.path} does not list {some(unlisted)}")
        cases = [by_file[name] for name in names]
    return Inventory(
        path=dicom.folder,
        cases=by_name(labelling.with_table_labels(cases, table)),
        ndim=2,
        table=table,
        passed_over={name: Reason.NOT_PICKED for name in table.files if not selection.picks(name)},
    )


def _with_ndim(inventory: Inventory, dicom: DicomFiles, ndim: int | None) -> Inventory:
    """Settle whether the job takes volumes. Unless an option or a model has decided, the files must agree."""
    cases = inventory.cases
    stored = {} if ndim else {name: series.stored_ndim(dicom, case) for name, case in cases.items()}
    ndim = ndim or (3 if 3 in stored.values() else 2)
    if ndim == 2:
        return inventory
    series.warn_of_parted_series(dicom, cases)
    cases = {name: case._replace(ndim=stored.get(name) or 3) for name, case in cases.items()}
    ambiguities = [*inventory.ambiguities, *series.mixed_ndims(stored)]
    return replace(inventory, cases=cases, ndim=3, ambiguities=ambiguities)


def _with_masks(inventory: Inventory, images: Images, dicom: DicomFiles, masks: Found | None) -> Inventory:
    wishes = checked_mask_options(images.mask_orientation, images.structures, images.mask_threshold)
    wishes = wishes._replace(
        class_field=images.class_field or (images.label if images.labels is None else None)
    )
    table = inventory.table
    if table and table.masks:
        listed = {
            name: tuple(wishes._replace(candidates=(path,), key=key) for key, path in paths.items())
            for name, paths in table.masks.items()
        }
        cases = {name: case._replace(masks=listed[name]) for name, case in inventory.cases.items()}
        inventory = replace(inventory, cases=cases)
    elif masks and inventory.cases:
        inventory = _with_found_masks(inventory, images, dicom, masks, wishes)
    elif (wishes.structures or wishes.threshold or wishes.class_field) and inventory.cases:
        option = argument(
            "structures" if wishes.structures else "mask_threshold" if wishes.threshold else "class_field"
        )
        raise InputError(f"{option} picks among the objects of masks; give {argument('masks')}")
    if table and labelling.picks_structures(table, inventory.ndim):
        cases = by_name(labelling.with_listed_structures(case, table) for case in inventory.cases.values())
        return replace(inventory, cases=cases)
    return inventory


def _with_found_masks(
    inventory: Inventory, images: Images, dicom: DicomFiles, found: Found, wishes: MaskChoice
) -> Inventory:
    cases = list(inventory.cases.values())
    is_file = Path(str(images.masks)).is_file()
    if is_file and len(cases) > 1 and not found.outlines:
        raise InputError(
            f"{argument('masks')} takes a folder where there are several images, and {images.masks} is none"
        )
    image_names = (name for case in cases for name in case.series or [case.name])
    image_files = set(_seen_from(found.folder, dicom.folder, image_names))
    mask_files = dicom if found.folder.samefile(dicom.folder) else DicomFiles(found.folder)
    if mask_files is dicom and not is_file:
        names = masks_among_images(found.names, image_files, dicom)
    else:
        names = [name for name in found.names if name not in image_files]
    if not (names or found.outlines or inventory.ambiguities):
        raise InputError(
            f"there are no masks in {images.masks}; each is named after its image, as a.png or a_mask.png"
        )
    cases, idle = with_paired_masks(Pairing(cases, dicom, names, mask_files, is_file, found.outlines), wishes)
    if is_file and idle:
        raise InputError(
            f"{images.masks} has no shapes for any of the images. A COCO file must list them, and shapes on a map must "
            "lie on them; other outlines serve one image each, from a folder in which they are named after those"
        )
    names = names + found.outlines
    seen_from_input = dict(zip(names, _seen_from(dicom.folder, found.folder, names), strict=True))
    masks = set(seen_from_input.values())
    passed_over = {name: reason for name, reason in inventory.passed_over.items() if name not in masks}
    # Named images have no use for the other masks of a folder.
    if Path(images.root).is_dir() and not images.listed:
        passed_over |= {seen_from_input[name]: Reason.IDLE_MASK for name in idle}
    return replace(inventory, cases=by_name(cases), passed_over=passed_over)


def _with_side_car_flag(cases: list[Case], folder: Path) -> list[Case]:
    """Mark the cases if any of their folders has a side-car. If none has, a job saves a dozen lookups for each file."""
    folders = {folder / name for name in {folder_of(case.name) for case in cases}}
    folders |= {path.parent for case in cases for mask in case.masks for path in mask.candidates}
    has_any = any(map(has_side_cars, folders))
    return [case._replace(has_side_cars=True) for case in cases] if has_any else cases
