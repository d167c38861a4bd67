"""The cuda backend beside cpu on all cores, and the time in each CUDA kernel. Every value is compared with cpu's."""

import argparse
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from unittest import mock

import cupy
import numpy as np

from gputex.backends.backend import CupyBackend
from gputex.backends.launch import Kernel

from .common import duration, processor
from .gpu_jobs import job_work
from .gpu_work import FAMILIES, SMALL, Sizes, Work, map_work, object_work, tile_work, volume_work

_SECONDS_FOR_ROUNDS = 1.5
_MOST_ROUNDS = 5


def _result_and_time(work: Work, backend: str, small: bool) -> tuple[np.ndarray, float]:
    """The first call compiles, so it counts only if it is the only one."""
    start = time.perf_counter()
    result = work.run(backend)
    first_time, times = time.perf_counter() - start, []
    values = work.values(result)
    while (
        not (small or work.is_timed_once) and len(times) < _MOST_ROUNDS and sum(times) < _SECONDS_FOR_ROUNDS
    ):
        start = time.perf_counter()
        work.run(backend)
        times.append(time.perf_counter() - start)
    return values, min(times, default=first_time)


def _verdict(found: np.ndarray, expected: np.ndarray, work: Work) -> str:
    if found.shape != expected.shape:
        return f"**WRONG**: the shape {found.shape} for {expected.shape}"
    wrong = ~np.isclose(found, expected, rtol=work.tolerance, atol=work.tolerance, equal_nan=True)
    if wrong.mean() > work.may_differ:
        return f"**WRONG**: {wrong.sum():,} of {wrong.size:,}, first at {np.argwhere(wrong)[0].tolist()}"
    return f"all but {wrong.sum():,} of {wrong.size:,}" if wrong.any() else f"all {wrong.size:,}"


def print_speeds(works: Iterable[Work], small: bool) -> bool:
    """Whether all were right. One that fails does not stop the others, since a GPU may be hard to come by again."""
    print("| work | samples | cuda | samples a second | cpu | speed | values that agree |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    all_right = True
    for work in works:
        try:
            expected, cpu_time = _result_and_time(work, "cpu", small)
            found, cuda_time = _result_and_time(work, "cuda", small)
        except Exception:
            print(f"| {work.name} | | | | | | **FAILED** |\n{traceback.format_exc()}")
            all_right = False
            continue
        verdict = _verdict(found, expected, work)
        all_right &= verdict.startswith("all")
        print(
            f"| {work.name} | {work.samples:,} | {duration(cuda_time)} | {work.samples / cuda_time:,.0f} | "
            f"{duration(cpu_time)} | {cpu_time / cuda_time:,.2f}× | {verdict} |"
        )
    return all_right


def _kernel_events(work: Work) -> dict[str, list[tuple[object, object]]]:
    """A pair of events round each launch. The chunks run one after another, so that no two kernels share the card."""
    events, launch = defaultdict(list), Kernel.__call__

    def timed_launch(kernel: Kernel, *args: object, **options: int) -> None:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        launch(kernel, *args, **options)
        end.record()
        events[kernel.name].append((start, end))

    with (
        mock.patch.object(Kernel, "__call__", timed_launch),
        mock.patch.object(CupyBackend, "spread_uploads", CupyBackend.spread),
    ):
        work.run("cuda")
    cupy.cuda.Device().synchronize()
    return events


def print_kernel_times(works: Iterable[Work]) -> None:
    print("\nOur own kernels, without CuPy's and without copies:\n")
    print("| work | kernel | launches | time |\n|---|---|--:|--:|")
    for work in works:
        for name, pairs in _kernel_events(work).items():
            try:
                shown = duration(sum(cupy.cuda.get_elapsed_time(*pair) for pair in pairs) / 1000)
            except cupy.cuda.runtime.CUDARuntimeError:  # an emulator
                shown = "no clock"
            print(f"| {work.name} | `{name}` | {len(pairs):,} | {shown} |")


def run_under_profiler(sizes: Sizes) -> None:
    """One chunk of uint8 tiles for each family, since a profiler replays every launch many times."""
    for work in islice(tile_work(sizes._replace(tiles=min(sizes.tiles, 256))), len(FAMILIES)):
        work.run("cuda")
        cupy.cuda.runtime.profilerStart()
        work.run("cuda")
        cupy.cuda.runtime.profilerStop()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="sizes that an emulator can manage")
    parser.add_argument("--profile", action="store_true", help="only give a profiler something to measure")
    options = parser.parse_args()
    sizes = SMALL if options.small else Sizes()
    if options.profile:
        run_under_profiler(sizes)
        return 0
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{card}; CuPy {cupy.__version__}; {processor()}. Tiles are {sizes.tile}×{sizes.tile}.\n")
    on_tiles = list(tile_work(sizes))
    on_others = [*object_work(sizes), *volume_work(sizes), *map_work(sizes)]
    with tempfile.TemporaryDirectory() as scratch:
        all_right = print_speeds(chain(on_tiles, job_work(sizes, Path(scratch)), on_others), options.small)
    print_kernel_times([*on_tiles, *on_others])
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
