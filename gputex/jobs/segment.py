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
from gputex.core.messages import argument, inform, some, warn
from gputex.evaluation.segments import Outcome, Scores, classes_to_match, scores_of
from gputex.features.docstrings import documented
from gputex.features.foreign import aligned_with
from gputex.features.requests import as_feature_set, axes_for, image_for, ndim_of, placement_of
from gputex.io.files import replacing, replacing_path
from gputex.io.maps.layout import Layout
from gputex.models.canvas import FLAT_IMAGES_ONLY
from gputex.models.files import ModelOrPath, as_public, as_stored, file_of
from gputex.models.image_model import ImageModel
from gputex.models.painted import checked_paint, find_painted
from gputex.models.segmenter import SegmenterTrainer, check_one_way
from gputex.models.segmenting import open_to_label
from gputex.models.stored import StoredModel
from gputex.pipeline.inputs.arrays import source_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.images import Images, PathLike, Paths, as_images
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.scene import open_pages
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import ndim_asked
from gputex.pipeline.plan.recipe import Recipe, as_recipe
from gputex.pipeline.running.backend import effort_of_segmenting, stays_on_cpu
from gputex.pipeline.running.outputs import checked_model_output, checked_output, claim
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.running.workers import Workers

from .map import MAP_SUFFIXES, picture_file, remove_old_confidence
from .segment_files import ImageLabelling, Targets, label_all, targets_in, write_areas


class Segmented(NamedTuple):
    layout: Layout
    areas: list[int]
    """The pixels of each class."""

    pixel_area: tuple[float, str] | None
    """With its unit of length, if the file says."""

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
    painted: Mapping[str, Case]
    truths: Mapping[str, Case]
    is_dense: bool
    classes: int | None
    trained: StoredModel | None
    recipe: Recipe
    guard: bool
    inputs: list[PathLike | None]

    @staticmethod
    def of(
        images: Images, is_one: bool, recipe: Recipe, guard: bool, truth: PathLike | None, **ways: Any
    ) -> "_Job":
        check_one_way(**ways)
        model = ways["model"]
        trained = as_stored(model) if model else None
        if trained:
            trained.check_can_segment(recipe, truth_value(guard, argument("guard")))
        if ndim_asked(recipe) == 3 or images.volume:
            raise InputError(FLAT_IMAGES_ONLY)
        paints = {"scribbles": ways["scribbles"], "labelled": ways["labelled"], "truth": truth}
        inventory, paired = find_painted(
            images, {name: path for name, path in paints.items() if path}, is_one
        )
        masks = [
            path for cases in paired.values() for case in cases.values() for path in case.masks[0].candidates
        ]
        return _Job(
            inventory,
            paired.get("scribbles") or paired.get("labelled") or {},
            paired.get("truth", {}),
            "labelled" in paired,
            ways["classes"],
            trained,
            recipe,
            guard,
            [*inventory.inputs(), *masks, file_of(model)],
        )

    def settled(self, resources: Resources, page: int | None) -> Resources:
        """Return the resources with the CPU as their backend, if "auto" finds that a GPU would be no faster."""
        number = 0 if page is None else whole_number(page, argument("page"), 0, 1 << 31)
        units = [Unit((case,), Part(number, 1)) for case in self.inventory.cases.values()]
        effort = partial(effort_of_segmenting, FirstPass(units, Workers(Resources(n_jobs=1))))
        return replace(resources, backend="cpu") if stays_on_cpu(Workers(resources), effort) else resources

    def model_file(self, path: PathLike | None) -> Any:
        """A context that gives the open file, or None."""
        if path and self.trained:
            raise InputError(f"{argument('model')} takes a model of classes, which is saved already")
        return replacing(checked_model_output(path, self.inputs)) if path else nullcontext()

    def labelling(self, page: int | None, workers: Workers, for_others: bool) -> ImageLabelling:
        if self.trained:
            labelling = ImageLabelling(self.trained, self.recipe.spelt_out(), self.guard)
        else:
            labelling = self._learnt(page, workers, for_others)
        names = classes_to_match(self.truths.values(), page, labelling.model.classes, bool(self.classes))
        return replace(labelling, true_names=names)

    def _learnt(self, page: int | None, workers: Workers, for_others: bool) -> ImageLabelling:
        cases = self.inventory.cases
        names = [name for name in cases if name in self.painted] or [_first_readable(cases, page)]
        if not self.painted and len(cases) > 1:
            inform(f"The classes are those found in {names[0]}.")
        pages = [OnePage.chosen(cases[name], page) for name in names]
        trainer = SegmenterTrainer(pages, self.painted, self.is_dense, self.classes, self.recipe, workers)
        model = trainer.model(for_others)
        stand_ins = trainer.stand_ins(model) if self.truths else []
        recipe = Recipe(value_range=self.recipe.value_range)
        return ImageLabelling(model, recipe, self.guard and len(cases) > 1, stand_ins)

    def scores(self, outcomes: list[Outcome], labelling: ImageLabelling) -> Scores | None:
        return scores_of(outcomes, labelling.model.classes, labelling.true_names) if self.truths else None


def _first_readable(cases: Mapping[str, Case], page: int | None) -> str:
    """Or the very first, whose fault then ends the job."""
    for name, case in cases.items() if len(cases) > 1 else ():
        with suppress(ValueError, OSError), open_pages(case, Part(page or 0, 1)) as pages:
            next(pages).read(np.s_[:1, :1])
            return name
    return next(iter(cases))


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
    painted = {} if scribbles is None else {"the image": checked_paint(scribbles, "scribbles")}
    page = OnePage(Case("the image", source=source_of(given, may_be_colour=model is not None)), 0)
    recipe = Recipe(None if features is None else as_feature_set(features), tile)
    placement = placement_of(features, Placement(backend, n_jobs))
    with on_device_of(given.data), start_workers(Resources(placement.backend, placement.n_jobs)) as workers:
        if model is None:
            trainer = SegmenterTrainer([page], painted, False, classes, replace(recipe, channel=ALL), workers)
            stored, recipe = trainer.model(for_others=False), Recipe()
        else:
            stored = as_stored(model)
            stored.check_can_segment(recipe, True)
        with open_to_label(stored, page, recipe, model is not None, workers) as opened:
            return to_module(given.xp, opened.labels())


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
        The .tif file to write.
    recipe : Recipe, or the names of families
        The channels to use. With features or a tile size, tiles are classified instead of pixels.
    scribbles : path, optional
        A mask with strokes to learn from, in which each value but 0 is a class.
    labelled : path, optional
        Or a mask with a class for every pixel, of which 0 is one.
    classes : int, optional
        Or find this many classes, with no labels.
    model : path or model, optional
        Or apply a fitted `ImageSegmenter`, an `ImageClassifier`, or the file of either.
    truth : path, optional
        A mask to score the labels against. An image that the model learnt from is not scored.
    save_model : path, optional
        Where to write the model that was learnt.
    guard : bool
        Refuse an image that is unlike the model's training images.
    overlay : bool
        Also write the picture NAME.overlay.png.
    page : int, optional
        The page of a stack, from 0.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Segmented
        With ``layout`` (the ``classes`` and their ``labels``), their ``areas`` in pixels, ``nodata``, the ``model``,
        and ``scores`` (``mean_iou``, and ``iou`` and ``area_error`` by class) or None.
    """
    ways = {"scribbles": scribbles, "labelled": labelled, "classes": classes, "model": model}
    job = _Job.of(as_images(image), True, as_recipe(recipe), guard, truth, **ways)
    (case,), target = job.inventory.cases.values(), checked_output(output, MAP_SUFFIXES, job.inputs)
    picture = checked_output(picture_file(target), inputs=job.inputs) if overlay else None
    with (
        claim(target) as checkpoint,
        job.model_file(save_model) as model_file,
        start_workers(job.settled(resources, page)) as workers,
    ):
        labelling = job.labelling(page, workers, for_others=bool(save_model))
        targets = Targets(target, picture, checkpoint.folder)
        with replacing_path(target, checkpoint.folder) as path:
            outcome, layout = labelling.write(
                OnePage.chosen(case, page), job.truths.get(case.name), path, targets, workers
            )
        if model_file:
            labelling.model.write(model_file)
    remove_old_confidence(target, case.path)
    scores = job.scores([outcome], labelling)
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
        The folder that gets NAME.tif and NAME.overlay.png for each image, and areas.csv.
    recipe : Recipe, or the names of families
        The channels to use.
    scribbles : path, optional
        A folder of masks with strokes, named after their images. Images without one are just labelled.
    labelled : path, optional
        Or such a folder of masks with a class for every pixel, of which 0 is one.
    classes : int, optional
        Or find this many classes in the first image, and label all with those.
    model : path or model, optional
        Or apply a fitted `ImageSegmenter`, an `ImageClassifier`, or the file of either.
    truth : path, optional
        A folder of masks to score the labels against. An image that is learnt from is scored by leaving it out.
    save_model : path, optional
        Where to write the model that was learnt.
    guard : bool
        Withhold the images that are unlike the training images.
    page : int, optional
        The page of each stack, from 0.
    resources : Resources
        Where the job runs.

    Returns
    -------
    SegmentedFolder
        With ``images`` (each one's ``file``, ``areas`` in pixels and ``note``), the ``model``, the ``scores`` or None,
        and the ``failures``.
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
        truth,
        **ways,
    )
    cases, targets = job.inventory.cases, targets_in(folder, list(job.inventory.cases), job.inputs)
    with (
        claim(checked_output(folder / "areas.csv", inputs=job.inputs)) as checkpoint,
        job.model_file(save_model) as model_file,
        start_workers(job.settled(resources, page)) as workers,
    ):
        labelling = job.labelling(page, workers, for_others=True)
        outcomes = list(label_all(labelling, cases, job.truths, targets, page, checkpoint, workers))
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
    return SegmentedFolder(outcomes, as_public(labelling.model), job.scores(outcomes, labelling), failures)
