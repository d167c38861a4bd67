"""Cases that share a mask, as the modalities of one patient do, and so must stay in one fold."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gputex.core.grouping import connected, numbered
from gputex.core.messages import argument, inform, some

from .case import Case


def with_shared_masks(cases: Sequence[Case]) -> Sequence[Case]:
    """Each case that shares a mask gets the patient of all that are tied to it, by masks or by patient IDs."""
    users = defaultdict(set)
    for number, case in enumerate(cases):
        for mask in case.masks:
            if len(mask.candidates) == 1:
                users[os.path.normpath(mask.candidates[0])].add(number)
    shared = [
        (number, path)
        for path, numbers in sorted(users.items())
        if len(numbers) > 1
        for number in sorted(numbers)
    ]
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
    example = some((cases[number].name for number, path in shared if path == shared[0][1]), 3)
    inform(f"Files that share a mask stay in one fold, such as {example}; {argument('group')} replaces that.")
    return [case._replace(patient=patients.get(k), shared_mask=masks.get(k)) for k, case in enumerate(cases)]
