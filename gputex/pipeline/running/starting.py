"""Starting the workers that a job asks for."""

from collections.abc import Iterator
from contextlib import contextmanager

from .resources import Resources
from .workers import Workers


@contextmanager
def start_workers(resources: Resources) -> Iterator[Workers]:
    if resources.is_local:
        workers = Workers(resources)
        with workers.at_end:
            yield workers
        return
    from .cluster import ClusterWorkers, connect

    with connect(resources) as client:
        yield ClusterWorkers(resources, client)
