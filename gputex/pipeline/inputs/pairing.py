"""Which mask each case takes. `RULES` lists the ways, and a case takes the first that gives it any."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from gputex.core.arrays import connected, numbered
from gputex.core.messages import argument, inform, some
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import DICOM, stem_of, suffix_of
from gputex.io.masks.choice import MaskChoice
from gputex.io.masks.volumes import is_one_picture, may_be_flat
from gputex.io.outlines.formats import COCO, READ, format_of, is_outline_file
from gputex.io.text import bare, folder_of

from .case import Case
from .mask_names import (
    case_stem,
    core_of,
    further_masks,
    image_stem,
    is_only_called_mask,
    masks_by_stem,
    nearest_finder,
)
from .shapes import cases_served_by, shared_shapes

Pairs: TypeAlias = dict[str, list[str]]
"""The masks of some cases, by the cases' names."""


@dataclass
class Pairing:
    """The cases and the masks of a job, as the rules see them."""

    cases: Sequence[Case]
    dicom: DicomFiles
    masks: Sequence[str]
    mask_files: DicomFiles
    is_named_file: bool
    """Whether the user gave the mask's own file, and not a folder."""

    outlines: Sequence[str] = ()
    listed_as: dict[str, str] = field(default_factory=dict)
    """For a case in a file that has the outlines of many images, its name there."""

    pairs: Pairs = field(default_factory=dict)
    """The masks that the earlier rules gave."""

    slice_of: dict[str, list[str]] = field(default_factory=dict)
    """For a series with a mask for each slice, the slice that each of its masks is named after."""

    @property
    def series(self) -> list[Case]:
        return [case for case in self.cases if case.is_series]

    @property
    def unpaired(self) -> list[Case]:
        return [case for case in self.cases if case.name not in self.pairs]


def _referring(job: Pairing, cases: Iterable[Case]) -> Pairs:
    """Return the DICOM structures that refer to each case's series, or else to its frame of reference."""
    headers = {case.name: header for case in cases if (header := job.dicom.header(case.name))}
    by_identifier = defaultdict(list)
    for mask in job.masks if headers else ():
        if (header := job.mask_files.header(mask)) and header.kind == "structures":
            for identifier in header.drawn_on or header.drawn_in:
                by_identifier[identifier].append(mask)
    return {
        name: by_identifier[header.series] or by_identifier[header.world] for name, header in headers.items()
    }


def structures_of_series(job: Pairing) -> Pairs:
    """A DICOM SEG or RTSTRUCT names the series that it was drawn on, or at least its frame of reference."""
    return _referring(job, job.series)


def _named_after_dicom_files(masks: Sequence[str], names: Sequence[str]) -> Pairs:
    """Return each DICOM file's flat masks. They may lie at their folder's top only if no two files share a name."""
    # What follows the last dot of a file that is named by its identifier is no suffix.
    keys = {name: name if suffix_of(name) in DICOM else f"{name}.dcm" for name in names}
    at_top = len(set(map(bare, names))) == len(names)
    found = masks_by_stem(list(filter(may_be_flat, masks)), list(keys.values()), at_top) if names else {}
    return {name: found[key] for name, key in keys.items()}


def pictures_of_slices(job: Pairing) -> Pairs:
    """``p1/IM1.png`` is the mask of the slice ``p1/IM1.dcm``."""

    def is_of_whole_series(mask: str, series: str) -> bool:
        has_folders_name = stem_of(bare(mask)) in PurePosixPath(series).parent.parts
        return has_folders_name or not is_one_picture(job.mask_files.folder / mask)

    found = _named_after_dicom_files(job.masks, [name for case in job.series for name in case.series])
    pairs = {}
    for case in (case for case in job.unpaired if case.is_series and any(map(found.get, case.series))):
        originals = job.dicom.originals(case.series)
        masks = [mask for name in originals for mask in found[name]]
        if masks[1:] or not is_of_whole_series(masks[0], case.name):
            pairs[case.name] = masks
            slices = [original for name, original in originals.items() for _ in found[name]]
            job.slice_of[case.name] = list(map(bare, slices))
    return pairs


def _case_stems(case: Case) -> list[str]:
    """Return the names that a volume's case may go by, the likeliest first."""
    folders = [str(folder) for folder in PurePosixPath(case.name).parents]
    if case.is_series:
        return folders[:-1] or folders
    return [*filter(None, [case_stem(case.name)]), folders[0]]


def _differs_by_a_number(mask: str, case: Case) -> bool:
    named = bare(image_stem(mask) or core_of(mask))
    stems = {bare(stem) for stem in (core_of(case.name), *_case_stems(case))}
    return named not in stems and re.sub(r"\d+", "0", named) in {re.sub(r"\d+", "0", stem) for stem in stems}


def only_mask(job: Pairing) -> Pairs:
    """A job's only image takes the file that was named. Its only volume takes the only mask, unless another case's."""
    if len(job.cases) != 1 or len(job.masks) != 1:
        return {}
    (case,), (mask,) = job.cases, job.masks
    is_near = folder_of(mask) in ("", folder_of(case.name)) or job.mask_files.holds_structures(mask)
    fits = job.is_named_file or (case.is_volume and is_near and not _differs_by_a_number(mask, case))
    return {case.name: [mask]} if fits else {}


def same_stem(job: Pairing) -> Pairs:
    """``a/b.png`` takes ``a/b.tif``, or else ``a/b_mask.png``. A series' first slice counts only with its path."""
    files = masks_by_stem(job.masks, [case.name for case in job.cases if not case.is_series])
    return files | masks_by_stem(job.masks, [case.name for case in job.series], at_top=False)


def whole_dicom_name(job: Pairing) -> Pairs:
    """``1.2.840.17.png`` is the mask of the DICOM picture ``1.2.840.17``."""
    names = [case.name for case in job.unpaired if not case.is_series and job.dicom.header(case.name)]
    return _named_after_dicom_files(job.masks, names)


def structures_of_pictures(job: Pairing) -> Pairs:
    """A single DICOM file takes the structures that refer to it. Names go first, since a series may have many."""
    return _referring(job, job.unpaired)


def same_case(job: Pairing) -> Pairs:
    """``case_0001.nii`` and ``case/imaging.nii`` take ``case.nii`` or ``case/mask.nii``, if one patient does."""
    volumes = [case for case in job.unpaired if case.is_volume]
    stems = {case.name: _case_stems(case) for case in volumes}

    def matching(masks: Sequence[str], at_top: bool) -> Pairs:
        names = {f"{stem}.nii": stem for listed in stems.values() for stem in listed}
        return {names[name]: found for name, found in masks_by_stem(masks, list(names), at_top).items()}

    by_path = matching(job.masks, at_top=False)
    for mask in filter(is_only_called_mask, job.masks if stems else ()):
        by_path.get(str(PurePosixPath(mask).parent), []).append(mask)
    pairs = {name: next(filter(None, map(by_path.get, listed)), []) for name, listed in stems.items()}
    taken = {mask for found in (*pairs.values(), *job.pairs.values()) for mask in found}
    at_top = matching([mask for mask in job.masks if mask not in taken], at_top=True)
    patients = defaultdict(set)
    for case in volumes:
        if not pairs[case.name]:
            pairs[case.name] = sorted({mask for stem in stems[case.name] for mask in at_top[stem]})
        for mask in pairs[case.name] if case.patient else ():
            patients[mask].add(case.patient)
    return {name: [mask for mask in found if len(patients[mask]) <= 1] for name, found in pairs.items()}


def outlines_by_stem(job: Pairing) -> Pairs:
    """``a.png`` takes ``a.json`` or ``a.png.geojson``. A job's only image takes a named file, or ``RoiSet.zip``."""
    kinds = {name: format_of(job.mask_files.folder / name) for name in job.outlines}
    if job.outlines and len(job.cases) == 1 and job.is_named_file and COCO not in kinds.values():
        return {job.cases[0].name: list(job.outlines)}
    singles = [name for name, kind in kinds.items() if kind != COCO]
    pairs = masks_by_stem(singles, [case.name for case in job.cases]) if singles else {}
    if len(job.cases) == 1 and not any(pairs.values()):
        return {job.cases[0].name: list(filter(is_only_called_mask, singles))}
    return {name: [mask for mask in found if kinds[mask] in READ] or found for name, found in pairs.items()}


def outlines_of_many(job: Pairing) -> Pairs:
    """A COCO file lists its images, and shapes on a map serve each scene that they meet.

    Failing those, a case takes a file that cannot be read, and fails with the cause.
    """
    pairs: Pairs = defaultdict(list)
    unreadable = []
    for mask in sorted(set(job.outlines).difference(*job.pairs.values())):
        try:
            served = cases_served_by(job.mask_files.folder / mask, folder_of(mask), job.unpaired, job.cases)
        except (ValueError, OSError):
            unreadable.append(mask)
            continue
        for name, listed_as in served.items():
            pairs[name].append(mask)
            job.listed_as[name] = listed_as
    return {case.name: pairs[case.name] or unreadable[:1] for case in job.unpaired}


RULES = (
    structures_of_series,
    pictures_of_slices,
    only_mask,
    same_stem,
    whole_dicom_name,
    structures_of_pictures,
    same_case,
    outlines_by_stem,
    outlines_of_many,
)


def _with_further_masks(job: Pairing) -> set[str]:
    """Add ``a_mask_1.png`` to the mask of ``a.png``, or make it that. Return the cases that then have several files."""
    further = further_masks(set(job.masks).difference(*job.pairs.values()))
    if not further:
        return set()
    in_parts = set()
    for name, found in masks_by_stem(list(further), [case.name for case in job.cases]).items():
        own = job.pairs.get(name, [])
        if len(found) == 1 and own in ([], found):
            job.pairs[name] = own + further[found[0]]
            in_parts.add(name)
    return {name for name in in_parts if job.pairs[name][1:]}


def with_paired_masks(job: Pairing, wishes: MaskChoice) -> tuple[list[Case], list[str]]:
    """Return the cases, each with its mask or the lack of one; and the masks that none took."""
    for rule in RULES:
        if job.unpaired:
            job.pairs = {name: masks for name, masks in rule(job).items() if masks} | job.pairs
    in_parts = _with_further_masks(job)
    idle = sorted({*job.masks, *job.outlines}.difference(*job.pairs.values()))
    nearest = nearest_finder(idle or job.masks if job.unpaired else [])

    def choice(name: str) -> MaskChoice:
        if name not in job.pairs:
            return wishes._replace(nearest=nearest(name))
        paths = tuple(job.mask_files.folder / mask for mask in job.pairs[name])
        return wishes._replace(
            candidates=paths,
            of_slices=tuple(job.slice_of.get(name, ())),
            listed_image=job.listed_as.get(name, ""),
            are_parts=name in in_parts,
        )

    return [case._replace(masks=(choice(case.name),)) for case in job.cases], idle


def with_shared_masks(cases: Sequence[Case]) -> Sequence[Case]:
    """Give one patient to all the cases that are tied together, by shared masks or by patient IDs."""
    users = defaultdict(set)
    for number, case in enumerate(cases):
        for mask in case.masks:
            if len(mask.candidates) == 1 and not mask.listed_image:
                users[os.path.normpath(mask.candidates[0])].add(number)
    for path in [path for path, numbers in users.items() if len(numbers) > 1 and is_outline_file(Path(path))]:
        numbers = sorted(users.pop(path))
        for shape, sharing in shared_shapes([cases[number] for number in numbers]).items():
            users[f"{path} (shape {shape})"] = {numbers[k] for k in sharing}
    shared_paths = sorted(path for path, numbers in users.items() if len(numbers) > 1)
    shared = [(number, path) for path in shared_paths for number in sorted(users[path])]
    if not shared:
        return cases
    # Patient IDs come first, so that a group goes by one of them if it has any.
    ties = [*((number, case.patient) for number, case in enumerate(cases) if case.patient), *shared]
    groups = connected(numbered(number for number, _ in ties), numbered(tie for _, tie in ties)).tolist()
    patient_of: dict[int, object] = {}
    patients = {
        number: patient_of.setdefault(group, tie) for (number, tie), group in zip(ties, groups, strict=True)
    }
    masks = {number: Path(path).name for number, path in shared}
    example = some((cases[number].name for number, path in shared if path == shared_paths[0]), 3)
    inform(f"Files that share a mask stay in one fold, such as {example}; {argument('group')} replaces that.")
    return [case._replace(patient=patients.get(k), shared_mask=masks.get(k)) for k, case in enumerate(cases)]
