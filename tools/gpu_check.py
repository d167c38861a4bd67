"""Everything that needs a real GPU: the benchmark, the tests, cuML, and on request the sanitizers and the profiler.

It runs from the source tree, installs nothing, and needs only what gpu_requirements.txt lists. A run ends within its
time limit, and its output appears line by line, so a machine that is lent for minutes gives what it can.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TextIO

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
BENCHMARK = [sys.executable, "-m", "benchmarks.gpu"]
FIRST_KERNEL = [sys.executable, "-c", "import gputex.backends.registry as r; r.resolve('cuda')"]

DEFAULT_STEPS = ("benchmark", "tests", "cuml")
SANITIZERS = ("memcheck", "racecheck", "synccheck")
_NO_TEST_SELECTED = 5
_TEST_SUMMARY = re.compile(r"^\d+ \w+.* in [\d.]+s")


class Step(NamedTuple):
    commands: dict[str, list[str]]
    """By the name that marks their lines. They run side by side, since most of their time goes into compiling."""

    lacking: str | None = None
    """What it needs, if that is not installed."""

    time_share: float = 1
    """The most that it may take of the time that is left."""


def _cuda_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")


def _environment() -> dict[str, str]:
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "GPUTEX_TEST_GPU": "1", "PYTHONPATH": paths, "PYTHONUNBUFFERED": "1"}


def gpu_test_files(*start: str) -> list[str]:
    """Return the files that have tests marked ``gpu``, those with whole jobs first, since they take longest.

    Other files may fail to load on a machine with few packages. A test sees to it that none of these does.
    """
    command = [*(start or PYTEST), "--collect-only", "--continue-on-collection-errors", "-m", "gpu", "tests"]
    listed = subprocess.run(command, cwd=ROOT, env=_environment(), capture_output=True, text=True).stdout
    files = dict.fromkeys(re.findall(r"^(tests/\S+\.py)::", listed, re.MULTILINE))
    return sorted(files, key=lambda file: not file.startswith("tests/jobs"))


def _tests(small: bool, only: str | None) -> Step:
    files = gpu_test_files() or ["tests"]  # so that pytest says why it found none
    selection = ["-m", "gpu and not limit" if small else "gpu", "-k", f"not installed and ({only or 'test'})"]
    if only:  # few tests are left, so one process starts sooner than many
        return Step({"": [*PYTEST, *files, *selection]})
    names = [file.removeprefix("tests/").removesuffix(".py") for file in files]
    return Step({f"{name}: ": [*PYTEST, file, *selection] for name, file in zip(names, files, strict=True)})


def _sanitizer(tool: str) -> Step:
    """CUDA's libraries try calls that fail and catch the error, which the sanitizer would count as ours."""
    program = _cuda_tool("compute-sanitizer")
    options = ["--tool", tool, "--report-api-errors", "no", "--error-exitcode", "1"]
    command = [str(program), *options, *PYTEST, "tests/backends/test_probes.py", "-m", "gpu"]
    return Step({"": command}, None if program else "compute-sanitizer")


def _profiler(benchmark: list[str]) -> Step:
    """It leaves the card's clocks as they are."""
    program = _cuda_tool("ncu")
    options = ["--clock-control", "none", "--profile-from-start", "off", "--print-summary", "per-kernel"]
    return Step({"": [str(program), *options, *benchmark, "--profile"]}, None if program else "ncu")


def all_steps(small: bool = False, only: str | None = None) -> dict[str, Callable[[], Step]]:
    """Each is made only when it is due, since finding the tests takes seconds."""
    benchmark = [*BENCHMARK, *["--small"] * small]
    cuml_tests = [*PYTEST, "tests/estimators/test_on_gpu.py", "-k", "installed"]
    return {
        "benchmark": lambda: Step({"": benchmark}, time_share=0.65),
        "tests": lambda: _tests(small, only),
        "cuml": lambda: Step({"": cuml_tests}, None if find_spec("cuml") else "cuML"),
        **{tool: partial(_sanitizer, tool) for tool in SANITIZERS},
        "ncu": lambda: _profiler(benchmark),
    }


class Output:
    """Passes lines on to the screen and to a log at once, and adds up pytest's counts among them."""

    def __init__(self, log: TextIO | None) -> None:
        self.test_counts: Counter[str] = Counter()
        self._files = [sys.stdout, *([log] if log else [])]
        self._writing = threading.Lock()

    def say(self, line: str, source: str = "") -> None:
        with self._writing:
            for file in self._files:
                print(source + line, file=file, flush=True)
            if _TEST_SUMMARY.match(line):
                counts = re.findall(r"(\d+) (passed|failed|skipped|error)", line)
                self.test_counts.update({word: int(count) for count, word in counts})


def _kill_with_children(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def run(command: list[str], deadline: float, output: Output, source: str = "") -> str:
    """The outcome, in a word or two."""
    if time.monotonic() >= deadline:
        return "TIMED OUT"
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as process:
        timer = threading.Timer(deadline - time.monotonic(), _kill_with_children, [process])
        timer.start()
        try:
            for line in process.stdout:
                output.say(line.rstrip("\n"), source)
            status = process.wait()
        finally:
            timer.cancel()
            _kill_with_children(process)
    if status in (0, _NO_TEST_SELECTED):
        return "ok"
    return "TIMED OUT" if time.monotonic() >= deadline else "FAILED"


def run_step(step: Step, deadline: float, output: Output) -> str:
    if step.lacking:
        return f"skipped, without {step.lacking}"
    deadline -= (deadline - time.monotonic()) * (1 - step.time_share)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(
            pool.map(lambda name: run(step.commands[name], deadline, output, name), step.commands)
        )
    return next((outcome for outcome in ("FAILED", "TIMED OUT") if outcome in outcomes), "ok")


def _arguments(args: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "steps",
        nargs="*",
        default=DEFAULT_STEPS,
        help=f"by default {', '.join(DEFAULT_STEPS)}; also ncu, and sanitizers or one of {', '.join(SANITIZERS)}",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="also write gpu_check.log there")
    parser.add_argument("--minutes", type=float, default=7.75, help="stop after so long (default: 7.75)")
    parser.add_argument("--small", action="store_true", help="sizes that an emulator can manage")
    parser.add_argument("--only", metavar="WORDS", help="only the tests that pytest's -k picks")
    options = parser.parse_args(args)
    options.steps = [
        name for word in options.steps for name in (SANITIZERS if word == "sanitizers" else [word])
    ]
    if unknown := set(options.steps) - set(all_steps()):
        parser.error(f"there is no step {unknown.pop()}")
    return options


def check(options: argparse.Namespace, output: Output) -> int:
    deadline = time.monotonic() + 60 * options.minutes
    if (outcome := run(FIRST_KERNEL, deadline, output)) != "ok":
        late = "CuPy took all the time to compile and run its first kernel."
        output.say(late if outcome == "TIMED OUT" else "gpu_check needs CuPy and a GPU.")
        return 2
    steps, summary, outcomes = all_steps(options.small, options.only), [], []
    for name in options.steps:
        output.say(f"--- {name}")
        output.test_counts.clear()
        start = time.monotonic()
        outcomes.append(run_step(steps[name](), deadline, output))
        counts = ", ".join(f"{count} {word}" for word, count in output.test_counts.items())
        summary.append(
            f"{name:12}{time.monotonic() - start:5.0f} s  {outcomes[-1]}" + (counts and f" ({counts})")
        )
        output.say(summary[-1])
    output.say("\n".join(["--- summary", *summary]))
    return 1 if {"FAILED", "TIMED OUT"} & set(outcomes) else 0


def main(args: list[str]) -> int:
    options = _arguments(args)
    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)
    with (
        (options.output / "gpu_check.log").open("a", encoding="utf-8")
        if options.output
        else nullcontext() as log
    ):
        return check(options, Output(log))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
