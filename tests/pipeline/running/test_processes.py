"""Very many small files are read by several processes."""

import os
import pickle
import signal
import time

import pytest

from gputex.pipeline.running import processes, units
from gputex.pipeline.running.children import Child
from tests.textures import class_folders, gputex


@pytest.mark.parametrize("command", ["extract", "predict"])
def test_processes_write_what_threads_do(tmp_path, random, monkeypatch, calls_of, command):
    photos = class_folders(tmp_path / "photos", random)
    gputex("train", photos, "--no-degraded-copies", "-o", tmp_path / "model")
    (photos / "fine/9.png").write_bytes(b"no picture")
    words = [command, *[tmp_path / "model"] * (command == "predict"), photos, "--jobs", 2, "-o"]
    monkeypatch.setattr(units, "_MOST_FILES", 3)
    by_threads = gputex(*words, tmp_path / "threads.csv", status=1)

    monkeypatch.setattr(processes, "_FILES_FOR_A_PROCESS", 4)
    monkeypatch.setattr(processes, "_FILES_IN_A_UNIT", 3)
    started = calls_of(processes.LocalProcesses, "map")
    by_processes = gputex(*words, tmp_path / "processes.csv", status=1)
    assert len(started) == 1
    assert (tmp_path / "processes.csv").read_bytes() == (tmp_path / "threads.csv").read_bytes()
    assert all("fine/9.png: it is no" in result.stderr for result in (by_threads, by_processes))


def test_an_error_while_the_items_are_made_is_not_taken_for_the_childs():
    def items():
        yield 1
        raise BrokenPipeError("of the user's own")

    child = Child()
    with pytest.raises(BrokenPipeError, match="user's own"):
        child.consume(list, items())
    child.close()


def test_a_child_that_is_still_starting_does_not_hear_ctrl_c():
    child = Child()
    time.sleep(0.02)
    os.kill(child._process.pid, signal.SIGINT)
    assert child.call(pickle.dumps(abs), -3) == 3
    child.close()
