"""Images of many sizes in a few batches: the smaller ones of each are padded with masked pixels."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from gputex.backends.registry import ON_GPU, Placement, resolve
from gputex.backends.threads import run_tasks, thread_count
from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, stacked, unit_geometry
from gputex.core.blocks import round_up

from .family import Family
from .sets import FeatureSet

_STACK_PIXELS = 1 << 26
"""The most pixels of separate images that are copied into one stack."""

_PIXELS_PER_GPU_CALL = 1 << 20
"""A GPU could compute about so many pixels in the time that the host takes to launch a batch."""

Size: TypeAlias = tuple[int, ...]


def _classes_of(sizes: np.ndarray, counts: np.ndarray, cost_of_batch: int) -> Iterator[np.ndarray]:
    """Split (n, axes) sizes along one axis, again and again, while that saves more padding than a batch costs."""
    best = cost_of_batch
    parts = None
    for order in np.argsort(sizes, axis=0, kind="stable").T if len(sizes) > 1 else ():
        rising, falling = (
            np.maximum.accumulate(sizes[way]).prod(axis=1) * counts[way].cumsum()
            for way in (order, order[::-1])
        )
        savings = rising[-1] - rising[:-1] - falling[-2::-1]
        if savings.max() > best:
            best = savings.max()
            parts = np.split(order, [savings.argmax() + 1])
    if parts is None:
        yield sizes
    for part in parts or ():
        yield from _classes_of(sizes[part], counts[part], cost_of_batch)


def size_classes(sizes: Counter[Size], cost_of_batch: int) -> dict[Size, Size]:
    """Return the size to which each is padded. The cost is in pixels. A size worth a batch of its own is kept."""
    padded = {size: size for size in sizes}
    rare = [size for size, count in sizes.items() if count * math.prod(size) < 4 * cost_of_batch]
    if len(rare) > 1:
        for members in _classes_of(np.array(rare), np.array([sizes[size] for size in rare]), cost_of_batch):
            padded |= dict.fromkeys(map(tuple, members.tolist()), tuple(members.max(axis=0).tolist()))
    return padded


def _rounded(length: int, on_gpu: bool) -> int:
    """Round up to a multiple of 8, or of an eighth of the length or less; for a GPU, to a power of two up to 256."""
    if on_gpu and length <= 256:
        return 1 << (length - 1).bit_length()
    return round_up(length, max(8, 1 << max(length.bit_length() - 4, 0)))


def _padding(
    features: FeatureSet, sizes: Counter[Size], on_gpu: bool, as_regions: bool
) -> Callable[[Family, Size], Size]:
    """Return a function that gives the size to which an image is padded for a family."""
    classes = cache(lambda cost: size_classes(sizes, cost))
    fits = cache(features.fits)
    inexact = (family.ignores_padding() and not family.pads_to_the_bit() for family in features.families)
    share_an_upload = on_gpu and as_regions and any(inexact)

    def padded(family: Family, size: Size) -> Size:
        if not family.ignores_padding() or not (as_regions or fits(size)):
            return size
        if family.pads_to_the_bit() and not share_an_upload:
            size = classes(_PIXELS_PER_GPU_CALL if on_gpu else family.pixels_per_call)[size]
        elif as_regions:  # by its own size alone, so that the rest of the batch changes no bit
            size = tuple(_rounded(length, on_gpu) for length in size)
        return tuple(max(length, family.smallest_side) for length in size) if as_regions else size

    return padded


class Stack(NamedTuple):
    """Images that some of the families take together, at one size."""

    images: ImageBatch | list[ImageBatch]
    """The single images, or one batch if they are `stacked` already."""

    size: Size
    rows: np.ndarray
    """The rows that their features take among those of all images."""

    families: tuple[int, ...]

    def pixels(self) -> ImageBatch:
        return self.images if isinstance(self.images, ImageBatch) else stacked(self.images, self.size)


def stacks_of(
    features: FeatureSet, images: Sequence[ImageBatch], on_gpu: bool, as_regions: bool
) -> list[Stack]:
    """Sort single images into stacks. With ``as_regions``, a family gets no image that is too small for it."""
    by_kind = defaultdict(list)
    for k, image in enumerate(images):
        spacing = features.uses_spacing and image.geometry.spacing
        by_kind[image.data.shape, image.data.dtype, image.as_luma, spacing].append(k)
    sizes = Counter[Size]()
    for members in by_kind.values():
        sizes[images[members[0]].size] += len(members)
    padded = _padding(features, sizes, on_gpu, as_regions)

    alike: dict[tuple[Size, tuple[int, ...], object], list[int]] = defaultdict(list)
    for (*_, spacing), members in by_kind.items():
        first = images[members[0]]
        by_size = defaultdict(list)
        for k, family in enumerate(features.families):
            size = padded(family, first.size)
            if not as_regions or family.fits(size):
                by_size[size].append(k)
        for size, taking in by_size.items():
            alike[size, tuple(taking), (first.layout, spacing)] += members
    stacks = []
    for (size, families, _), members in alike.items():
        step = max(1, _STACK_PIXELS // (images[members[0]].channel_count * math.prod(size)))
        for start in range(0, len(members), step):
            rows = sorted(members[start : start + step])
            stacks.append(Stack([images[k] for k in rows], size, np.array(rows), families))
    return stacks


def compute_stacks(
    features: FeatureSet, stacks: Sequence[Stack], count: int, placement: Placement, *, lenient: bool = False
) -> Array:
    """Return the (count, features) of the stacks' images, on the placement's ``home``; NaN where no stack has them."""

    def computed(stack: Stack) -> Array:
        takes_all = len(stack.families) == len(features.families)
        some = features if takes_all else FeatureSet(tuple(features.families[k] for k in stack.families))
        return (some.compute_leniently if lenient else some.compute)(stack.pixels(), placement)

    if len(stacks) == 1 and (len(stacks[0].rows), len(stacks[0].families)) == (count, len(features.families)):
        return computed(stacks[0])
    xp = placement.home
    out = xp.full((count, features.count), np.nan)

    def fill(stack: Stack) -> None:
        values = computed(stack)
        rows = xp.asarray(stack.rows)
        if len(stack.families) == len(features.families):
            out[rows] = values
        else:
            out[rows[:, None], xp.asarray(np.flatnonzero(np.isin(features.owners, stack.families)))] = values

    # Among many stacks each thread takes whole ones.
    threads = thread_count(placement.n_jobs)
    is_spread = xp is np and resolve(placement.backend) not in ON_GPU and len(stacks) >= 4 * threads
    run_tasks(fill, stacks, threads if is_spread else 1)
    return out


def compute_each(
    features: FeatureSet,
    images: Sequence[ImageBatch],
    placement: Placement,
    *,
    lenient: bool = False,
    as_regions: bool = False,
) -> Array:
    """Return (images, features) for single images of any sizes. For ``lenient``, see `FeatureSet.compute_leniently`.

    With ``as_regions`` they are masked bounding boxes, which get NaN for the features that they are too small for.
    """
    stacks = stacks_of(features, images, resolve(placement.backend) in ON_GPU, as_regions)
    placement = placement._replace(home=placement.home_for(images[0]))
    return compute_stacks(features, stacks, len(images), placement, lenient=lenient)


def checked_backend(features: FeatureSet, backend: str) -> str:
    """Return the backend that this process will use. CUDA kernels are tried first, so that no job changes midway."""
    if resolve(backend) == "cuda":
        for family in features.by_channel[0].families:
            ones = np.ones((1, *(family.smallest_side,) * family.ndim), np.uint8)
            blank = ImageBatch(ones, None, unit_geometry(family.ndim))
            masked = blank.with_arrays(np.uint16).within(np.indices(blank.size).sum(axis=0) > 0)
            compute_each(FeatureSet((family,)), [blank, masked], Placement(backend, 1))
    return resolve(backend)
