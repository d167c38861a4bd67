"""Running units of work a few ahead of whoever takes their results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from gputex.backends import registry
from gputex.backends.cards import on_this_gpu
from gputex.backends.registry import Placement
from gputex.backends.threads import Result, Task, mapped, thread_count
from gputex.core.batch import ImageBatch, unit_geometry
from gputex.core.blocks import ceil_div
from gputex.features.sets import FeatureSet

from .settings import Resources


def tried_backend(features: FeatureSet, backend: str) -> str:
    """The backend that this process will use. CUDA kernels are tried first, so that no job changes over midway."""
    if registry.resolve(backend) == "cuda":
        for family in features.by_channel[0].families:
            blank = ImageBatch(
                np.ones((1, *(family.smallest_side,) * family.ndim), np.uint8),
                None,
                unit_geometry(family.ndim),
            )
            masked = blank.with_arrays(np.uint16).within(np.indices(blank.size).sum(axis=0) > 0)
            FeatureSet((family,)).compute_each([blank, masked], Placement(backend, 1))
    return registry.resolve(backend)


class Workers:
    """Threads of this process."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.threads = thread_count(resources.n_jobs)

    def backend_for(self, features: FeatureSet) -> str:
        return tried_backend(features, self.resources.backend)

    def threads_per_task(self, tasks: int) -> int:
        return ceil_div(self.threads, tasks)

    def placement(self, backend: str, tasks: int) -> Placement:
        """Where each of so many tasks runs, on the backend that the job has settled on."""
        return Placement(backend, self.threads_per_task(max(tasks, 1)), asked=self.resources.backend)

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        return mapped(on_this_gpu(work), tasks, self.threads, 2 * self.threads)

    def map_and_keep(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], keep: Callable[[int, Result], None]
    ) -> Iterator[Result]:
        """``keep`` gets each task's number and result first, in this process."""

        def work_and_keep(number: int) -> Result:
            keep(number, result := work(tasks[number]))
            return result

        return self.map(work_and_keep, range(len(tasks)))

    def counted(self, stage: str, results: Iterable[Result], sizes: Sequence[int]) -> Iterator[Result]:
        """The results, each reported as this much progress when it is taken."""
        report, total = self.resources.progress or (lambda *_: None), sum(sizes)
        report(stage, 0, total)
        for result, done in zip(results, accumulate(sizes), strict=True):
            report(stage, done, total)
            yield result
