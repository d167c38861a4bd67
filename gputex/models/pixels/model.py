"""A model that decides pixel by pixel, as plain arrays; and labelling with it, block by block."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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
from gputex.models.canvas import Canvas, Labelled
from gputex.models.stored import Labelling, StoredModel, with_prefix
from gputex.pipeline.inputs.view import View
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
from .scales import ScaleFinder, ValueTable, contrast_of, scaled

BLOCK_SIDE = 1024
MOST_CHANNELS = 32

_WIDEST_CONTEXT = 4


def guard_reach(reach: int) -> int:
    """Return the reach of the guard's features. The nearest tell a material, and are the same whatever its shares."""
    return COARSEST if reach == COARSEST else 1


def _context_levels(reach: int) -> range:
    """Return the levels at which the second network sees the first one's probabilities smoothed."""
    return range(1, min(max(reach, 1), _WIDEST_CONTEXT) + 1)


def needed_by(box: Box, shape: tuple[int, ...], reach: int) -> Box:
    """Return the pixels on which the labels of a box depend."""
    return _within(grown(box, min(max(reach, 3) + 1, COARSEST), 16 if reach < COARSEST - 1 else 9), shape)


def _within(box: Box, shape: tuple[int, ...]) -> Box:
    return overlap(box, whole_box(shape)) or box


def context_box(box: Box, shape: tuple[int, ...]) -> Box:
    return _within(grown(box, _WIDEST_CONTEXT), shape)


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


def context_of(
    backend: Backend, network: Perceptron, features: Sequence[Planes], box: Box, reach: int
) -> list[Planes]:
    """Return a network's probabilities at every second pixel of a `context_box`; and these smoothed at each level."""
    halves = tuple(slice(part.start // 2, ceil_div(part.stop, 2)) for part in box)
    out = backend.xp.empty((len(network.biases[-1]), *lengths_of(halves)), np.float32)
    _at_each_pixel(
        backend, at_half_size(backend, features), halves, lambda X: softmax(network.scores(X)), out
    )
    sizes = pyramid(backend, Planes(1, out, tuple(starts_of(box))), _context_levels(reach)[-1])
    return [sizes[1], *(smoothed(backend, sizes[level]) for level in _context_levels(reach))]


def _likeliest(scores: Array) -> Array:
    """Return (2, n): the class with the highest of (classes, n) scores, and its probability."""
    xp = array_module(scores)
    best = scores.max(axis=0)
    # Along the first axis, NumPy's own argmax is slow.
    found = (
        scores.argmax(axis=0) if xp is not np else len(scores) - 1 - _countdown(scores == best).max(axis=0)
    )
    return xp.stack([found.astype(np.float32), 1 / xp.exp(scores - best).sum(axis=0)])


def _countdown(is_best: np.ndarray) -> Array:
    return is_best * np.arange(len(is_best), dtype=np.uint8)[::-1, None]


def with_floors(X: Array, floors: Array) -> Array:
    """Add the floors to the arguments of those among (n, features) that are logarithms."""
    xp = array_module(X)
    return xp.where(floors > 0, xp.log(xp.exp(X) + floors), X)


class PixelGuard(NamedTuple):
    """What tells the pixels that are unlike all that were learnt from."""

    scale: Array
    references: Array
    """(n, features), divided by the scale."""

    usual: float
    """The squared distance at which a pixel of the training images finds its like in another part of them."""

    floors: np.ndarray
    """For each feature that is a logarithm, what is added to its argument; otherwise 0."""

    def distances(self, X: Array) -> Array:
        """Return the squared distance of each pixel of (features, n) from the nearest reference."""
        xp = array_module(X)
        return squared_distances(
            with_floors(X.T, resident(xp, self.floors)) / resident(xp, self.scale),
            resident(xp, self.references),
        ).min(axis=1)


@dataclass(frozen=True)
class PixelModel(StoredModel):
    classes: list[str]
    channels: int
    networks: Sequence[Perceptron]
    """One; or two, of which the second also sees what the first makes of the surroundings."""

    tables: Sequence[ValueTable]
    """The ranks of each channel, if its values mean the same in every image."""

    guard: PixelGuard
    least_pixels: int
    """The size of the smallest image that it learnt from."""

    reach: int = COARSEST
    """The coarsest level of its features."""

    finder: ScaleFinder | None = None
    """It scales each image, unless there are tables. Model format 3 has none, and ranks each image on its own."""

    kind: ClassVar[str] = "pixels"
    tile = None
    least_label = 0

    @property
    def reach_in_pixels(self) -> int:
        return 3 << self.reach

    def own_header(self) -> dict[str, Any]:
        facts = {
            name: getattr(self, name) for name in ("kind", "classes", "channels", "least_pixels", "reach")
        }
        layers = [len(network.weights) for network in self.networks]
        scaling = {"shares_ranks": bool(self.tables), "finds_scale": bool(self.finder)}
        return {
            **facts,
            "layers": layers,
            **scaling,
            "usual": self.guard.usual,
            "has_floors": bool(self.guard.floors.any()),
        }

    def arrays(self) -> dict[str, np.ndarray]:
        found = {"guard_scale": self.guard.scale, "guard_references": self.guard.references}
        found |= {"guard_floors": self.guard.floors} if self.guard.floors.any() else {}
        for k, network in enumerate(self.networks):
            for layer, (weights, biases) in enumerate(zip(*network, strict=True)):
                found |= {f"weights_{k}_{layer}": weights, f"biases_{k}_{layer}": biases}
        for k, table in enumerate(self.tables):
            found |= {f"edges_{k}": table.edges, f"ranks_{k}": table.ranks}
        return found | with_prefix("scale_", vars(self.finder) if self.finder else {})

    @classmethod
    def restored(cls, header: Mapping[str, Any], load: ArrayLoader, **shared: Any) -> Self:
        classes = header["classes"]
        channels = whole_number(header["channels"], "its channels", 1, MOST_CHANNELS)
        reach = whole_number(header["reach"], "its reach", 0, COARSEST)
        networks = []
        for k, layers in enumerate(header["layers"]):
            inputs = feature_count(channels, reach) + k * len(classes) * (1 + len(_context_levels(reach)))
            weights, biases = [], []
            for layer in range(layers):
                weights.append(
                    load(f"weights_{k}_{layer}", len(classes) if layer == layers - 1 else None, inputs)
                )
                biases.append(load(f"biases_{k}_{layer}", inputs := len(weights[-1]), 1))
            networks.append(Perceptron(weights, biases))
        edges = [load(f"edges_{k}", None) for k in range(channels if header["shares_ranks"] else 0)]
        tables = [
            ValueTable(some, load(f"ranks_{k}", len(some) + 1).astype(np.float32))
            for k, some in enumerate(edges)
        ]
        finder = None
        if header["finds_scale"]:
            finder = ScaleFinder(
                load("scale_references", None, 3), load("scale_levels", 5), load("scale_scales", None, 3)
            )
        count = feature_count(channels, guard_reach(reach))
        floors = load("guard_floors", count) if header["has_floors"] else np.zeros(count, np.float32)
        guard = PixelGuard(
            load("guard_scale", count), load("guard_references", None, count), float(header["usual"]), floors
        )
        if (
            len(networks) not in (1, 2)
            or min(header["layers"]) < 1
            or guard.scale.min() <= 0
            or len(classes) < 2
        ):
            raise ValueError("its networks or its guard are impossible")
        least = whole_number(header["least_pixels"], "its smallest image", 1, 1 << 62)
        return cls(classes, channels, networks, tables, guard, least, reach, finder, **shared)

    def tables_for(self, canvas: Canvas) -> Sequence[ValueTable]:
        """Return the table of each channel. Unless they are stored they are all one, which keeps the colours."""
        if self.tables:
            return self.tables
        if not self.finder:
            return [ValueTable.of_ranks(canvas.sample)] * self.channels
        # What relies on far features cannot label an image of one phase, so that is not made to look familiar.
        return [
            self.finder.table_for(contrast_of(canvas), needs_edges=self.reach == COARSEST)
        ] * self.channels

    def with_classes(self, names: list[str]) -> Self:
        return replace(self, classes=names)

    def check_can_segment(self, recipe: Recipe, guard: bool) -> None:
        if recipe.asks_for_tiles or recipe.spacing is not None or recipe.interpolation is not None:
            options = ", ".join(map(argument, ("features", "tile", "octaves", "spacing")))
            raise InputError(
                f"this model decides pixel by pixel, and brings its own settings; leave out {options}"
            )

    def labelling(self, page: OnePage, recipe: Recipe, workers: Workers) -> Labelling:
        channel = recipe.channel_for(self.channel, self.channels)
        return Labelling(
            View(
                channel,
                self.resampling,
                self.origin.for_channel(recipe.channel),
                recipe.omitting(self.omission).omission,
            ),
            workers.resources.backend,
            {"gputex": __version__, "tile": None, "channel": self.channel},
            lambda canvas, _: PixelLabeller(self, canvas.shape, self.tables_for(canvas)),
        )

    def is_too_small(self, shape: tuple[int, ...]) -> bool:
        """A scale needs a fair sample of the image, and the features need room."""
        if self.finder and self.reach == COARSEST:
            return math.prod(shape) < min(self.least_pixels // 2, 768 * 768)
        return not self.tables and math.prod(shape) < min(
            self.least_pixels // 4, (256 if self.reach else 48) ** 2
        )

    def furthest(self, shape: tuple[int, ...]) -> float:
        """Return the guard's distance beyond which a pixel is unfamiliar, in an image of this shape.

        Labels that brightness alone decides can bear the most. A single training image does not show how images
        differ, so it leaves more room.
        """
        has_several = len(self.learnt_from) > 1
        if self.guard.floors.any():
            return {0: 5, COARSEST: 3.75}.get(self.reach, 2.3 if has_several else 2.75) * self.guard.usual
        # Model format 3 ranks each image on its own, which goes wrong in a crop that lacks a class.
        is_crop = not self.tables and math.prod(shape) < min(self.least_pixels // 2, 768 * 768)
        return (1.3 if is_crop else 2.2 if has_several else 3.75) * self.guard.usual


@dataclass(frozen=True)
class PixelLabeller:
    """The `Labeller` of a `PixelModel`."""

    model: PixelModel
    shape: tuple[int, ...]
    tables: Sequence[ValueTable]
    side = BLOCK_SIDE

    def needed_by(self, block: Box) -> Box:
        return needed_by(block, self.shape, self.model.reach)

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
        model = self.model
        region = self.needed_by(block)
        valid = has_data(pixels)
        found = backend.xp.empty((2, *lengths_of(block)), np.float32)
        each_class = (len(model.classes), *lengths_of(block))
        if not valid[relative_to(block, region)].any():
            nothing = np.zeros(each_class, np.float32)
            return Labelled(
                np.full(lengths_of(block), -1, np.int16),
                Counter(),
                nothing[0],
                nothing if with_probabilities else None,
            )
        box = context_box(block, self.shape) if model.networks[1:] else block
        features = describe(
            backend, scaled(backend, pixels, region, self.tables, valid), box, max(model.reach, 1)
        )
        points = grid_in(block, max(math.isqrt(math.prod(self.shape) // 1000), 1))
        guarded = [planes for planes in features if planes.level <= guard_reach(model.reach)]
        distances = model.guard.distances(
            at_points(backend, guarded, points[values_at(valid, region, points)])
        )
        features = [planes for planes in features if planes.level <= model.reach]
        if model.networks[1:]:
            features += by_level(
                backend, context_of(backend, model.networks[0], features, box, model.reach), block
            )
        network = model.networks[-1]
        classes, confidence = to_host(
            _at_each_pixel(backend, features, block, lambda X: _likeliest(network.scores(X)), found)
        )
        probabilities = None
        if with_probabilities:
            out = backend.xp.empty(each_class, np.float32)
            probabilities = to_host(
                _at_each_pixel(backend, features, block, lambda X: softmax(network.scores(X)), out)
            )
        far = int((to_host(distances) > model.furthest(self.shape)).sum())
        causes = Counter({Cause.NONE: len(distances) - far, Cause.UNFAMILIAR: far})
        return Labelled(
            np.where(valid[relative_to(block, region)], classes.astype(np.int16), -1),
            causes,
            confidence,
            probabilities,
        )
