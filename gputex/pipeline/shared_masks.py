"""Files without a patient ID that share a mask, as the modalities of one case do."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from gputex.core.messages import argument, inform, some
from gputex.io.masks.pairing import MaskChoice

from .assemblies import Assemblies
from .copies import connected, numbered

_FEWEST_PATIENTS = 3
"""A mask that serves one file in so many, or more, is a template for registered scans."""


def with_patients_by_mask(assemblies: Assemblies, masks: Mapping[str, MaskChoice]) -> Assemblies:
    served, known = defaultdict(set), assemblies.patients
    for name, choice in masks.items():
        if choice.listed or len(choice.candidates) == 1:
            for path in choice.candidates:
                served[os.path.normpath(path)].add(name)
    shared = {
        mask: sorted(names)
        for mask, names in sorted(served.items())
        if len(names) > 1 and not names <= known.keys()
    }
    templates = [mask for mask, names in shared.items() if len(names) * _FEWEST_PATIENTS >= len(masks)]
    if templates:
        inform(
            f"{len(templates)} masks serve much of the job each, as templates do, such as that of "
            f"{some(shared[templates[0]], 3)}. Only {argument('group')} keeps such files in one fold."
        )
    pairs = [(mask, name) for mask in shared if mask not in templates for name in shared[mask]]
    if not pairs:
        return assemblies
    cases = connected(numbered(mask for mask, _ in pairs), numbered(name for _, name in pairs))
    patients: dict[int, object] = {}
    for (mask, name), case in sorted(zip(pairs, cases, strict=True), key=lambda own: own[0][1] not in known):
        patients.setdefault(case, known.get(name, mask))
    found = {name: patients[case] for (_, name), case in zip(pairs, cases, strict=True)}
    inform(
        f"Files that share a mask count as one patient's, such as {some(shared[pairs[0][0]], 3)}; "
        f"{argument('group')} replaces that."
    )
    return replace(assemblies, patients={**found, **known})
