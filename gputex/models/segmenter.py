"""Segmenting an array."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from gputex.backends.cards import on_this_gpu
from gputex.backends.registry import Placement
from gputex.backends.threads import mapped, one_blas_thread, thread_count
from gputex.core.arrays import Array, on_device_of, to_host, to_module
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import boxes_of, ceil_div
from gputex.core.errors import InputError
from gputex.estimators.steps import watched
from gputex.features.batching import tried_backend
from gputex.features.docstrings import documented
from gputex.features.foreign import laid_like
from gputex.features.inputs import as_array
from gputex.features.ranges import extremes_of, robust_range, spread_of, widened
from gputex.features.requests import (
    as_feature_set,
    axes_for,
    for_numbered_channels,
    image_for,
    ndim_of,
    placement_of,
)
from gputex.features.sets import FeatureSet
from gputex.models.pixels.model import MOST_CHANNELS, PixelLabeller, PixelModel
from gputex.models.pixels.ranking import sample_of
from gputex.models.tiles.survey import find_scribbles

from .canvas import Canvas
from .model import Model
from .segmenting import (
    Labeller,
    Segmenter,
    check_labelled,
    check_one_way,
    default_features,
    label_values,
    learn,
)
from .votes import NO_VOTE, TileLabeller


def _checked_scribbles(scribbles: Any, size: tuple[int, ...]) -> Array:
    paint = np.ma.filled(to_host(as_array(scribbles, holds_labels=True)), 0)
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
    """Within one image no range can be wrong, so it is measured as that of a file is."""
    features = for_numbered_channels(features, image.channel_count) if image.channel_count > 1 else features
    spreads = [[spread_of(channel)] for channel in image.each_channel()]
    measured = ((0.0, 255.0) if image.data.dtype == np.uint8 else robust_range(spread) for spread in spreads)
    extremes = (widened(*extremes_of(spread)) for spread in spreads)
    return features.with_channel_ranges(None, measured).with_channel_ranges("image", extremes)


def _labelled(canvas: Canvas, model: Segmenter, placement: Placement) -> Array:
    threads = thread_count(placement.n_jobs)
    labeller: Labeller = (
        PixelLabeller(model, canvas.shape, sample_of(canvas))
        if isinstance(model, PixelModel)
        else TileLabeller(model, canvas.shape, canvas.pixel_weight)
    )
    blocks = boxes_of(canvas.shape, (labeller.side,) * 2)
    placement = placement._replace(n_jobs=ceil_div(threads, len(blocks)))
    classes = np.empty(canvas.shape, np.int16)

    def label(block: Box) -> None:
        classes[block] = labeller(block, canvas.read(labeller.needed_by(block)), placement).classes

    with one_blas_thread():
        list(mapped(on_this_gpu(label), blocks, threads, 2 * threads))
    check_labelled(model, int((classes >= 0).sum()), int((classes == NO_VOTE).sum()))
    values = label_values(model)
    return np.array([*values, 0, 0], np.min_scalar_type(max(values)))[classes]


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
        Describe squares by these, whatever the scribbles are like. By default ordinal features and intensities.
    tile : int, optional
        Describe squares of this side, whatever the scribbles are like. By default sizes from 24 to 128 are tried.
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
    scribbles = laid_like(scribbles, image, *axes_for(features, channel_axis, 2))
    paint = None if scribbles is None else _checked_scribbles(scribbles, batch.size)
    chosen = as_feature_set(default_features(batch.channel_count) if features is None else features)
    chosen.checked_for_tile(tile)
    asked = placement_of(features, Placement(backend, n_jobs))
    canvas = Canvas(batch.size, batch.cropped, batch.channel_count)
    with on_device_of(given.data):
        placement = asked._replace(asked=asked.backend)

        def with_tiles() -> Model:
            from gputex.models.tiles.training import TileTrainer

            ranged = _with_ranges(chosen, batch)
            strokes = None if paint is None else find_scribbles(canvas, paint.__getitem__)
            tried = placement._replace(backend=tried_backend(ranged, asked.backend))
            return TileTrainer(canvas, ranged, tile and int(tile), strokes, classes, tried).model(
                for_others=False
            )

        def learnt() -> Segmenter:
            if (
                paint is None
                or features is not None
                or tile is not None
                or batch.channel_count > MOST_CHANNELS
            ):
                return with_tiles()
            example = nullcontext((canvas, paint.__getitem__))
            return learn([lambda: example], False, batch.channel_count > 1, placement, with_tiles)

        model = watched(learnt, thread_count(asked.n_jobs), None)
        return to_module(given.xp, _labelled(canvas, model, asked))
