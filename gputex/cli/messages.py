"""What goes to standard error: progress, notes, failures and errors."""

import ast
import logging
import os
import re
import shlex
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import typer

from gputex.core.errors import BackendError
from gputex.core.messages import marked, spelt
from gputex.reports.text import printable

_OPTIONS = {
    "n_jobs": "--jobs",
    "n_components": "--components",
    "targets": "--target",
    "columns": "--column",
    "structures": "--structure",
    "ranklet.windows": "--windows",
    "ranklet.average": "--no-average",
}


def option_for(name: str) -> str:
    """Return the option for an argument such as "tile", or for a family's setting such as "amt.mode"."""
    return _OPTIONS.get(name) or "--" + re.sub(r"[._]", "-", name)


def _as_typed(value: str) -> str:
    """Return a value that is in Python's spelling, such as (0, 255) or "image", as it is typed in a shell."""
    try:
        plain = ast.literal_eval(value)
    except (ValueError, SyntaxError):  # a placeholder, such as (low, high)
        return value.strip("()").replace(", ", ",").upper()
    return shlex.quote(",".join(map(str, plain)) if isinstance(plain, list | tuple) else str(plain))


def _as_option(name: str, value: str | None) -> str:
    if value == "False":
        return option_for(f"no_{name}")
    return option_for(name) + ("" if value in (None, "True") else " " + _as_typed(str(value)))


def with_options(message: object) -> str:
    return spelt(message, _as_option)


def spelt_failures(failures: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(file, with_options(cause)) for file, cause in failures]


def say(message: object) -> None:
    print(printable(with_options(message)), file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "gputex":  # the decoders log harmless oddities of files
            say(record.msg)


class _Progress:
    """A display of progress: on a terminal a bar with the time left, and in a log a plain line every ten seconds."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._stage = ""
        self._start = self._said = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._stage or done == 0:
            self.close()
            self._stage = stage
            self._start = now
        if sys.stderr.isatty():
            self._draw(done, total)
        elif 0 < done < total and now - self._said >= 10:
            left = timedelta(seconds=round((now - self._start) * (total - done) / done))
            say(f"{stage}: {done} of {total} ({100 * done // total} %), about {left} left")
            self._said = now
        if done == total:
            self.close()

    def _draw(self, done: int, total: int) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress as Bar

            self._bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(self._stage, total=total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


progress = _Progress()


def finish(failures: Sequence[tuple[str, str]]) -> None:
    """List the inputs that failed; if any did, the exit status is 1."""
    _list_failures(failures)
    if failures:
        say(f"Finished, but {len(failures)} of the inputs failed.")
        raise typer.Exit(1)


def _list_failures(failures: Sequence[tuple[str, str]]) -> None:
    for file, cause in failures:
        say(f"failed: {file}: {marked(cause)}")


def _terminate(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ModuleNotFoundError):
        return f"this needs the module {error.name}, which is not installed"
    if isinstance(error, MemoryError):
        return f"out of memory: {marked(error)}"
    return marked(getattr(error, "summary", error))


@contextmanager
def reporting() -> Iterator[None]:
    """Show a command's notes and warnings as plain lines, and end it with status 2 on a user's mistake."""
    handler = _Handler()
    logging.getLogger().addHandler(handler)
    logging.getLogger("gputex").setLevel(logging.INFO)
    in_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, _terminate) if in_main else None
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(message)
            yield
    except (ValueError, OSError, MemoryError, ModuleNotFoundError, BackendError) as error:
        progress.close()
        _list_failures(getattr(error, "failures", []))
        say(f"error: {_describe(error)}")
        raise typer.Exit(2) from None
    except KeyboardInterrupt as stop:
        progress.close()
        say("Stopped.")
        raise typer.Exit(128 + (stop.args[0] if stop.args else signal.SIGINT)) from None
    finally:
        progress.close()
        logging.getLogger().removeHandler(handler)
        if in_main:
            signal.signal(signal.SIGTERM, previous)
