"""Everything that needs a real GPU, in under eight minutes: tests, compute-sanitizer and the benchmark.

It runs from the source tree, with NumPy, SciPy, CuPy, Numba, scikit-learn, scikit-image and pytest.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {**os.environ, "GPUTEX_TEST_GPU": "1", "PYTHONPATH": str(ROOT)}
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
TESTS = [
    *PYTEST,
    "tests/backends",
    "tests/features",
    "tests/models/test_svm.py",
    "-k",
    "(cuda or cupy or gpu or device or faulty) and not nvrtc",
]
PROBES = [*PYTEST, "tests/backends/test_probes.py"]


def sanitized(tool: str) -> list[str]:
    program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    return [program, "--tool", tool, "--error-exitcode", "1", *PROBES]


# Each with the most seconds that it may take.
STEPS = [
    ("backend tests", TESTS, 260),
    ("memcheck", sanitized("memcheck"), 45),
    ("racecheck", sanitized("racecheck"), 55),
    ("synccheck", sanitized("synccheck"), 30),
    ("benchmark", [sys.executable, "-m", "benchmarks.gpu"], 70),
]


def run(command: list[str], seconds: int) -> tuple[str, str]:
    """The outcome in a word, and the output."""
    try:
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=ENVIRONMENT,
            timeout=seconds,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except subprocess.TimeoutExpired as late:
        return "TIMED OUT", (late.output or b"").decode(errors="replace")
    except FileNotFoundError:
        return "NOT INSTALLED", command[0]
    return "FAILED" if done.returncode else "ok", done.stdout.decode(errors="replace")


def main() -> int:
    outcome, output = run(
        [sys.executable, "-c", "import gputex.backends.registry as r; r.resolve('cuda')"], 15
    )
    if outcome != "ok":
        print("gpu-check needs CuPy and a GPU.", *output.splitlines()[-1:])
        return 2
    table, passed = [], True
    for name, command, seconds in STEPS:
        start = time.monotonic()
        outcome, output = run(command, seconds)
        lines = output.strip().splitlines() or [""]
        if outcome != "ok" or name == "benchmark":
            print(f"--- {name}", *lines[-60:], sep="\n", flush=True)
        summary = "" if name == "benchmark" else lines[-1].strip("= ")[:70]
        table.append(f"{name:15}{outcome:15}{time.monotonic() - start:4.0f} s  {summary}")
        passed &= outcome == "ok"
    print("", *table, sep="\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
