"""Running units of work a few ahead of whoever takes their results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate

from gputex.backends.cards import on_this_gpu
from gputex.backends.registry import Placement
from gputex.backends.threads import Result, Task, mapped, thread_count
from gputex.core.blocks import ceil_div
from gputex.features.batching import checked_backend
from gputex.features.sets import FeatureSet
from gputex.pipeline.inputs.parts import Unit

from .resources import Resources


class Workers:
    """Threads of this process that run a job's tasks. Subclasses run them elsewhere."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.threads = thread_count(resources.n_jobs)
        self.at_end = ExitStack()
        """What to release when the job ends, even if a stop leaves its iterators unfinished."""

    def backend_for(self, features: FeatureSet) -> str:
        return checked_backend(features, self.resources.backend)

    def threads_per_task(self, tasks: int) -> int:
        return ceil_div(self.threads, tasks)

    def placement(self, backend: str, tasks: int) -> Placement:
        """Return where each of so many tasks runs, on the backend that the job has settled on."""
        return Placement(backend, self.threads_per_task(max(tasks, 1)), asked=self.resources.backend)

    def own_placement(self, backend: str, threads: int) -> Placement:
        """Return where the work of the job's own process runs. Beside a cluster, that process may have no GPU."""
        return Placement(backend if self.resources.is_local else "cpu", threads, asked=self.resources.backend)

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        return mapped(on_this_gpu(work), tasks, self.threads, 2 * self.threads)

    def map_and_keep(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], keep: Callable[[int, Result], None]
    ) -> Iterator[Result]:
        """Yield each task's result in order, once ``keep`` has got its number and result in this process."""

        def work_and_keep(number: int) -> Result:
            keep(number, result := work(tasks[number]))
            return result

        return self.map(work_and_keep, range(len(tasks)))

    def counted(self, stage: str, results: Iterable[Result], sizes: Sequence[int]) -> Iterator[Result]:
        """Yield the results, and report each one's size as progress when it is taken."""
        report = self.resources.progress or (lambda *_: None)
        total = sum(sizes)
        report(stage, 0, total)
        for result, done in zip(results, accumulate(sizes), strict=True):
            report(stage, done, total)
            yield result

    def map_units(
        self, stage: str, work: Callable[[Unit], Result], units: Sequence[Unit]
    ) -> Iterator[Result]:
        return self.counted(stage, self.map(work, units), [len(unit.cases) for unit in units])


class OtherProcesses(Workers):
    """Workers whose tasks and results are pickled."""

    def threads_per_task(self, tasks: int) -> int:
        return 1

    def map_and_keep(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], keep: Callable[[int, Result], None]
    ) -> Iterator[Result]:
        for number, result in enumerate(self.map(work, tasks)):
            keep(number, result)
            yield result
