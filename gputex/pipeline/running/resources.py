"""Where a job runs, as its user states it. Importing this costs nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Resources:
    """Where a job runs. None of this changes what it computes, beyond the backend's rounding.

    Parameters
    ----------
    backend : {"auto", "numpy", "cpu", "cupy", "cuda"}
        "auto" takes a GPU if there is one.
    n_jobs : int, optional
        Threads; by default one for each core that the process may use.
    scheduler : str or distributed.Client, optional
        A Dask cluster, whose workers must see the files under the same paths.
    gpus : str, optional
        Either "all" or numbers such as "0,2": start one local worker for each of these GPUs.
    progress : callable, optional
        Called with a stage's name, the work done and the work in all.
    """

    backend: str = "auto"
    n_jobs: int | None = None
    scheduler: Any = None
    gpus: str | None = None
    progress: Callable[[str, int, int], None] | None = None

    @property
    def is_local(self) -> bool:
        """Whether the job runs without Dask."""
        return self.scheduler is None and self.gpus is None
