"""A model that decides pixel by pixel, as plain arrays; and labelling with it, block by block."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gputex import __version__
from gputex.backends.backend import Backend, resident
from gputex.backends.registry import Placement, with_backend
from gputex.core.answers import Cause
from gputex.core.arrays import Array, array_module, to_host
from gputex.core.batch import Box, ImageBatch, has_data
from gputex.core.blocks import (
    boxes_of,
    ceil_div,
    lengths_of,
    moved,
    overlap,
    relative_to,
    starts_of,
    whole_box,
)
from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.estimators.kernels import squared_distances
from gputex.estimators.perceptron import Perceptron, softmax
from gputex.estimators.space import ArrayLoader
from gputex.models.canvas import Labelled
from gputex.models.stored import Labelling, StoredModel
from gputex.pipeline.inputs.scene import View
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .array import Planes
from .features import (
    COARSEST,
    at_half_size,
    at_points,
    by_level,
    describe,
    feature_count,
    grid_in,
    grown,
    in_box,
    pyramid,
    smoothed,
    values_at,
)
from .ranking import RankTable, own_tables, ranked

BLOCK_SIDE = 1024
MOST_CHANNELS = 32
CONTEXT_LEVELS = range(1, 5)
"""Those at which the second network sees the first one's probabilities smoothed."""


def needed_by(box: Box, shape: tuple[int, ...]) -> Box:
    """The pixels on which the labels of a box depend."""
    return _within(grown(box, COARSEST, 9), shape)


def _within(box: Box, shape: tuple[int, ...]) -> Box:
    return overlap(box, whole_box(shape)) or box


def context_box(box: Box, shape: tuple[int, ...]) -> Box:
    return _within(grown(box, CONTEXT_LEVELS[-1]), shape)


def _at_each_pixel(
    backend: Backend, features: Sequence[Planes], box: Box, work: Callable[[Array], Array], out: Array
) -> Array:
    """Fill (..., rows, columns) with ``work`` of the features, in strips that fit a cache or fill a GPU."""
    rows, columns = lengths_of(box)

    def fill(strip: Box) -> None:
        target = out[(..., *strip)]
        target[...] = work(in_box(backend, features, moved(strip, starts_of(box)))).reshape(target.shape)

    backend.spread(
        fill,
        boxes_of((rows, columns), (ceil_div(1 << 13 if backend.xp is np else 1 << 19, columns), columns)),
    )
    return out


def context_of(backend: Backend, network: Perceptron, features: Sequence[Planes], box: Box) -> list[Planes]:
    """A network's probabilities at every second pixel of a `context_box`; and these smoothed at each level."""
    halves = tuple(slice(part.start // 2, ceil_div(part.stop, 2)) for part in box)
    out = backend.xp.empty((len(network.biases[-1]), *lengths_of(halves)), np.float32)
    _at_each_pixel(
        backend, at_half_size(backend, features), halves, lambda X: softmax(network.scores(X)), out
    )
    sizes = pyramid(backend, Planes(1, out, tuple(starts_of(box))), CONTEXT_LEVELS[-1])
    return [sizes[1], *(smoothed(backend, sizes[level]) for level in CONTEXT_LEVELS)]


def _likeliest(scores: Array) -> Array:
    """Along the first axis, which NumPy's own argmax takes slowly."""
    if array_module(scores) is not np:
        return scores.argmax(axis=0)
    best, found = scores[0], np.zeros(scores.shape[1], np.int16)
    for number in range(1, len(scores)):
        found = np.where(scores[number] > best, np.int16(number), found)
        best = np.maximum(best, scores[number])
    return found


class PixelGuard(NamedTuple):
    """What tells the pixels that are unlike all that were learnt from."""

    scale: Array
    references: Array
    """(n, features), divided by the scale."""

    usual: float
    """The squared distance at which a pixel of the training images finds its like in another part of them."""

    def distances(self, X: Array) -> Array:
        """For (features, n)."""
        xp = array_module(X)
        return squared_distances(X.T / resident(xp, self.scale), resident(xp, self.references)).min(axis=1)


@dataclass(frozen=True)
class PixelModel(StoredModel):
    classes: list[str]
    channels: int
    networks: Sequence[Perceptron]
    """One; or two, of which the second also sees what the first makes of the surroundings."""

    tables: Sequence[RankTable]
    """For each channel if its values mean the same in every image. Otherwise none: each image is ranked on its own."""

    guard: PixelGuard
    least_pixels: int
    """Those of the smallest image that it learnt from."""

    kind: ClassVar[str] = "pixels"
    tile = None
    least_label = 0

    def own_header(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("kind", "classes", "channels", "least_pixels")}
        layers = [len(network.weights) for network in self.networks]
        return {**facts, "layers": layers, "shares_ranks": bool(self.tables), "usual": self.guard.usual}

    def arrays(self) -> dict[str, Array]:
        found = {"guard_scale": self.guard.scale, "guard_references": self.guard.references}
        for k, network in enumerate(self.networks):
            for layer, (weights, biases) in enumerate(zip(*network, strict=True)):
                found |= {f"weights_{k}_{layer}": weights, f"biases_{k}_{layer}": biases}
        for k, table in enumerate(self.tables):
            found |= {f"edges_{k}": table.edges, f"ranks_{k}": table.ranks}
        return found

    @classmethod
    def restored(cls, header: Mapping[str, Any], load: ArrayLoader, **shared: Any) -> Self:
        classes = header["classes"]
        channels = whole_number(header["channels"], "its channels", 1, MOST_CHANNELS)
        count, networks = feature_count(channels), []
        for k, layers in enumerate(header["layers"]):
            inputs, weights, biases = count + k * len(classes) * (1 + len(CONTEXT_LEVELS)), [], []
            for layer in range(layers):
                weights.append(
                    load(f"weights_{k}_{layer}", len(classes) if layer == layers - 1 else None, inputs)
                )
                biases.append(load(f"biases_{k}_{layer}", inputs := len(weights[-1]), 1))
            networks.append(Perceptron(weights, biases))
        edges = [load(f"edges_{k}", None) for k in range(channels if header["shares_ranks"] else 0)]
        tables = [
            RankTable(some, load(f"ranks_{k}", len(some) + 1).astype(np.float32))
            for k, some in enumerate(edges)
        ]
        guard = PixelGuard(
            load("guard_scale", count), load("guard_references", None, count), float(header["usual"])
        )
        if (
            len(networks) not in (1, 2)
            or min(header["layers"]) < 1
            or guard.scale.min() <= 0
            or len(classes) < 2
        ):
            raise ValueError("its networks or its guard are impossible")
        least = whole_number(header["least_pixels"], "its smallest image", 1, 1 << 62)
        return cls(classes, channels, networks, tables, guard, least, **shared)

    def check_can_segment(self, recipe: Recipe, guard: bool) -> None:
        if recipe.asks_for_tiles or recipe.spacing is not None or recipe.interpolation is not None:
            options = ", ".join(map(argument, ("features", "tile", "octaves", "spacing")))
            raise InputError(
                f"this model decides pixel by pixel, and brings its own settings; leave out {options}"
            )

    def labelling(self, page: OnePage, recipe: Recipe, workers: Workers) -> Labelling:
        channel = recipe.channel_for(self.channel, self.channels)
        return Labelling(
            View(channel, self.resampling, self.origin.for_channel(recipe.channel)),
            workers.resources.backend,
            {"gputex": __version__, "tile": None, "channel": self.channel},
            lambda canvas, _: PixelLabeller(self, canvas.shape, self.tables or own_tables(canvas.sample)),
        )

    def is_too_small(self, shape: tuple[int, ...]) -> bool:
        """Ranks need a fair sample of the classes, and the coarse features need room."""
        return not self.tables and math.prod(shape) < min(self.least_pixels // 4, 256 * 256)

    def reach(self, shape: tuple[int, ...]) -> float:
        """The guard's distance beyond which a pixel is unfamiliar, in an image of this shape.

        A small crop may lack a class, which shifts all its ranks, so it must look much like the training images.
        A single training image does not show how images differ, so it leaves more room.
        """
        if not self.tables and math.prod(shape) < min(self.least_pixels // 2, 768 * 768):
            return 1.3 * self.guard.usual
        return (2.2 if self.learnt_from[1:] else 3.75) * self.guard.usual


@dataclass(frozen=True)
class PixelLabeller:
    """The `Labeller` of a `PixelModel`."""

    model: PixelModel
    shape: tuple[int, ...]
    tables: Sequence[RankTable]
    side = BLOCK_SIDE

    def needed_by(self, block: Box) -> Box:
        return needed_by(block, self.shape)

    def __call__(
        self, block: Box, pixels: ImageBatch, placement: Placement, with_probabilities: bool = False
    ) -> Labelled:
        def on_a_stream(backend: Backend) -> Labelled:
            with backend.on_a_stream():
                return self._labelled(block, pixels, backend, with_probabilities)

        return with_backend(placement, on_a_stream)

    def _labelled(
        self, block: Box, pixels: ImageBatch, backend: Backend, with_probabilities: bool
    ) -> Labelled:
        (first, *second), guard, region = self.model.networks, self.model.guard, self.needed_by(block)
        valid = has_data(pixels)
        each_class = (len(self.model.classes), *lengths_of(block))
        if not valid[relative_to(block, region)].any():
            nothing = np.zeros(each_class, np.float32) if with_probabilities else None
            return Labelled(np.full(lengths_of(block), -1, np.int16), Counter(), nothing)
        box = context_box(block, self.shape) if second else block
        features = describe(backend, ranked(backend, pixels, region, self.tables, valid), box)
        points = grid_in(block, max(math.isqrt(math.prod(self.shape) // 1000), 1))
        distances = guard.distances(at_points(backend, features, points[values_at(valid, region, points)]))
        if second:
            features += by_level(backend, context_of(backend, first, features, box), block)
        classes, network = backend.xp.empty(lengths_of(block), np.int16), self.model.networks[-1]
        _at_each_pixel(backend, features, block, lambda X: _likeliest(network.scores(X)), classes)
        probabilities = None
        if with_probabilities:
            out = backend.xp.empty(each_class, np.float32)
            probabilities = to_host(
                _at_each_pixel(backend, features, block, lambda X: softmax(network.scores(X)), out)
            )
        far = int((to_host(distances) > self.model.reach(self.shape)).sum())
        causes = Counter({Cause.NONE: len(distances) - far, Cause.UNFAMILIAR: far})
        return Labelled(
            np.where(valid[relative_to(block, region)], to_host(classes), -1), causes, probabilities
        )
