"""The masks of volumes that go by their case or their folder, and not by their own names."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from gputex.io.images.suffixes import stem_of
from gputex.io.masks.names import bare, case_of, core_of, image_stem, is_only_called_mask
from gputex.io.masks.pairing import masks_by_stem

from .assemblies import Assemblies

_Pairs = dict[str, list[str]]


def is_series(name: str, assemblies: Assemblies) -> bool:
    return name in assemblies.series and not name.lower().endswith(".nhdr")


def _stems(name: str, assemblies: Assemblies) -> list[str]:
    """The likeliest first."""
    folders = [str(folder) for folder in PurePosixPath(name).parents]
    if is_series(name, assemblies):
        return folders[:-1] or folders
    return [*filter(None, [case_of(name)]), folders[0]]


def is_of_another_case(mask: str, name: str, assemblies: Assemblies) -> bool:
    """Whether it is named like that volume, but for a number."""
    own = bare(image_stem(mask) or core_of(stem_of(mask)))
    stems = {bare(stem) for stem in (core_of(stem_of(name)), *_stems(name, assemblies))}
    return own not in stems and re.sub(r"\d+", "0", own) in {re.sub(r"\d+", "0", stem) for stem in stems}


def _matching(masks: Sequence[str], stems: Mapping[str, Sequence[str]], at_top: bool) -> _Pairs:
    names = {f"{stem}.nii": stem for own in stems.values() for stem in own}
    return {names[name]: found for name, found in masks_by_stem(masks, list(names), at_top).items()}


def _for_one_patient(pairs: _Pairs, assemblies: Assemblies) -> _Pairs:
    patients = defaultdict(set)
    for name in pairs.keys() & assemblies.patients.keys():
        for mask in pairs[name]:
            patients[mask].add(assemblies.patients[name])
    return {name: [mask for mask in found if len(patients[mask]) <= 1] for name, found in pairs.items()}


def masks_by_case(masks: Sequence[str], own: _Pairs, assemblies: Assemblies) -> _Pairs:
    """``own`` has what each volume found by its own name. Only masks that are left over are sought without a path."""
    stems = {name: _stems(name, assemblies) for name, found in own.items() if not found}
    by_path = _matching(masks, stems, at_top=False)
    for mask in filter(is_only_called_mask, masks):
        if (folder := str(PurePosixPath(mask).parent)) in by_path:
            by_path[folder].append(mask)
    pairs = {name: next(filter(None, map(by_path.get, stems[name])), []) for name in stems}
    taken = {mask for name, found in pairs.items() for mask in found}
    taken |= {mask for name, found in own.items() for mask in found}
    at_top = _matching([mask for mask in masks if mask not in taken], stems, at_top=True)
    pairs = {
        name: found or sorted({mask for stem in stems[name] for mask in at_top[stem]})
        for name, found in pairs.items()
    }
    return own | _for_one_patient(pairs, assemblies)
