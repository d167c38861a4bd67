"""Running a job's units on Dask workers."""

import logging
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from gputex import __version__
from gputex.backends import cards
from gputex.backends.threads import Result, Task, in_order, thread_count
from gputex.core.errors import BackendError, InputError
from gputex.core.messages import argument
from gputex.features.batching import checked_backend
from gputex.features.sets import FeatureSet

from .resources import Resources
from .workers import OtherProcesses

try:
    import distributed
except ImportError as error:
    raise BackendError(
        f'{argument("scheduler")} and {argument("gpus")} need Dask: pip install ".[dask]"'
    ) from error

_TIMEOUT = 120
"""The seconds that a job waits for its first worker."""


def visible_gpus() -> list[str]:
    """Return each GPU's name, as CUDA_VISIBLE_DEVICES takes it."""
    if why := cards.driver_problem():
        raise BackendError(f"{argument('gpus')} needs a GPU: {why}")
    count = cards.card_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else [str(k) for k in range(count)]


def _chosen_gpus(gpus: str) -> dict[int, str]:
    devices = dict(enumerate(visible_gpus()))
    if gpus != "all":
        if not all(k.strip().isdecimal() and int(k) < len(devices) for k in gpus.split(",")):
            raise InputError(
                f"{argument('gpus')} takes all, or numbers from 0 to {len(devices) - 1} such as 0,1; not {gpus!r}"
            )
        devices = {k: devices[k] for k in sorted({int(k) for k in gpus.split(",")})}
    return devices


def _gpu_cluster(devices: list[str], n_jobs: int | None) -> Any:
    # Several threads for each GPU, so that reading files overlaps its work.
    threads = max(1, thread_count(n_jobs) // len(devices))
    shared = {"nthreads": threads, "memory_limit": 0, "silence_logs": logging.ERROR}
    # Whoever reaches a cluster can run code on it, so this one has keys that no other user of the machine has.
    private = {
        "host": "127.0.0.1",
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
        "security": distributed.Security.temporary(),
    }
    options = {device: {**shared, **private, "env": {"CUDA_VISIBLE_DEVICES": device}} for device in devices}
    return distributed.SpecCluster(
        scheduler={"cls": distributed.Scheduler, "options": private},
        workers={device: {"cls": distributed.Nanny, "options": options[device]} for device in devices},
        security=private["security"],
        silence_logs=logging.ERROR,
    )


@contextmanager
def connect(resources: Resources) -> Iterator[Any]:
    """Give a Dask client with at least one worker. One that the caller brought is left open."""
    if resources.scheduler is not None and resources.gpus is not None:
        raise InputError(f"give either {argument('scheduler')} or {argument('gpus')}")
    with ExitStack() as stack:
        client = resources.scheduler
        if resources.gpus is not None:
            devices = _chosen_gpus(resources.gpus)
            stack.enter_context(cards.reserving(min(devices)))
            client = stack.enter_context(_gpu_cluster(list(devices.values()), resources.n_jobs))
        if not isinstance(client, distributed.Client):
            client = stack.enter_context(distributed.Client(client, set_as_default=False, timeout=15))
        try:
            # An adaptive cluster starts a worker only for a task, and keeps it while the result is held.
            first_task = client.submit(os.getpid, pure=False)
            with _cluster_errors():
                first_task.result(timeout=_TIMEOUT)
        except TimeoutError:
            raise BackendError(f"no worker joined the Dask scheduler within {_TIMEOUT} seconds") from None
        if resources.gpus is not None and max(client.run(cards.card_count).values()) > 1:
            raise BackendError(
                f"the workers of {argument('gpus')} import your script, which uses a GPU before each has its own; "
                'move that under if __name__ == "__main__":'
            )
        yield client


def _version_and_backend(features: FeatureSet, backend: str) -> tuple[str, str]:
    return __version__, checked_backend(features, backend)


def _checked(version: str, work: Callable[[Task], Result], task: Task) -> Result:
    if version != __version__:  # a worker that joined late
        raise BackendError(f"a Dask worker has gputex {__version__}, but this job runs {version}")
    return work(task)


class ClusterWorkers(OtherProcesses):
    """Dask workers that see the same files. Dask reruns the units of a worker that dies."""

    def __init__(self, resources: Resources, client: Any) -> None:
        super().__init__(resources)
        self.client = client

    def backend_for(self, features: FeatureSet) -> str:
        ask = partial(self.client.submit, _version_and_backend, features, self.resources.backend, pure=False)
        addresses = list(self.client.nthreads()) or [None]
        asked = [ask(workers=address and [address], allow_other_workers=True) for address in addresses]
        with _cluster_errors():
            answers = set(self.client.gather(asked))
        if len(answers) != 1 or next(iter(answers))[0] != __version__:
            found = ", ".join(f"gputex {version} on {backend}" for version, backend in sorted(answers))
            raise BackendError(
                f"all workers need gputex {__version__} and one backend (see {argument('backend')}), but have {found}"
            )
        return str(answers.pop()[1])

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        def ahead() -> int:  # asked again and again, since the cluster may grow
            return 3 * max(2, sum(self.client.nthreads().values()))

        with _cluster_errors():
            # As a task's result, the work goes to each worker once with any model in it, and can be made again.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                shared = self.client.submit(pickle.loads, pickle.dumps(work), pure=False)
            submit = partial(self.client.submit, _checked, __version__, shared, pure=False)
            yield from in_order(submit, tasks, ahead)


@contextmanager
def _cluster_errors() -> Iterator[None]:
    try:
        yield
    except (distributed.KilledWorker, CancelledError) as error:
        raise BackendError(f"the Dask cluster gave up; run the job again to resume ({error})") from error
