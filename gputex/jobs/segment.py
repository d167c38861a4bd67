"""Dividing an array, an image file, or each of a folder's, into its classes."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array, on_device_of, to_module
from gputex.core.channels import ALL
from gputex.core.checks import truth_value, whole_number
from gputex.core.errors import Failure, InputError, NothingDone
from gputex.core.messages import argument, counted, inform, marked, some, warn
from gputex.evaluation.segments import Scores, groups_of_copies, scores_of
from gputex.features.docstrings import documented
from gputex.features.foreign import aligned_with
from gputex.features.requests import as_feature_set, axes_for, image_for, ndim_of, placement_of
from gputex.io.files import replacing
from gputex.io.maps.layout import Layout
from gputex.models.canvas import FLAT_IMAGES_ONLY
from gputex.models.files import ModelOrPath, as_public, as_stored, check_order, file_of
from gputex.models.image_model import ImageModel
from gputex.models.painted import (
    IgnoreLabel,
    Marked,
    checked_paint,
    class_names_in,
    find_painted,
    ignored_value,
    marked_pages,
)
from gputex.models.segmenter import SegmenterTrainer, check_one_way, spread_of
from gputex.models.segmenting import ImageToLabel
from gputex.models.stored import StoredModel
from gputex.pipeline.inputs.arrays import source_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.images import Images, PathLike, Paths, as_images
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.view import View
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import ndim_asked
from gputex.pipeline.plan.recipe import Recipe, as_recipe
from gputex.pipeline.running.backend import effort_of_segmenting, stays_on_cpu
from gputex.pipeline.running.outputs import checked_by_product, checked_model_output, checked_output, claim
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.running.workers import Workers

from .map import MAP_SUFFIXES, confidence_file, picture_file
from .segment_files import (
    ImageLabelling,
    Outcome,
    Targets,
    is_table_of_areas,
    label_all,
    targets_in,
    write_areas,
)

_FOLDS = 5


class Segmented(NamedTuple):
    layout: Layout
    areas: list[int]
    """The pixels of each class."""

    pixel_area: tuple[float, str] | None
    """The area of a pixel and its unit of length, if the file says."""

    nodata: int
    model: ImageModel
    scores: Scores | None


class SegmentedFolder(NamedTuple):
    images: list[Outcome]
    model: ImageModel
    scores: Scores | None
    failures: list[Failure]

    def __repr__(self) -> str:
        score = f"mean IoU {self.scores.mean_iou:.3f}; " if self.scores else ""
        return f"<SegmentedFolder: {score}{len(self.images):,} images, {len(self.failures):,} failures>"


@dataclass(frozen=True)
class _Job:
    """What the jobs on one image and on a folder share."""

    inventory: Inventory
    painted: Mapping[str, Mapping[str, Case]]
    """For "scribbles", "labelled" and "truth", the images that have such a mask."""

    classes: int | None
    trained: StoredModel | None
    recipe: Recipe
    guard: bool
    page: int | None
    ignore_label: IgnoreLabel
    inputs: list[PathLike | None]

    @staticmethod
    def of(
        images: Images,
        is_one: bool,
        recipe: Recipe,
        guard: bool,
        page: int | None,
        truth: PathLike | None,
        ignore_label: IgnoreLabel,
        **ways: Any,
    ) -> "_Job":
        check_one_way(**ways)
        model = ways["model"]
        check_order(model, images)
        trained = as_stored(model) if model else None
        if trained:
            trained.check_can_segment(recipe, truth_value(guard, argument("guard")))
        if ndim_asked(recipe) == 3 or images.volume:
            raise InputError(FLAT_IMAGES_ONLY)
        page = None if page is None else whole_number(page, argument("page"), 0, 1 << 31)
        paints = {"labelled": ways["labelled"], "scribbles": ways["scribbles"], "truth": truth}
        given = {name: path for name, path in paints.items() if path}
        inventory, paired = find_painted(images, given, is_one, ignored_value(ignore_label))
        masks = [path for cases in paired.values() for case in cases.values() for path in case.files()]
        inputs = [*inventory.inputs(), *masks, file_of(model)]
        painted = {name: paired.get(name, {}) for name in paints}
        return _Job(inventory, painted, ways["classes"], trained, recipe, guard, page, ignore_label, inputs)

    @property
    def truths(self) -> Mapping[str, Case]:
        return self.painted["truth"]

    def settled(self, resources: Resources) -> Resources:
        """Return the resources with the CPU as their backend, if "auto" finds that a GPU would be no faster."""
        part = Part() if self.page is None else Part(self.page, 1)
        units = [Unit((case,), part) for case in self.inventory.cases.values()]
        effort = partial(effort_of_segmenting, FirstPass(units, Workers(Resources(n_jobs=1))))
        return replace(resources, backend="cpu") if stays_on_cpu(Workers(resources), effort) else resources

    def model_file(self, path: PathLike | None) -> Any:
        """Return a context that gives the open file for the model, or None."""
        if path and self.trained:
            raise InputError(f"{argument('model')} takes a model of classes, which is saved already")
        return replacing(checked_model_output(path, self.inputs)) if path else nullcontext()

    def labelling(self, workers: Workers, for_others: bool) -> ImageLabelling:
        """Learn the model unless one was given, and the stand-ins that the truth calls for."""
        if self.trained:
            return ImageLabelling(self.trained, self.recipe.spelt_out(), self.guard, self.page)
        cases = self.inventory.cases
        examples = [
            page
            for option in ("labelled", "scribbles")
            for name, painted in self.painted[option].items()
            if name in cases
            for page in marked_pages(OnePage.each_of(cases[name], self.page), painted, option == "labelled")
        ]
        unmarked = [] if examples else self._pages_to_cluster()
        trainer = SegmenterTrainer(
            self.recipe, workers, examples, unmarked, self.classes, self.ignore_label is None
        )
        model = trainer.model(for_others)
        recipe = Recipe(value_range=self.recipe.value_range)
        stand_ins = self._stand_ins(trainer, model) if examples and self.truths else {}
        return ImageLabelling(model, recipe, self.guard and len(cases) > 1, self.page, stand_ins)

    def _pages_to_cluster(self) -> list[OnePage]:
        cases = list(self.inventory.cases.values())
        if not cases[1:]:
            return spread_of(OnePage.each_of(cases[0], self.page))
        pages = []
        for case in cases[:: len(cases) // 256 + 1]:
            with suppress(ValueError, OSError):  # it fails later, with its cause
                pages += OnePage.each_of(case, self.page)
        pages = spread_of(pages or OnePage.each_of(cases[0], self.page))
        inform(
            f"The classes are found in {len({page.case.name for page in pages})} of the {len(cases)} images."
        )
        return pages

    def _stand_ins(self, trainer: SegmenterTrainer, model: StoredModel) -> dict[str, StoredModel | None]:
        """Learn up to five models, so that each image that was learnt from is unknown to one, with all its copies."""
        learnt = {page.case.name for page, _, _ in trainer.marked}
        scored = self.truths.keys() & self.inventory.cases.keys()
        pages = [page for page, _, _ in trainer.marked]
        for name in sorted(scored - learnt):
            with suppress(ValueError, OSError):  # it fails later, with its cause
                pages += OnePage.each_of(self.inventory.cases[name], self.page)
        groups = sorted(
            (
                group
                for group in groups_of_copies(pages, View(model.channel, omission=model.omission))
                if group & learnt
            ),
            key=min,
        )
        found: dict[str, StoredModel | None] = {}
        for fold in range(min(len(groups), _FOLDS)):
            names = set().union(*groups[fold::_FOLDS])
            if names & scored:
                found |= dict.fromkeys(sorted(names), trainer.model_without(names))
        return found

    def scores(self, outcomes: list[Outcome], model: StoredModel) -> Scores | None:
        """Say what was left out of the images, and score those that have a truth."""
        if with_bars := [outcome.file for outcome in outcomes if outcome.has_bars]:
            inform(
                f"A bar or margin along an edge is left out of {len(with_bars)} of the images: {some(with_bars)}."
            )
        held_out = [outcome for outcome in outcomes if outcome.is_held_out and not outcome.bad_truth]
        if names := [outcome.file for outcome in held_out if outcome.overlaps is not None]:
            inform(
                f"{len(names)} images took part in learning, and are scored by leaving them out: {some(names)}."
            )
        if names := [outcome.file for outcome in held_out if outcome.overlaps is None]:
            warn(
                f"{counted(len(names), 'image')} cannot be scored, as the others teach no model: {some(names)}."
            )
        overlaps = {}
        for outcome in outcomes:
            if outcome.bad_truth:
                warn(f"{outcome.file} is not scored: {marked(outcome.bad_truth)}.")
            if outcome.overlaps is not None:
                overlaps[outcome.file] = {
                    int(value): np.array(counts) for value, counts in outcome.overlaps.items()
                }
        labelled = {outcome.file: sum(outcome.areas) for outcome in outcomes}
        are_clusters = model.is_segmenter and not model.learnt_from and bool(model.tile)
        return (
            scores_of(overlaps, labelled, model.classes, are_clusters, class_names_in(self.truths.values()))
            if overlaps
            else None
        )


@documented()
def segment(
    image: Any,
    *,
    scribbles: Any = None,
    classes: int | None = None,
    model: ModelOrPath | None = None,
    features: Any = None,
    tile: int | None = None,
    mask: Any = None,
    channel_axis: int | None = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Give every pixel of an image the class of its texture, at one go. `ImageSegmenter` keeps what it learns.

    Parameters
    ----------
    image : (H, W) array
        Of any real or bool dtype.
    scribbles : (H, W) array of whole numbers, optional
        Each value but 0 is a class. A stroke on each is enough.
    classes : int, optional
        Instead of scribbles, find this many classes.
    model : path or model, optional
        Or apply a fitted `ImageSegmenter`, an `ImageClassifier`, or the file of either.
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
    check_one_way(scribbles=scribbles, classes=classes, **({} if model is None else {"model": model}))
    if ndim_of(features) == 3:
        raise InputError("segment takes flat images, and these features are for volumes")
    given = image_for(features, image, mask, channel_axis, 2)
    scribbles = aligned_with(scribbles, image, *axes_for(features, channel_axis, 2))
    page = OnePage(Case("the image", source=source_of(given, may_be_colour=model is not None)), 0)
    examples = [] if scribbles is None else [Marked(page, checked_paint(scribbles, "scribbles"))]
    recipe = Recipe(None if features is None else as_feature_set(features), tile)
    placement = placement_of(features, Placement(backend, n_jobs))
    with on_device_of(given.data), start_workers(Resources(placement.backend, placement.n_jobs)) as workers:
        if model is None:
            trainer = SegmenterTrainer(replace(recipe, channel=ALL), workers, examples, [page], classes)
            stored, recipe = trainer.model(for_others=False), Recipe()
        else:
            stored = as_stored(model)
            stored.check_can_segment(recipe, True)
        return to_module(given.xp, ImageToLabel(stored, [page], recipe, model is not None, workers).labels())


def segment_image(
    image: Images | PathLike,
    output: PathLike,
    recipe: Recipe | str | Sequence[str] = Recipe(),
    *,
    scribbles: PathLike | None = None,
    labelled: PathLike | None = None,
    classes: int | None = None,
    model: ModelOrPath | None = None,
    truth: PathLike | None = None,
    ignore_label: IgnoreLabel = None,
    save_model: PathLike | None = None,
    guard: bool = True,
    overlay: bool = False,
    page: int | None = None,
    resources: Resources = Resources(),
) -> Segmented:
    """Label every pixel of an image file, block by block, into a TIFF of the same size and placement.

    Parameters
    ----------
    image : path or Images
        One image file, and perhaps the mask of its part that counts.
    output : path
        The .tif file to write. It gets NAME.confidence.tif beside it.
    recipe : Recipe, or the names of families
        The channels to use. With features or a tile size, tiles are classified instead of pixels.
    scribbles : path, optional
        A mask with strokes to learn from, in which each value but 0 is a class; or outlines with their classes.
    labelled : path, optional
        A mask with a class for every pixel, of which 0 is one. Scribbles may add to it.
    classes : int, optional
        Or find this many classes, with no labels.
    model : path or model, optional
        Or apply a fitted `ImageSegmenter`, an `ImageClassifier`, or the file of either.
    truth : path, optional
        A mask to score the labels against. An image that the model learnt from is not scored.
    ignore_label : int or "none", optional
        The value of the masks that is no class, such as 255. "none" says that all values are classes.
    save_model : path, optional
        Where to write the model that was learnt.
    guard : bool
        Refuse an image that is unlike the model's training images.
    overlay : bool
        Also write the picture NAME.overlay.png.
    page : int, optional
        Label only this page of a stack, from 0.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Segmented
        With ``layout`` (the ``classes`` and their ``labels``), their ``areas`` in pixels, ``nodata``, the ``model``,
        and ``scores`` (``mean_iou``, and ``iou`` and ``area_error`` by class) or None.
    """
    ways = {"scribbles": scribbles, "labelled": labelled, "classes": classes, "model": model}
    job = _Job.of(as_images(image), True, as_recipe(recipe), guard, page, truth, ignore_label, **ways)
    (case,), target = job.inventory.cases.values(), checked_output(output, MAP_SUFFIXES, job.inputs)
    confidence = checked_by_product(confidence_file(target), job.inputs)
    picture = checked_by_product(picture_file(target), job.inputs) if overlay else None
    with (
        claim(target) as checkpoint,
        job.model_file(save_model) as model_file,
        start_workers(job.settled(resources)) as workers,
    ):
        labelling = job.labelling(workers, for_others=bool(save_model))
        targets = Targets(target, confidence, picture, checkpoint.folder)
        outcome, layout = labelling.write(case, job.truths.get(case.name), targets, workers)
        if model_file:
            labelling.model.write(model_file)
    scores = job.scores([outcome], labelling.model)
    return Segmented(
        layout, outcome.areas, outcome.pixel_area, outcome.nodata, as_public(labelling.model), scores
    )


def segment_folder(
    images: Images | Paths,
    output: PathLike,
    recipe: Recipe | str | Sequence[str] = Recipe(),
    *,
    scribbles: PathLike | None = None,
    labelled: PathLike | None = None,
    classes: int | None = None,
    model: ModelOrPath | None = None,
    truth: PathLike | None = None,
    ignore_label: IgnoreLabel = None,
    save_model: PathLike | None = None,
    guard: bool = True,
    page: int | None = None,
    resources: Resources = Resources(),
) -> SegmentedFolder:
    """Label every pixel of every image of a folder. Called again after a stop, it resumes.

    Parameters
    ----------
    images : path, list of paths, or Images
        A folder, and perhaps the masks of the parts that count.
    output : path
        The folder that gets NAME.tif, NAME.confidence.tif and NAME.overlay.png for each image, and areas.csv.
    recipe : Recipe, or the names of families
        The channels to use.
    scribbles : path, optional
        A folder of masks with strokes, named after their images. Images without one are just labelled.
    labelled : path, optional
        Such a folder of masks with a class for every pixel, of which 0 is one. Scribbles may add to them.
    classes : int, optional
        Or find this many classes in a spread of the images, and label all with those.
    model : path or model, optional
        Or apply a fitted `ImageSegmenter`, an `ImageClassifier`, or the file of either.
    truth : path, optional
        A folder of masks to score the labels against. An image that is learnt from is scored by leaving it out.
    ignore_label : int or "none", optional
        The value of the masks that is no class, such as 255. "none" says that all values are classes.
    save_model : path, optional
        Where to write the model that was learnt.
    guard : bool
        Withhold the images that are unlike the training images.
    page : int, optional
        Label only this page of each stack, from 0.
    resources : Resources
        Where the job runs.

    Returns
    -------
    SegmentedFolder
        With ``images`` (each one's ``file``, ``areas`` in pixels and ``note``), the ``model``, the ``failures``, and
        the ``scores`` or None. Their ``by_image`` has each image's own.
    """
    folder = Path(output).absolute()
    if (
        str(output) == "-"
        or folder.is_file()
        or (folder.suffix.lower() in MAP_SUFFIXES and not folder.is_dir())
    ):
        raise InputError(f"the labels of a folder of images go into a folder, and {output} names a file")
    ways = {"scribbles": scribbles, "labelled": labelled, "classes": classes, "model": model}
    job = _Job.of(
        replace(as_images(images), label=None, targets=(), group=None),
        False,
        as_recipe(recipe),
        guard,
        page,
        truth,
        ignore_label,
        **ways,
    )
    cases, targets = job.inventory.cases, targets_in(folder, list(job.inventory.cases), job.inputs)
    with (
        claim(checked_by_product(folder / "areas.csv", job.inputs, is_table_of_areas)) as checkpoint,
        job.model_file(save_model) as model_file,
        start_workers(job.settled(resources)) as workers,
    ):
        labelling = job.labelling(workers, for_others=True)
        outcomes = list(label_all(labelling, cases, job.truths, targets, checkpoint, workers))
        failed = [Failure(outcome.file, outcome.failure) for outcome in outcomes if outcome.failure]
        failures = sorted([*job.inventory.failures, *failed])
        if not (outcomes := [outcome for outcome in outcomes if not outcome.failure]):
            raise NothingDone(failures)
        with checkpoint.writing() as file:
            write_areas(file, outcomes, labelling.model.classes)
        if model_file:
            labelling.model.write(model_file)
    if withheld := [outcome.file for outcome in outcomes if outcome.note]:
        warn(
            f"Withheld {len(withheld)} of {len(outcomes)} images: {some(withheld)}. areas.csv says why, and "
            f"{argument('guard', False)} answers all the same."
        )
    labelled_now = {outcome.file for outcome in outcomes if outcome.areas}
    if stale := [name for name in cases if name not in labelled_now and targets[name].labels.exists()]:
        warn(f"{len(stale)} images got no labels now, and keep those of an earlier run: {some(stale)}.")
    scores = job.scores(outcomes, labelling.model)
    return SegmentedFolder(outcomes, as_public(labelling.model), scores, failures)
