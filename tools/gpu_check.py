"""Everything that needs a real GPU: the tests, cuML, compute-sanitizer and the benchmark.

Usage: gpu_check.py [STEP ...]. It runs from the source tree, with NumPy, SciPy, CuPy, Numba, scikit-learn, scikit-image
and pytest. Its limits leave room to compile every kernel anew, and what is not installed is skipped.
"""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
FIRST_KERNEL = [sys.executable, "-c", "import gputex.backends.registry as r; r.resolve('cuda')"]
FIRST_KERNEL_SECONDS = 300


class Step(NamedTuple):
    commands: list[list[str]]
    """They run side by side, since most of their time goes into compiling."""

    seconds: int
    lacking: str | None = None
    """What it needs, if that is not installed."""


def steps() -> dict[str, Step]:
    files = [
        *ROOT.glob("tests/backends/test_*.py"),
        *ROOT.glob("tests/features/**/test_*.py"),
        ROOT / "tests/models/test_on_gpu.py",
    ]
    sanitizer = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path="/usr/local/cuda/bin"
    )
    probes = ["--error-exitcode", "1", *PYTEST, "tests/backends/test_probes.py", "-m", "gpu"]
    return {
        "tests": Step(
            [[*PYTEST, str(file), "-m", "gpu", "-k", "not installed"] for file in sorted(files)], 1200
        ),
        "cuml": Step(
            [[*PYTEST, "tests/models/test_on_gpu.py", "-k", "installed"]],
            300,
            None if find_spec("cuml") else "cuML",
        ),
        **{
            tool: Step(
                [[str(sanitizer), "--tool", tool, *probes]], 600, None if sanitizer else "compute-sanitizer"
            )
            for tool in ("memcheck", "racecheck", "synccheck")
        },
        "benchmark": Step([[sys.executable, "-m", "benchmarks.gpu"]], 600),
    }


def run(command: list[str], seconds: int) -> tuple[str, list[str]]:
    """The outcome in a word, and the lines of output."""
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "GPUTEX_TEST_GPU": "1", "PYTHONPATH": os.pathsep.join(paths)}
    try:
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=environment,
            timeout=seconds,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except subprocess.TimeoutExpired as late:
        return "TIMED OUT", (late.output or b"").decode(errors="replace").splitlines()
    no_test_selected = done.returncode == 5
    return "FAILED" if done.returncode and not no_test_selected else "ok", done.stdout.decode(
        errors="replace"
    ).splitlines()


def outcome_of(name: str, step: Step) -> str:
    if step.lacking:
        return f"skipped, without {step.lacking}"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda command: run(command, step.seconds), step.commands))
    for outcome, lines in results:
        if outcome != "ok" or name == "benchmark":
            print(f"--- {name}", *lines[-60:], sep="\n", flush=True)
    return next((outcome for outcome, _ in results if outcome != "ok"), "ok")


def main(names: list[str]) -> int:
    known = steps()
    if unknown := set(names) - set(known):
        print(f"There is no step {unknown.pop()}; there are {', '.join(known)}.")
        return 2
    outcome, lines = run(FIRST_KERNEL, FIRST_KERNEL_SECONDS)
    if outcome != "ok":
        late = f"CuPy took over {FIRST_KERNEL_SECONDS} seconds to compile and run its first kernel."
        print(late if outcome == "TIMED OUT" else "gpu-check needs CuPy and a GPU.", *lines[-1:])
        return 2
    passed = True
    for name in names or known:
        start, outcome = time.monotonic(), outcome_of(name, known[name])
        print(f"{name:12}{time.monotonic() - start:5.0f} s  {outcome}", flush=True)
        passed &= outcome not in ("FAILED", "TIMED OUT")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
