"""Keeping a job off the GPU where merely launching its kernels would take longer than the CPU does for all of it."""

import math

from gputex.backends.registry import problem, requested, resolve
from gputex.core.messages import argument, inform
from gputex.features.sets import FeatureSet
from gputex.pipeline.plan.first_pass import FirstPass

from .workers import Workers

_SECONDS_PER_LAUNCH = 12e-6
"""Of the host's time, its Python included. Threads do not share that among them."""

_BATCHES_OF_REGIONS = 3
_SHARE_IN_REGIONS = 0.25
"""Of a file's pixels, in the boxes of its objects."""


def launching_and_cpu_seconds(
    features: FeatureSet, first_pass: FirstPass, threads: int
) -> tuple[float, float]:
    """Estimates for a job's features, from the headers of a few files."""
    units, few = first_pass.units, first_pass.of_few_cases()
    in_regions = any(unit.cases[0].has_regions for unit in units)
    launches = sum(family.launches * family.octaves for family in features.by_channel[0].families)
    launching = len(units) * launches * (_BATCHES_OF_REGIONS if in_regions else 1) * _SECONDS_PER_LAUNCH

    files, looked_at = ({case.name for unit in some for case in unit.cases} for some in (units, few.units))
    pixels = sum(math.prod(page.shape) for page in few.headers) * len(files) / len(looked_at)
    nanoseconds = sum(family.cpu_nanoseconds for family in features.families) * (features.ndim - 1) ** 2
    return launching, pixels * (_SHARE_IN_REGIONS if in_regions else 1) * nanoseconds * 1e-9 / threads


def backend_for_job(first_pass: FirstPass, workers: Workers, features: FeatureSet) -> str:
    """The workers' backend; but where the choice is left open, "cpu" for a local job that the host would limit."""
    is_open = requested(workers.resources.backend) == "auto" and workers.resources.is_local
    if is_open and first_pass.units and resolve() == "cuda" and not problem("cpu"):
        launching, on_cpu = launching_and_cpu_seconds(features, first_pass, workers.threads)
        if launching > on_cpu > 0:
            inform(
                "Using the CPU, since these samples are too small or too few to keep a GPU busy; "
                f"{argument('backend', repr('cuda'))} uses the GPU all the same."
            )
            return "cpu"
    return workers.backend_for(features)
