"""Keeping a job off the GPU where that would not repay its start and the host's work of driving it.

The choice rests on a few files' headers, so a job that stays on the CPU never loads CuPy.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gputex.backends.cards import is_cupy_installed
from gputex.backends.registry import problem, requested
from gputex.core.messages import argument, inform
from gputex.features.sets import FeatureSet
from gputex.pipeline.plan.first_pass import FirstPass

from .units import UNITS_FOR_A_GPU
from .workers import Workers

SECONDS_TO_START = 1.2
"""The time to import CuPy, open the card, load the compiled kernels and check them."""

_SECONDS_PER_LAUNCH = 25e-6
"""The host's time for one launch, its Python included. Threads do not share that among them."""

_SECONDS_TO_UPLOAD_A_PIXEL = 0.2e-9
_CORES_IN_A_CARD = 100
"""About how many cores it takes to compute features as fast as a modest card."""

_SECONDS_TO_READ_A_FILE = 40e-6
_SECONDS_TO_READ_A_PIXEL = 4e-9
_BLOCK_PIXELS = 1 << 20
_BATCHES_OF_REGIONS = 3
_SHARE_IN_REGIONS = 0.25
"""The share of a file's pixels that is presumed to lie in the boxes of its objects."""

# One core's time for each feature of each sample, in the matrix products that a card can take over.
SECONDS_TO_PREDICT = 20e-9
SECONDS_TO_LEARN = 100e-9


class Effort(NamedTuple):
    """An estimate of a job's work, in seconds of one core."""

    computing: float
    """The work that a card can take over."""

    reading: float = 0
    """The work that the cores share in any case, while the card computes."""

    driving: float = 0
    """The work that one core must add to launch the card's kernels and to copy its data."""

    def repays_a_gpu(self, threads: int) -> bool:
        on_gpu = max(self.reading / threads, self.driving, self.computing / _CORES_IN_A_CARD)
        return SECONDS_TO_START + on_gpu < (self.reading + self.computing) / threads


def _seconds_a_pixel(features: FeatureSet) -> float:
    """Estimate one core's time for a pixel. A workstation's core takes about half of what the families state."""
    return sum(family.cpu_nanoseconds for family in features.families) * (features.ndim - 1) ** 2 * 0.5e-9


def _seconds_to_launch(features: FeatureSet) -> float:
    launches = sum(family.launches * family.octaves for family in features.by_channel[0].families)
    return launches * _SECONDS_PER_LAUNCH


def _amounts(first_pass: FirstPass) -> tuple[int, float, float]:
    """Return the number of files or runs of pages, and estimates of their pixels and their pages."""
    # Each strip has the header of its whole page, so only the first one counts.
    units = [unit for unit in first_pass.units if unit.part.top == 0]
    few = replace(first_pass, units=units).of_few_cases()
    files = sum(len(unit.cases) for unit in units)
    seen = sum(len(unit.cases) for unit in few.units)
    share = seen / files if files else 1
    return files, sum(math.prod(page.shape) for page in few.headers) / share, len(few.headers) / share


def effort_of_rows(
    first_pass: FirstPass, tile: int | None, seconds_a_value: float, features: FeatureSet
) -> Effort:
    """Estimate a job that makes a row of each sample, and then spends some time on each of its values."""
    units = first_pass.units
    files, pixels, pages = _amounts(first_pass)
    samples = pixels / tile**features.ndim if tile else pages
    batches = math.ceil(sum(1 / UNITS_FOR_A_GPU if unit.cases[1:] else 1 for unit in units))
    in_regions = any(unit.cases[0].has_regions for unit in units)
    sampled = pixels * (_SHARE_IN_REGIONS if in_regions else 1)
    computing = sampled * _seconds_a_pixel(features) + samples * features.count * seconds_a_value
    reading = files * _SECONDS_TO_READ_A_FILE + pixels * _SECONDS_TO_READ_A_PIXEL
    launching = batches * _seconds_to_launch(features) * (_BATCHES_OF_REGIONS if in_regions else 1)
    return Effort(computing, reading, launching + sampled * _SECONDS_TO_UPLOAD_A_PIXEL)


def effort_of_map(
    pixels: int, tile: int, stride: int, seconds_a_value: float, features: FeatureSet
) -> Effort:
    """Estimate the map of so many pixels. A family that slides handles only the edges of each further tile."""
    positions = pixels / stride**features.ndim
    computing = features.count * seconds_a_value
    for family in features.families:
        slides = family.octaves == 1 and family.slides(tile, stride)
        new_pixels = tile ** (features.ndim - 1) * (stride if slides else tile)
        computing += new_pixels * _seconds_a_pixel(FeatureSet((family,))) + slides * family.count * 60e-9
    return Effort(positions * computing, pixels * _SECONDS_TO_READ_A_PIXEL)


def effort_of_segmenting(first_pass: FirstPass) -> Effort:
    """Estimate labelling every pixel. Pixels and tiles take about as long."""
    files, pixels, _ = _amounts(first_pass)
    blocks = max(files, pixels / _BLOCK_PIXELS)
    return Effort(pixels * 300e-9, pixels * 60e-9, blocks * 100 * _SECONDS_PER_LAUNCH)


def stays_on_cpu(workers: Workers, effort: Callable[[], Effort]) -> bool:
    """Whether "auto" keeps this job off the GPU. If so, the user is told."""
    is_open = requested(workers.resources.backend) == "auto" and workers.resources.is_local
    if not (is_open and is_cupy_installed()) or effort().repays_a_gpu(workers.threads) or problem("cpu"):
        return False
    inform(
        "Using the CPU, since a GPU would not repay its start on this job; "
        f"{argument('backend', repr('cuda'))} asks for one all the same."
    )
    return True


def backend_for_job(workers: Workers, effort_of: Callable[[FeatureSet], Effort], features: FeatureSet) -> str:
    """Return the workers' backend; but "cpu" where the choice is left open and a GPU would be no faster."""
    return "cpu" if stays_on_cpu(workers, partial(effort_of, features)) else workers.backend_for(features)
