"""Running the same work with this gputex and with the last release, which is taken from the repository's history."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RELEASE = "86f4303"
ROOT = Path(__file__).parents[1]

_SERVING = """
import json, sys, time, numpy as np, gputex
for line in sys.stdin:
    setup, work = json.loads(line)
    exec(setup)
    start = time.perf_counter()
    result = eval(work)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, result.tolist() if isinstance(result, np.ndarray) else None]), flush=True)
"""


@contextmanager
def released_package() -> Iterator[Path]:
    """A folder that holds its package."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            ["git", "archive", "-o", Path(scratch, "old.tar"), RELEASE, "gputex"], cwd=ROOT, check=True
        )
        with tarfile.open(Path(scratch, "old.tar")) as archive:
            archive.extractall(scratch, filter="data")
        yield Path(scratch)


class Contestant:
    """A process with the gputex of one folder, on the ``cpu`` backend and one thread of BLAS."""

    def __init__(self, package: Path) -> None:
        environment = os.environ | {"GPUTEX_BACKEND": "cpu", "OPENBLAS_NUM_THREADS": "1"}
        self.process = subprocess.Popen(
            [sys.executable, "-c", _SERVING],
            cwd=package,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def time(self, setup: str, work: str) -> tuple[float, object]:
        """The seconds that the expression ``work`` takes, and its value if that is an array."""
        print(json.dumps([setup, work]), file=self.process.stdin, flush=True)
        return tuple(json.loads(self.process.stdout.readline()))


@contextmanager
def contestants() -> Iterator[tuple[Contestant, Contestant]]:
    """This gputex, and the release."""
    with released_package() as old:
        ours, theirs = Contestant(ROOT), Contestant(old)
        with ours.process, theirs.process:
            yield ours, theirs
