"""`ImageSegmenter`, and how it learns: pixel by pixel, or with tiles where the strokes or the recipe call for those."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import Result
from gputex.core.channels import RGB
from gputex.core.checks import truth_value, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.origin import Origin, Traits
from gputex.estimators.steps import steps, watched
from gputex.features.foreign import aligned_with
from gputex.features.inputs import is_list
from gputex.io.masks.choice import MaskChoice
from gputex.pipeline.inputs.arrays import image_of, source_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import discover_one
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.scene import open_pages
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import Outline, ndim_asked, outline, settle
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.running.workers import Workers

from .canvas import FLAT_IMAGES_ONLY, MOST_CLASSES, Canvas
from .image_model import ImageModel, is_path, with_shared_parameters
from .painted import (
    IgnoreLabel,
    Marked,
    Painted,
    as_paint,
    checked_paint,
    class_names_in,
    ignored_value,
    marked_pages,
    with_class_values,
)
from .pixels.model import MOST_CHANNELS
from .pixels.survey import Survey, check_paint
from .pixels.training import PixelTrainer
from .segmenting import ImageToLabel
from .stored import StoredModel
from .tiles.survey import find_scribbles

_MOST_TEXTURED_CHANNELS = 8
"""With more bands than this, their spectrum says enough."""

_CALIBRATED = ("CT", "PT")
_MOST_CLUSTERED = 32
_MOST_CLUSTERED_PIXELS = 1 << 27


def check_one_way(**ways: object) -> None:
    """Check that one of the arguments that say what the classes are is given. Strokes may add to labelled images."""
    given = {name for name, way in ways.items() if way is not None}
    if len(given) != 1 and given != {"scribbles", "labelled"}:
        raise InputError(f"give one of {', '.join(map(argument, ways))}")
    if ways["classes"] is not None:
        whole_number(ways["classes"], argument("classes"), 2, MOST_CLASSES)


@dataclass(frozen=True)
class SegmenterTrainer:
    """It learns from marked pages; or if there are none, it finds a number of classes in the unmarked ones."""

    recipe: Recipe
    workers: Workers
    marked: Sequence[Marked] = ()
    unmarked: Sequence[OnePage] = ()
    classes: int | None = None
    doubts_labels: bool = True
    """Whether labels are refused whose values look like something other than classes."""

    def model(self, for_others: bool) -> StoredModel:
        """Learn from all the pages. ``for_others`` says that it will meet other images, and so needs a guard."""
        for marked in self.marked:
            marked.warn_if_turned(self._outline.view)
        if self.marked and not self._needs_tiles:
            check_paint(self._surveys, self.doubts_labels)
        return self._learnt(range(len(self.marked)), for_others)

    def model_without(self, names: Collection[str]) -> StoredModel | None:
        """Learn from the other images than these, if they hold two classes or more."""
        others = [k for k, marked in enumerate(self.marked) if marked.page.case.name not in names]
        try:
            return self._learnt(others, for_others=False) if others else None
        except InputError:
            return None

    @cached_property
    def _pages(self) -> list[OnePage]:
        return [marked.page for marked in self.marked] or list(self.unmarked)

    @cached_property
    def _outline(self) -> Outline:
        """The default features depend on the number of channels, which the headers settle."""
        units = [Unit((page.case,), Part(page.number, 1)) for page in self._pages]
        first_pass = FirstPass(units, Workers(self.workers.resources), not units[1:])
        recipe = self.recipe.spelt_out()
        usual = outline(recipe.with_default(["ordinal", "intensity"]), first_pass)
        has_many_bands = len(usual.features.by_channel) > _MOST_TEXTURED_CHANNELS
        return outline(recipe.with_default("intensity"), first_pass) if has_many_bands else usual

    @cached_property
    def _needs_tiles(self) -> bool:
        has_many_channels = len(self._outline.features.by_channel) > MOST_CHANNELS
        return not self.marked or self.recipe.asks_for_tiles or has_many_channels

    @cached_property
    def _headers(self) -> tuple[list[Traits], bool]:
        """Each page's traits; and whether a value means the same in all, as it does not in photographs."""
        view = self._outline.view
        has_bands = isinstance(view.channel, tuple) and set(view.channel) - set(RGB)
        traits = []
        are_measured = []
        for page in self._pages:
            with page.opened(view) as scene:
                traits.append(scene.traits)
                is_on_map = scene.source.georeference() is not None
                are_measured.append(has_bands or is_on_map or scene.source.quantity.startswith(_CALIBRATED))
        return traits, all(are_measured)

    def _surveyed(self, leaves_bars_out: bool) -> list[Survey]:
        def survey(marked: Marked) -> Survey:
            example = partial(marked.opened, self._outline.view, leaves_bars_out)
            return Survey(example, marked.is_dense, shares_ranks=self._headers[1])

        return self._watched(lambda: list(steps(survey, self.marked)))

    @cached_property
    def _bars_and_surveys(self) -> tuple[bool, list[Survey]]:
        """Whether bars are left out, and the surveys. A bar that holds most of a class's paint is kept."""
        surveys = self._surveyed(leaves_bars_out=True)
        if not any(survey.has_bars for survey in surveys):
            return True, surveys
        with_bars = self._surveyed(leaves_bars_out=False)
        inside, everywhere = (
            sum((survey.painted for survey in some), Counter[int]()) for some in (surveys, with_bars)
        )
        is_left_out = all(2 * inside[value] > count for value, count in everywhere.items())
        return is_left_out, surveys if is_left_out else with_bars

    @property
    def _surveys(self) -> list[Survey]:
        return self._bars_and_surveys[1]

    def _placement(self, backend: str) -> Placement:
        return self.workers.own_placement(backend, self.workers.threads)

    def _watched(self, work: Callable[[], Result]) -> Result:
        return watched(work, self.workers.threads, self.workers.resources.progress)

    def _learnt(self, chosen: Sequence[int], for_others: bool) -> StoredModel:
        if self._needs_tiles and (self.marked[1:] or any(marked.is_dense for marked in self.marked)):
            raise InputError(
                f"several images, or labelled ones, are learnt pixel by pixel, from up to {MOST_CHANNELS} channels "
                f"and without {argument('features')}, {argument('tile')} or {argument('octaves')}"
            )
        leaves_bars_out = not self.marked or self._bars_and_surveys[0]

        def learn() -> StoredModel:
            of_pixels = None if self._needs_tiles else self._of_pixels(chosen)
            return of_pixels or self._of_tiles(chosen, leaves_bars_out, for_others)

        model = self._watched(learn)
        if names := class_names_in(marked.painted for marked in self.marked):
            model = model.with_classes([names[int(value)] for value in model.classes])
        return replace(
            model, is_segmenter=True, leaves_bars_out=leaves_bars_out, omission=self.recipe.omission
        )

    def _of_pixels(self, chosen: Sequence[int]) -> StoredModel | None:
        """Return a model that decides pixel by pixel, or None if the strokes call for one of tiles."""
        view = self._outline.view
        trainer = PixelTrainer(
            [self._surveys[k] for k in chosen], self._placement(self.workers.resources.backend)
        )
        if trainer.suits_tiles():
            return None
        origin = Origin.of((), [self._headers[0][k] for k in chosen])
        return replace(trainer.model(), channel=view.channel, origin=origin, resampling=view.resampling)

    def _of_tiles(self, chosen: Sequence[int], leaves_bars_out: bool, for_others: bool) -> StoredModel:
        from .tiles.training import TileTrainer

        plan = settle(self._outline, self.workers.backend_for)
        with ExitStack() as opened:
            if chosen:
                canvas, paint = opened.enter_context(
                    self.marked[chosen[0]].opened(plan.view, leaves_bars_out)
                )
                canvases = [canvas]
                scribbles = find_scribbles(canvas, paint)
            else:
                scenes = [opened.enter_context(page.opened(plan.view)) for page in self.unmarked]
                for scene in scenes:
                    scene.leave_bars_out()
                canvases = list(map(Canvas.of, scenes))
                scribbles = None
            trainer = TileTrainer(
                canvases, plan.features, plan.tile, scribbles, self.classes, self._placement(plan.backend)
            )
            model = trainer.model(for_others)
        return replace(
            model,
            channel=plan.channel,
            resampling=plan.resampling,
            origin=Origin.of(plan.depths, [self._headers[0][k] for k in chosen or range(len(canvases))]),
            learnt_from=[self._surveys[k].digest for k in chosen],
        )


def spread_of(pages: Sequence[OnePage]) -> list[OnePage]:
    """Return evenly spread pages to find classes in, as many as can be held open, of those that can be read."""
    found = []
    pixels = 0
    # The order is 0, 1/2, 1/4, 3/4 and so on of the list, so that any start of it is spread.
    for k in sorted(range(len(pages)), key=lambda k: f"{k:032b}"[::-1]):
        with suppress(ValueError, OSError), open_pages(pages[k].case, Part(pages[k].number, 1)) as sources:
            source = next(sources)
            if pages[1:]:
                source.read(np.s_[:1, :1])
            found.append(k)
            pixels += math.prod(source.shape) * source.samples
        if len(found) == _MOST_CLUSTERED or (pixels > _MOST_CLUSTERED_PIXELS and len(found) >= 4):
            break
    return [pages[k] for k in sorted(found)] or [pages[0]]  # its fault then ends the job


@with_shared_parameters
@dataclass(eq=False, repr=False, kw_only=True)
class ImageSegmenter(ImageModel):
    """Gives every pixel of an image the class of its texture. It is the model that ``gputex segment`` learns.

    Parameters
    ----------
    features : transformer, str, or a list of them, optional
        Classify squares by these. By default pixels are classified, unless the strokes call for squares.
    tile : int, optional
        Classify squares of this side.
    $shared
    classes : int, optional
        Find this many classes in the images, with no masks. A loaded model has the names of its classes here.
    labelled : bool
        The masks give every pixel a class, of which 0 is one. Otherwise they hold strokes, and 0 is unpainted.
    ignore_label : int or "none", optional
        The value of the masks that is no class, such as 255. "none" says that all values are classes.

    Attributes
    ----------
    classes_ : array
        The label of each class, in the order of `predict_proba`.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((64, 128))
    >>> image[:, 64:] = np.sin(np.arange(64))
    >>> strokes = np.zeros(image.shape, int)
    >>> strokes[20:40, 10], strokes[20:40, 110] = 1, 2
    >>> ImageSegmenter().fit([image], [strokes]).predict(image)[50, [20, 100]].tolist()
    [1, 2]
    """

    classes: Any = None
    labelled: bool = False
    ignore_label: IgnoreLabel = None

    @classmethod
    def holding(cls, stored: StoredModel) -> Self:
        return super().holding(stored).set_params(classes=stored.classes)

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.stored().labels)

    def _pages(self, image: Any, name: str) -> list[OnePage]:
        if is_path(image):
            (case,) = discover_one(image).cases.values()
            return OnePage.each_of(case._replace(name=str(case.path)), None)
        return [OnePage(Case(name, source=source_of(image_of(image, self.channel_axis, 2))), 0)]

    def fit(
        self,
        images: Sequence[Any],
        masks: Sequence[Any] | None = None,
        *,
        labelled: bool | Sequence[bool] | None = None,
    ) -> Self:
        """Learn from strokes, from labelled images or from both; or find ``classes`` classes.

        Parameters
        ----------
        images : list of arrays or paths
            An array with three channels is a colour photograph. A file may be a stack.
        masks : list of (H, W) arrays of whole numbers, or paths, optional
            One for each image. A stroke on each class is enough. A file may hold outlines.
        labelled : bool, or one for each mask, optional
            Replaces the model's own ``labelled``. Strokes beside labelled images correct what those teach.
        """
        count = None if isinstance(self.classes, list) else self.classes
        check_one_way(masks=masks, classes=count)
        if not is_list(images) and np.ndim(images) < 3:
            raise InputError("fit takes a list of images, and a list of their masks; pass one as [image]")
        images = list(images)
        if not images or (masks is not None and (is_path(masks) or len(masks) != len(images))):
            raise InputError("give a list of images, with one mask for each unless classes are to be found")
        kinds = self.labelled if labelled is None else labelled
        are_dense = [
            truth_value(kind, "labelled")
            for kind in (kinds if isinstance(kinds, list | tuple | np.ndarray) else [kinds] * len(images))
        ]
        if len(are_dense) != len(images):
            raise InputError("labelled takes True or False, or one of them for each mask")
        recipe = self._recipe()
        if ndim_asked(recipe) == 3:
            raise InputError(FLAT_IMAGES_ONLY)
        pages = [self._pages(image, f"image {k}") for k, image in enumerate(images)]
        marked = [] if masks is None else self._marked(pages, images, list(masks), are_dense)
        unmarked = [] if marked else spread_of([page for of_image in pages for page in of_image])
        with start_workers(self._resources()) as workers:
            trainer = SegmenterTrainer(recipe, workers, marked, unmarked, count, self.ignore_label is None)
            return self._keep(trainer.model(for_others=True))

    def _marked(
        self, pages: list[list[OnePage]], images: list[Any], masks: list[Any], are_dense: list[bool]
    ) -> list[Marked]:
        ignored = ignored_value(self.ignore_label)
        painted: dict[str, Painted] = {}
        by_option = {}
        for option, kind in [("labelled", True), ("scribbles", False)]:
            files = {}
            for k in np.flatnonzero(np.equal(are_dense, kind)):
                if is_path(masks[k]):
                    files[str(k)] = pages[k][0].case._replace(masks=(MaskChoice((Path(masks[k]),)),))
                else:
                    axis = self.channel_axis if np.ndim(images[k]) == 3 else None
                    painted[str(k)] = checked_paint(
                        aligned_with(masks[k], images[k], axis, 2), option, ignored
                    )
            by_option[option] = as_paint(files, option, ignored)
        for files in with_class_values(by_option).values():
            painted |= files
        return [
            marked
            for k, kind in enumerate(are_dense)
            for marked in marked_pages(pages[k], painted[str(k)], kind)
        ]

    def _labelled(
        self, image: Any, guard: bool | None, label: Callable[[ImageToLabel], np.ndarray]
    ) -> np.ndarray:
        if is_list(image) and len(image) and (is_path(image[0]) or np.ndim(image[0]) > 1):
            raise InputError(
                "a segmenter takes one image at a time; gputex.predict gives a row for each tile"
            )
        guard = truth_value(self.guard if guard is None else guard, "guard")
        with start_workers(self._resources()) as workers:
            return label(
                ImageToLabel(self.stored(), self._pages(image, "the image"), Recipe(), guard, workers)
            )

    def predict(self, image: Any, *, guard: bool | None = None) -> np.ndarray:
        """Return the (H, W) labels of one image, as the command's file holds them; of a stack's file, (pages, H, W).

        The classes keep the values that they were painted with, if those are below 65536. A pixel without data gets 0,
        or if that is a class, the largest number of the dtype that is none.

        Parameters
        ----------
        image : array or path
            If it is unlike the training images, an `InputError` says so.
        guard : bool, optional
            Replaces the model's own ``guard``.
        """
        return self._labelled(image, guard, ImageToLabel.labels)

    def predict_proba(self, image: Any, *, guard: bool | None = None) -> np.ndarray:
        """Return (H, W, classes) probabilities for one image, which are NaN where it has no data.

        For a model of tiles they are each class's share of the nearby votes.

        Parameters
        ----------
        image, guard
            As for `predict`.
        """
        return self._labelled(image, guard, ImageToLabel.probabilities)
