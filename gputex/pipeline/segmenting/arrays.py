"""Segmenting an array."""

from typing import Any

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import one_blas_thread
from gputex.core.arrays import Array, on_device_of, to_host, to_module
from gputex.core.batch import ImageBatch
from gputex.core.errors import InputError
from gputex.features.docstrings import documented
from gputex.features.inputs import as_array
from gputex.features.ranges import extremes, widened
from gputex.features.requests import as_feature_set, for_numbered_channels, image_for, ndim_of, placement_of
from gputex.features.sets import FeatureSet
from gputex.pipeline.plan import Plan, checked_features
from gputex.pipeline.settings import Recipe, Resources
from gputex.pipeline.workers import Workers

from .canvas import Canvas
from .labelling import check_one_way, default_features, label_blocks, layout_for, learn


def _checked_scribbles(scribbles: Any, size: tuple[int, ...]) -> Array:
    paint = np.ma.filled(to_host(as_array(scribbles)), 0)
    if paint.shape != size:
        raise ValueError(f"scribbles must have the image's size, {size}, not the shape {paint.shape}")
    if (
        paint.dtype.kind not in "biuf"
        or (paint.dtype.kind == "f" and (paint != np.rint(paint)).any())
        or paint.min() < 0
    ):
        raise ValueError("scribbles must hold whole numbers: 0 where nothing is painted, and classes from 1")
    return paint


def _with_ranges(features: FeatureSet, image: ImageBatch) -> FeatureSet:
    """Within one image no range can be wrong, so its own serves where none is given."""

    def for_channel(own: FeatureSet, channel: ImageBatch) -> FeatureSet:
        measured = widened(*extremes(channel))
        return own.with_ranges(
            {None: (0.0, 255.0) if channel.data.dtype == np.uint8 else measured, "image": measured}
        )

    features = for_numbered_channels(features, image.channel_count) if image.channel_count > 1 else features
    return features.with_each_channel(list(map(for_channel, features.by_channel, image.each_channel())))


@documented()
def segment(
    image: Any,
    *,
    scribbles: Any = None,
    classes: int | None = None,
    features: Any = None,
    tile: int | None = None,
    mask: Any = None,
    channel_axis: int | None = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Give every pixel of an image the class of its texture.

    Parameters
    ----------
    image : (H, W) array
        Of any real or bool dtype.
    scribbles : (H, W) array of whole numbers, optional
        Each value but 0 is a class. A stroke on each is enough.
    classes : int, optional
        Instead of scribbles, find this many classes.
    features : transformer, name, or a list of them, optional
        By default ordinal features and intensities.
    tile : int, optional
        The side of the square that describes the texture at its centre. By default sizes from 24 to 128 are tried.
    $mask
    channel_axis : int, optional
        The image's axis of channels, all of which count.
    $placement

    Returns
    -------
    (H, W) uint8 or uint16 array
        Labels from 1, and 0 where the image is masked or NaN. Scribbles keep their values if those are below 65536.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((64, 128))
    >>> image[:, 64:] = np.sin(np.arange(64))
    >>> labels = segment(image, classes=2)
    >>> bool(labels[32, 10] != labels[32, 110])
    True
    """
    check_one_way(scribbles=scribbles, classes=classes)
    if ndim_of(features) == 3:
        raise InputError("segment takes flat images, and these features are for volumes")
    given = image_for(features, image, mask, channel_axis, 2)
    batch = given.on(np)
    paint = None if scribbles is None else _checked_scribbles(scribbles, batch.size)
    chosen = as_feature_set(default_features(batch.channel_count) if features is None else features)
    chosen, placement = (
        _with_ranges(checked_features(Recipe(chosen, tile), 2), batch),
        placement_of(features, Placement(backend, n_jobs)),
    )
    canvas, workers = (
        Canvas((batch.size[0], batch.size[1]), batch.cropped, batch.channel_count),
        Workers(Resources(placement.backend, placement.n_jobs)),
    )
    with on_device_of(given.data):
        plan = Plan(chosen, tile and int(tile), None, workers.backend_for(chosen), (), range_measured=False)
        model = learn(
            canvas, plan, None if paint is None else paint.__getitem__, classes, workers, for_others=False
        )
        layout = layout_for(model, canvas)
        labels = np.empty(layout.shape, layout.dtype)
        with one_blas_thread():
            for block, found in label_blocks(canvas, model, layout, plan.backend, workers):
                labels[block.grown(0)] = layout.stored(found)
        return to_module(given.xp, labels)
