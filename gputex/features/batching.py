"""Images of many sizes in a few batches: the smaller ones of each are padded with masked pixels."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from gputex.backends.registry import Placement, resolve
from gputex.backends.threads import run_tasks, thread_count
from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, stacked
from gputex.core.blocks import round_up

from .family import Family
from .sets import FeatureSet

STACK_PIXELS = 1 << 26
"""The most pixels of separate images that are copied into one stack."""

_PIXELS_PER_GPU_CALL = 1 << 20
"""A GPU could compute about so many in the time that the host takes to launch a batch."""

Size: TypeAlias = tuple[int, ...]


def _classes_of(sizes: Array, counts: Array, cost_of_batch: int) -> Iterator[Array]:
    """Split (n, axes) sizes along one axis, again and again, while that saves more padding than a batch costs."""
    best, parts = cost_of_batch, None
    for order in np.argsort(sizes, axis=0, kind="stable").T if len(sizes) > 1 else ():
        rising, falling = (
            np.maximum.accumulate(sizes[way]).prod(axis=1) * counts[way].cumsum()
            for way in (order, order[::-1])
        )
        savings = rising[-1] - rising[:-1] - falling[-2::-1]
        if savings.max() > best:
            best, parts = savings.max(), np.split(order, [savings.argmax() + 1])
    if parts is None:
        yield sizes
    for part in parts or ():
        yield from _classes_of(sizes[part], counts[part], cost_of_batch)


def size_classes(sizes: Counter[Size], cost_of_batch: int) -> dict[Size, Size]:
    """The size to which each is padded. The cost is in pixels. A size that is worth a batch of its own keeps it."""
    padded = {size: size for size in sizes}
    rare = [size for size, count in sizes.items() if count * math.prod(size) < 4 * cost_of_batch]
    if len(rare) > 1:
        for members in _classes_of(np.array(rare), np.array([sizes[size] for size in rare]), cost_of_batch):
            padded |= dict.fromkeys(map(tuple, members.tolist()), tuple(members.max(axis=0).tolist()))
    return padded


def _rounded(length: int, on_gpu: bool) -> int:
    """Up to a multiple of 8, or of an eighth of the length or less; for a GPU, to a power of two up to 256."""
    if on_gpu and length <= 256:
        return 1 << (length - 1).bit_length()
    return round_up(length, max(8, 1 << max(length.bit_length() - 4, 0)))


def _padding(
    features: FeatureSet, sizes: Counter[Size], on_gpu: bool, as_regions: bool
) -> Callable[[Family, Size], Size]:
    """Gives the size at which a family takes an image."""
    classes, fits = cache(lambda cost: size_classes(sizes, cost)), cache(features.fits)
    share_an_upload = (
        on_gpu
        and as_regions
        and any(family.ignores_padding() and not family.pads_to_the_bit() for family in features.families)
    )

    def padded(family: Family, size: Size) -> Size:
        if not family.ignores_padding() or not (as_regions or fits(size)):
            return size
        if family.pads_to_the_bit() and not share_an_upload:
            size = classes(_PIXELS_PER_GPU_CALL if on_gpu else family.pixels_per_call)[size]
        elif as_regions:  # by its own size alone, so that the rest of the batch changes no bit
            size = tuple(_rounded(length, on_gpu) for length in size)
        return tuple(max(length, family.smallest_side) for length in size) if as_regions else size

    return padded


class _Batch(NamedTuple):
    size: Size
    members: list[int]
    families: tuple[int, ...]


def _batches(
    features: FeatureSet, images: Sequence[ImageBatch], on_gpu: bool, as_regions: bool
) -> Iterator[_Batch]:
    sizes = [image.size for image in images]
    padded = _padding(features, Counter(sizes), on_gpu, as_regions)

    @cache
    def families_by_size(own_size: Size) -> dict[Size, tuple[int, ...]]:
        found: dict[Size, tuple[int, ...]] = defaultdict(tuple)
        for k, family in enumerate(features.families):
            size = padded(family, own_size)
            if not as_regions or family.fits(size):
                found[size] += (k,)
        return found

    alike = defaultdict(list)
    for k, image in enumerate(images):
        for size, families in families_by_size(sizes[k]).items():
            alike[size, families, image.layout, features.uses_spacing and image.geometry.spacing].append(k)
    for (size, families, *_), members in alike.items():
        step = max(1, STACK_PIXELS // (images[members[0]].channel_count * math.prod(size)))
        yield from (
            _Batch(size, members[start : start + step], families) for start in range(0, len(members), step)
        )


def compute_each(
    features: FeatureSet,
    images: Sequence[ImageBatch],
    placement: Placement,
    *,
    lenient: bool = False,
    as_regions: bool = False,
) -> Array:
    """(images, features) for single images of any sizes. For ``lenient``, see `FeatureSet.compute_leniently`.

    ``as_regions`` they are masked bounding boxes, which get NaN for the features that they are too small for.
    """
    xp, on_gpu = placement.home_for(images[0]), resolve(placement.backend) in ("cupy", "cuda")
    out = xp.full((len(images), features.count), np.nan)

    def compute(batch: _Batch) -> None:
        stack, rows = stacked([images[k] for k in batch.members], batch.size), xp.asarray(batch.members)
        takes_all = len(batch.families) == len(features.families)
        some = features if takes_all else FeatureSet(tuple(features.families[k] for k in batch.families))
        values = (some.compute_leniently if lenient else some.compute)(stack, placement)
        if takes_all:
            out[rows] = values
        else:
            out[rows[:, None], xp.asarray(np.flatnonzero(np.isin(features.owners, batch.families)))] = values

    batches, threads = list(_batches(features, images, on_gpu, as_regions)), thread_count(placement.n_jobs)
    # Among many batches each thread takes whole ones.
    run_tasks(
        compute,
        batches,
        threads if xp is images[0].xp is np and not on_gpu and len(batches) >= 4 * threads else 1,
    )
    return out
