"""Running a job's units in processes of their own.

Reading a small file is mostly Python, which only one thread of a process runs at a time.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing import current_process
from queue import SimpleQueue
from typing import Any

from gputex.backends.registry import ON_GPU
from gputex.backends.threads import Result, Task, mapped, one_blas_thread
from gputex.pipeline.inputs.parts import Unit

from .children import Child, Slots
from .workers import OtherProcesses, Workers

_FILES_FOR_A_PROCESS = 16_000
"""Processes take a second to start. They repay it once they relieve the first core of so many files."""

_FILES_IN_A_UNIT = 64
"""A unit with so many files has small ones. The units of larger files have fewer, and threads serve those well."""

_SOONER_FOR_A_GPU = 16
"""By this factor fewer files will do on a GPU: its readers need no kernels, and they start while CuPy does."""

_TURNS = 2
"""The tasks that a process has at once, so that it need not wait for the next."""

_slots_of_parent: list[Slots] = []


def _set_up(slots: Slots | None) -> None:
    _slots_of_parent.extend([slots] if slots else [])
    one_blas_thread()


def _packed(work: Callable[[Any], object], numbered: tuple[int, Any]) -> object:
    slot, task = numbered
    return _slots_of_parent[0].pack(slot, work(task))


class LocalProcesses(OtherProcesses):
    """Worker processes on this machine. They start at their first use, and again after `end`."""

    def __init__(self, workers: Workers, count: int, *, with_slots: bool) -> None:
        super().__init__(workers.resources)
        self.count = count
        self.at_once = _TURNS * count
        self.slots = Slots.create(self.at_once) if with_slots else None
        self._children: list[Child] = []
        self._free: SimpleQueue[tuple[int, Child]] = SimpleQueue()
        self.at_end = workers.at_end
        self.at_end.callback(self.end)

    def start(self) -> None:
        if not self._children:
            self._free = SimpleQueue()
            self._children += (Child(partial(_set_up, self.slots)) for _ in range(self.count))
            for turn in enumerate(self._children * _TURNS):
                self._free.put(turn)

    def end(self) -> None:
        while self._children:
            self._children.pop().close()

    @contextmanager
    def _turn(self) -> Iterator[tuple[int, Child]]:
        free = self._free
        turn = free.get()
        try:
            yield turn
        finally:
            free.put(turn)

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        pickled = pickle.dumps(work)

        def call(task: Task) -> Any:
            with self._turn() as (_, child):
                return child.call(pickled, task)

        self.start()
        return mapped(call, tasks, self.at_once, 2 * self.at_once)

    def through_slots(
        self, work: Callable[[Task], Any], use: Callable[[Task, Any], Result]
    ) -> Callable[[Task], Result]:
        """Return a function that has a process do ``work`` on a task, and then applies ``use`` to its result here.

        The result's arrays lie in shared memory, and last only during that call. It may raise `SlotFull`.
        """
        pickled, slots = pickle.dumps(partial(_packed, work)), self.slots
        assert slots

        def call(task: Task) -> Result:
            with self._turn() as (slot, child):
                return use(task, slots.unpack(child.call(pickled, (slot, task))))

        self.start()
        return call


def has_small_files(unit: Unit, backend: str) -> bool:
    files = 0 if unit.cases[0].source else len(unit.cases)
    return files * (_SOONER_FOR_A_GPU if backend in ON_GPU else 1) >= _FILES_IN_A_UNIT


def may_start_processes(workers: Workers) -> bool:
    return type(workers) is Workers and workers.threads > 1 and not current_process().daemon


def readers_for(units: Sequence[Unit], backend: str, workers: Workers) -> Workers:
    """Return processes for very many small files on this machine's cores; otherwise the workers themselves."""
    if not may_start_processes(workers):
        return workers
    files = sum(len(unit.cases) for unit in units if has_small_files(unit, backend))
    relieved = files * (workers.threads - 1) / workers.threads
    if relieved * (_SOONER_FOR_A_GPU if backend in ON_GPU else 1) < _FILES_FOR_A_PROCESS:
        return workers
    return LocalProcesses(workers, min(workers.threads, max(files // 1000, 2)), with_slots=backend in ON_GPU)
