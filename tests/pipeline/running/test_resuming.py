"""Stopping a job in every way, and running it again."""

import errno
import os
import re
import signal
import subprocess
import sys

import pytest

import gputex as api
from gputex.pipeline.plan import plan
from gputex.pipeline.running import units
from gputex.pipeline.running.outputs import Checkpoint, claim
from gputex.pipeline.tables.reading import UnitReader
from tests.textures import class_folders, gputex, save, texture

# The real command with small units, which signals itself once it has saved three of them.
STOPPING = """
import os, sys
from gputex.cli import main
from gputex.pipeline.running import units
from gputex.pipeline.running.outputs import Checkpoint
units._MOST_FILES, save, number = 2, Checkpoint.save, int(sys.argv.pop(1))
def save_then_stop(self, *args):
    save(self, *args)
    if len(list(self.folder.glob("*.npz"))) >= 3:
        os.kill(os.getpid(), number)
Checkpoint.save = save_then_stop
main()
"""


@pytest.fixture
def photos(tmp_path, random, monkeypatch):
    monkeypatch.setattr(units, "_MOST_FILES", 2)
    return class_folders(tmp_path / "photos", random)


@pytest.fixture
def computed(monkeypatch):
    """Return a list that gathers the files whose features this process computes."""
    files = []
    real = UnitReader.__call__

    def noting(self, unit):
        files.extend(case.name for case in unit.cases)
        return real(self, unit)

    monkeypatch.setattr(UnitReader, "__call__", noting)
    return files


@pytest.mark.parametrize(
    ("stop", "command", "name"),
    [
        (signal.SIGKILL, "extract", "t.csv"),
        (signal.SIGTERM, "extract", "t.parquet"),
        (signal.SIGINT, "train", "model"),
    ],
)
def test_a_stopped_job_resumes_to_the_same_bytes(photos, tmp_path, computed, stop, command, name):
    output = tmp_path / name
    undisturbed = tmp_path / f"undisturbed-{name}"
    output.write_text("earlier")
    args = [command, photos, "--backend", "cpu", "--tile", "32", "-o"]
    stopped = subprocess.run(
        [sys.executable, "-c", STOPPING, str(int(stop)), *args, output],
        capture_output=True,
        text=True,
        # A background shell ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert stopped.returncode == (-stop if stop == signal.SIGKILL else 128 + stop), stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert output.read_text() == "earlier"
    said = gputex(*args, output).stderr
    done = int(re.search(r"Resuming: ([3-6]) of 6", said)[1])  # other threads may get further
    assert len(computed) == 12 - 2 * done
    gputex(*args, undisturbed, "--jobs", 1)
    assert output.read_bytes() == undisturbed.read_bytes()
    assert not list(tmp_path.glob(".*"))


@pytest.fixture
def stopped_by_a_full_disk(photos, tmp_path, monkeypatch):
    """All six units are saved, and then the table cannot be."""

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        assert "t.csv: No space left" in gputex("extract", photos, "-o", tmp_path / "t.csv", status=2).stderr
    assert not (tmp_path / "t.csv").exists()
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    ("change", "recomputed"),
    [("nothing", 0), ("file", 2), ("unit", 2), ("settings", 12), ("backend", 12), ("version", 12)],
)
def test_what_changed_is_recomputed(
    photos, stopped_by_a_full_disk, computed, random, monkeypatch, change, recomputed
):
    output = stopped_by_a_full_disk
    options = {"settings": ["--windows", "4"], "backend": ["--backend", "numpy"]}.get(change, [])
    if change == "file":
        before = (photos / "fine/0.png").stat()
        save(photos / "fine/0.png", texture(random, 3))
        os.utime(photos / "fine/0.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "unit":
        unit = next(Checkpoint(output).folder.glob("*.npz"))
        unit.write_bytes(unit.read_bytes()[:1200] + bytes(8) + unit.read_bytes()[1208:])
    elif change == "version":
        monkeypatch.setattr(plan, "__version__", "9")
    gputex("extract", photos, "-o", output, *options)
    assert len(computed) == recomputed
    gputex("extract", photos, "-o", output.with_name("fresh.csv"), *options)
    assert output.read_bytes() == output.with_name("fresh.csv").read_bytes()


def test_a_second_run_on_one_output_is_refused(photos, tmp_path):
    with claim(tmp_path / "t.csv"):
        said = gputex("extract", photos, "-o", tmp_path / "t.csv", status=2).stderr
    assert "another run is writing" in said
    assert api.extract(photos, tmp_path / "t.csv").rows == 12


def test_progress_counts_up_to_the_total(photos, tmp_path):
    seen = []
    api.extract(photos, tmp_path / "t.csv", resources=api.Resources(progress=lambda *step: seen.append(step)))
    assert seen == [("features", done, 12) for done in range(0, 13, 2)]


def test_a_slip_in_resuming_costs_nothing(photos, stopped_by_a_full_disk, computed):
    said = gputex("extract", photos, "-o", stopped_by_a_full_disk, "--tile", 3, status=2).stderr
    assert "resume" not in said
    gputex("extract", photos, "-o", stopped_by_a_full_disk)
    assert not computed


def test_predict_resumes_only_with_the_same_model(photos, tmp_path, computed):
    def stop(stage, done, total):
        if done == total and stage == "features":
            raise KeyboardInterrupt

    for name, penalty in [("a", 100), ("b", 0.01)]:
        gputex("train", photos, "-o", tmp_path / name, "--C", penalty)
    for model, options, anew in [("a", {}, 0), ("b", {}, 12), ("a", {"probabilities": True}, 12)]:
        with pytest.raises(KeyboardInterrupt):
            api.predict(tmp_path / "a", photos, tmp_path / "t.csv", resources=api.Resources(progress=stop))
        computed.clear()
        api.predict(tmp_path / model, photos, tmp_path / "t.csv", **options)
        assert len(computed) == anew
