"""On a GPU, worker processes read the files and another writes the table."""

import os
import signal
from contextlib import closing
from itertools import repeat
from multiprocessing import active_children
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile

import gputex as api
from gputex.io import tables
from gputex.pipeline.running import children, processes, units
from gputex.pipeline.running.children import Child
from gputex.pipeline.tables.reading import UnitReader
from tests.textures import class_folders, save, texture

RECIPE = api.Recipe("glcm", value_range=(0, 255))


def on_gpu(threads, progress=None):
    return api.Resources("cuda", threads, progress=progress)


@pytest.fixture
def photos(cupy, tmp_path, random, monkeypatch):
    """Return a folder of photographs that count as very many, and make seven units."""
    monkeypatch.setattr(units, "_MOST_FILES", 2)
    monkeypatch.setattr(units, "UNITS_FOR_A_GPU", 2)
    monkeypatch.setattr(processes, "_FILES_FOR_A_PROCESS", 4)
    monkeypatch.setattr(processes, "_FILES_IN_A_UNIT", 1)
    folder = class_folders(tmp_path / "photos", random, 8, suffix=".tiff")
    save(folder / "fine/colour.tiff", np.dstack([texture(random, 1, (50, 70)) for _ in range(3)]))
    (folder / "fine/broken.tiff").write_bytes(b"no picture")
    return folder


@pytest.mark.parametrize("kind", ["whole", "tiles", "masks", "predict"])
def test_workers_read_and_no_pixels_are_piped(photos, tmp_path, monkeypatch, calls_of, kind):
    for path in photos.glob("*/?.tiff") if kind == "masks" else ():
        save(tmp_path / "masks" / path.relative_to(photos), np.tri(64, dtype=np.uint8))
    images = api.Images(photos, tmp_path / "masks", include=["?.tiff"]) if kind == "masks" else photos
    if kind == "predict":
        api.train(
            photos, tmp_path / "m.gputex", RECIPE, degraded_copies=False, resources=api.Resources("cpu")
        )

    def run(threads):
        output = tmp_path / f"{threads}.{'csv' if kind == 'predict' else 'parquet'}"
        if kind == "predict":
            done = api.predict(tmp_path / "m.gputex", images, output, resources=on_gpu(threads))
        else:
            recipe = api.Recipe("glcm", 32) if kind == "tiles" else RECIPE
            done = api.extract(images, output, recipe, resources=on_gpu(threads))
        return output.read_bytes(), done.failures

    alone = run(1)
    read_here = calls_of(UnitReader, "read")
    written_here = calls_of(tables, "write")
    received = calls_of(Connection, "_recv")
    assert run(2) == alone
    assert not read_here
    assert not written_here
    assert 0 < max(size for _, size in received) < 64 * 64
    assert not active_children()


def test_a_unit_that_overflows_its_slot_is_read_here(photos, tmp_path):
    side = int(children.SLOT_BYTES**0.5 / 2) + 8
    tifffile.imwrite(photos / "fine/huge.tiff", np.zeros((side, side), np.float32), compression="zlib")
    read_here = []

    def read(self, unit, take):
        read_here.extend(case.name for case in unit.cases)
        raise KeyboardInterrupt  # the features of so many pixels would take a mock card minutes

    with mock.patch.object(UnitReader, "read", read), pytest.raises(KeyboardInterrupt):
        api.extract(photos, tmp_path / "t.csv", RECIPE, resources=on_gpu(2))
    assert "fine/huge.tiff" in read_here
    assert len(read_here) <= 4


def test_slots_are_anonymous_memory():
    shared = children.Slots.create(2)
    pixels = np.arange(1 << 20)
    parcel = shared.pack(1, {"pixels": pixels})
    assert len(parcel.pickled) < 500
    assert np.array_equal(shared.unpack(parcel)["pixels"], pixels)
    assert "/memfd:gputex" in Path("/proc/self/maps").read_text()  # and so not in /dev/shm
    with pytest.raises(children.SlotFull):
        shared.pack(0, np.zeros(children.SLOT_BYTES + 1, np.uint8))


@pytest.mark.parametrize("mishap", ["stop", "death"])
def test_a_mishap_loses_no_finished_unit(photos, tmp_path, caplog, mishap):
    def meddle(stage, done, total):
        if stage == "features" and done and mishap == "stop":
            raise KeyboardInterrupt
        for child in active_children() if stage == "features" and done else ():
            os.kill(child.pid, signal.SIGKILL)

    output = tmp_path / "t.csv"
    with pytest.raises(KeyboardInterrupt if mishap == "stop" else api.BackendError):
        api.extract(photos, output, RECIPE, resources=on_gpu(2, meddle))
    assert not active_children()
    assert not output.exists()
    with caplog.at_level("INFO", "gputex"):
        api.extract(photos, output, RECIPE, resources=on_gpu(2))
    assert "Resuming" in caplog.text
    api.extract(photos, tmp_path / "undisturbed.csv", RECIPE, resources=on_gpu(1))
    assert output.read_bytes() == (tmp_path / "undisturbed.csv").read_bytes()
    assert not list(tmp_path.glob(".*"))


def test_the_writers_error_reaches_the_job():
    writer = Child()
    with closing(writer), pytest.raises(ZeroDivisionError):
        writer.consume(_first_inverse, repeat(0))


def _first_inverse(numbers):
    return 1 / next(numbers)
