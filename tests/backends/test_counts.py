"""What a card is asked to do, as the emulator counts it. Each call is made once before, for its first-use checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gputex
from gputex.backends.registry import Placement
from gputex.core.batch import ImageBatch
from gputex.features.requests import as_feature_set


@pytest.fixture
def counted(counting):
    def count(work):
        work()
        with counting() as counts:
            work()
        return counts

    return count


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("masked", [False, True])
def test_a_chunk_goes_up_once_and_is_waited_for_once(counted, random, dtype, masked):
    images = random.integers(256, size=(3, 64, 64)).astype(dtype)
    images = np.ma.MaskedArray(images, random.random(images.shape) < 0.001 * masked)
    ranged = {"value_range": (0, 255)}
    families = [
        gputex.OrdinalFeatures(octaves=2),
        gputex.RankletFeatures((4,)),
        gputex.GLCMFeatures(**ranged),
        gputex.AMTFeatures(1, (2,), samples=8, **ranged),
        gputex.IntensityFeatures(**ranged),
    ]
    counts = counted(lambda: gputex.make_classifier(families)[0].transform(images))
    assert (counts.synchronisations, counts.downloads) == (1, 1)
    assert 0 <= counts.upload_bytes - images.nbytes - images.size * masked < 1000


def test_nothing_comes_down_from_a_device_array(counted, cupy, random):
    images, mask = cupy.asarray(random.random((3, 24, 24))), cupy.asarray(random.random((24, 24)) > 0.01)
    counts = counted(
        lambda: (gputex.ordinal_features(images, mask=mask), gputex.ranklet_features(images, (4,), mask=mask))
    )
    assert (counts.synchronisations, counts.downloads) == (0, 0)


def test_colour_goes_up_as_bytes(counted, random):
    colours = random.integers(256, size=(2, 3, 32, 32), dtype=np.uint8)
    features = as_feature_set(["ordinal", "glcm"]).with_range((0, 255))
    batch = ImageBatch(colours, as_luma=True)
    assert counted(lambda: features.compute(batch, Placement("cuda"))).upload_bytes < 1.1 * colours.nbytes
    luma = ImageBatch.of_planes(np.einsum("ncyx,c->nyx", colours.astype(int), [299, 587, 114]) / 1000)
    found = features.compute(batch, Placement("cuda"))
    assert_allclose(found, features.compute(luma, Placement("numpy")), atol=1e-9)


def test_a_maps_tiles_are_cut_on_the_card(counted, random):
    image = random.integers(256, size=(64, 64), dtype=np.uint8)
    counts = counted(lambda: gputex.feature_map(image, ["ordinal", "glcm"], tile=24, stride=8))
    assert counts.upload_bytes < image.nbytes + 8 * 988 + 200  # and the order of the columns


@pytest.mark.parametrize(
    ("work", "instructions", "launches"),
    [(gputex.ranklet_features, 280e6, 45), (gputex.ordinal_features, 40e6, 20)],
)
def test_the_work_for_a_tile(counted, random, work, instructions, launches):
    tiles = random.integers(256, size=(1, 128, 128), dtype=np.uint8)
    counts = counted(lambda: work(tiles))
    assert counts.instructions < instructions
    assert counts.launches <= launches


@pytest.mark.parametrize("name", ["ranklet", "ordinal", "ibsi"])
def test_ragged_objects_share_a_few_batches(counted, random, name):
    labels = np.zeros((120, 160), int)
    for k, (rows, columns) in enumerate(random.integers(10, 41, (12, 2))):
        labels[k // 4 * 40 :, k % 4 * 40 :][:rows, :columns] = k + 1
    image = random.integers(256, size=labels.shape, dtype=np.uint8)
    counts = counted(lambda: gputex.region_features(image, labels, name))
    assert counts.launches <= (45 if name == "ranklet" else 20)
    assert counts.synchronisations == 1


@pytest.mark.parametrize("work", [gputex.ranklet_features, gputex.ibsi_features])
def test_the_launches_for_volumes(counted, random, work):
    volumes = random.integers(-1000, 1000, size=(2, 10, 10, 10), dtype=np.int16)
    assert counted(lambda: work(volumes, mask=volumes > -990, ndim=3)).launches <= 20


def test_ranks_of_colour_and_of_16_bits_need_no_sort(real_cupy, random, monkeypatch):
    for name in ("sort", "argsort"):
        monkeypatch.setattr(real_cupy, name, None)
    colours = random.integers(256, size=(1, 3, 28, 28), dtype=np.uint8)
    for batch in (ImageBatch(colours, as_luma=True), ImageBatch(colours[:, :1] * np.uint16(200))):
        features = as_feature_set(["ordinal", "ranklet"])
        assert_allclose(*(features.compute(batch, Placement(name)) for name in ("cuda", "cpu")), atol=1e-9)
