"""A real cluster of two worker processes on loopback."""

import os
import signal
from functools import partial

import pytest

import gputex as api
from gputex.pipeline.inputs.discovery import discover
from gputex.pipeline.running import units
from tests.textures import class_folders, gputex, save, texture

distributed = pytest.importorskip("distributed")

LOOPBACK = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def photos(tmp_path, random, monkeypatch):
    monkeypatch.setattr(units, "_MOST_FILES", 1)
    folder = class_folders(tmp_path / "photos", random, count=10)
    assert len(units.divide(discover(folder).cases.values(), None)) == 30
    return folder


def test_tables_equal_local_ones_even_if_a_worker_dies(photos, tmp_path, random):
    from gputex.pipeline.running.cluster import ClusterWorkers

    scan = save(tmp_path / "scan.png", texture(random, 1, (64, 2400)))
    options = ["--features", "ranklet", "--features", "glcm", "--tile", 32, "--backend", "cpu"]
    gputex("extract", photos, "-o", tmp_path / "local.csv", *options)
    with (
        distributed.LocalCluster(n_workers=2, **LOOPBACK, silence_logs=50) as cluster,
        distributed.Client(cluster) as client,
    ):
        gputex(
            "extract", photos, "-o", tmp_path / "dask.csv", *options, "--scheduler", cluster.scheduler_address
        )
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        for name, where in [("local.tif", []), ("dask.tif", ["--scheduler", cluster.scheduler_address])]:
            gputex("map", scan, "-o", tmp_path / name, *options, "--stride", 16, *where)
        assert (tmp_path / "local.tif").read_bytes() == (tmp_path / "dask.tif").read_bytes()
        api.train(photos, tmp_path / "m.gputex", api.Recipe(tile=32))
        for name, where in [("local", None), ("dask", client)]:
            api.predict(
                tmp_path / "m.gputex",
                photos,
                tmp_path / f"{name}-classes.csv",
                resources=api.Resources("cpu", scheduler=where),
            )
        assert (tmp_path / "local-classes.csv").read_bytes() == (tmp_path / "dask-classes.csv").read_bytes()
        # The work, which may hold a large model, reaches each worker once, so this counter goes on counting.
        assert max(ClusterWorkers(api.Resources(), client).map(partial(next, iter(range(9))), range(9))) >= 4
        victims = list(client.run(os.getpid).values())[:1]

        def kill_midway(stage, done, total):
            if stage == "features" and done == 5:
                os.kill(victims.pop(), signal.SIGKILL)

        resources = api.Resources("cpu", scheduler=client, progress=kill_midway)
        api.extract(photos, tmp_path / "killed.csv", api.Recipe(["ranklet", "glcm"], 32), resources=resources)
    assert not victims
    assert len({(tmp_path / name).read_bytes() for name in ("local.csv", "dask.csv", "killed.csv")}) == 1


def test_each_gpu_gets_its_own_worker(photos, tmp_path, monkeypatch):
    from gputex.pipeline.running import cluster

    assert (
        "--gpus needs a GPU"
        in gputex("extract", photos, "-o", tmp_path / "t.csv", "--gpus", "all", status=2).stderr
    )
    monkeypatch.setattr(cluster, "visible_gpus", lambda: ["3", "5"])
    with cluster.connect(api.Resources(gpus="all")) as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["3", "5"]
        assert all(address.startswith("tls://127.0.0.1") for address in client.nthreads())
        assert (
            api.extract(photos, tmp_path / "t.csv", resources=api.Resources("cpu", scheduler=client)).rows
            == 30
        )


def test_an_adaptive_cluster_that_starts_with_no_workers(photos, tmp_path):
    with distributed.LocalCluster(n_workers=0, **LOOPBACK, silence_logs=50) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100 ms")
        resources = api.Resources("numpy", scheduler=cluster.scheduler_address)
        assert api.extract(photos, tmp_path / "t.csv", api.Recipe("glcm"), resources=resources).rows == 30
