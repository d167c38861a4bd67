"""Learning a model that segments, from image files and what is painted on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

from gputex.backends.registry import Placement
from gputex.backends.threads import Result
from gputex.core.channels import RGB
from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, warn
from gputex.core.origin import Origin, Traits
from gputex.estimators.steps import steps, watched
from gputex.models.pixels.model import MOST_CHANNELS, PixelLabeller, PixelModel
from gputex.models.pixels.ranking import digest_of_sample, sample_of
from gputex.models.pixels.training import PixelTrainer, survey
from gputex.models.tiles.survey import find_scribbles
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import Outline, outline, settle
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .canvas import MOST_CLASSES, Example, too_little_data
from .model import Model
from .painted import canvas_of, open_example, warn_of_turned_paint
from .votes import TileLabeller

_MOST_TEXTURED_CHANNELS = 8

Segmenter: TypeAlias = Model | PixelModel
Labeller: TypeAlias = TileLabeller | PixelLabeller


def default_features(channels: int) -> list[str]:
    """With many bands, their spectrum says enough."""
    return ["ordinal", "intensity"] if channels <= _MOST_TEXTURED_CHANNELS else ["intensity"]


def check_one_way(**ways: object) -> None:
    """Of saying what the classes are."""
    if sum(way is not None for way in ways.values()) != 1:
        raise InputError(f"give one of {', '.join(map(argument, ways))}")
    if ways["classes"] is not None:
        whole_number(ways["classes"], argument("classes"), 2, MOST_CLASSES)


def label_values(model: Segmenter) -> tuple[int, ...]:
    """A class that is a number up to 65535 is its own label, if all are. Otherwise they are counted from 1.

    Only a class that was labelled as 0 keeps that label.
    """
    least = 0 if isinstance(model, PixelModel) else 1
    numbers = [int(name) for name in model.classes if name.isdecimal() and least <= int(name) < 1 << 16]
    return tuple(numbers if len(set(numbers)) == len(model.classes) else range(1, len(model.classes) + 1))


def learn(
    examples: Sequence[Example],
    is_dense: bool,
    shares_ranks: bool,
    placement: Placement,
    with_tiles: Callable[[], Model],
) -> Segmenter:
    """A model that decides pixel by pixel, unless the strokes call for one of tiles."""
    surveys = list(steps(partial(survey, is_dense=is_dense), examples))
    trainer = PixelTrainer(surveys, is_dense, shares_ranks, placement)
    return with_tiles() if trainer.suits_tiles() else trainer.model()


def check_labelled(model: Segmenter, labelled: int, without_vote: int) -> None:
    """From the numbers of pixels with a label, and of those with data but with no label."""
    if not labelled:
        raise too_little_data(model.features) if isinstance(model, Model) else InputError("no pixel has data")
    if without_vote:
        warn(f"{without_vote} pixels got no label: the data round them are too narrow for the features.")


_CALIBRATED = ("CT", "PT")
_FOLDS = 5


def asks_for_tiles(recipe: Recipe) -> bool:
    return not (recipe.features is None and recipe.tile is None and recipe.octaves is None)


@dataclass(frozen=True)
class SegmenterTrainer:
    images: Sequence[OnePage]
    """Those to learn from."""

    painted: Mapping[str, Case]
    """By their names, with the paint as their mask. Empty if classes are to be found."""

    is_dense: bool
    classes: int | None
    recipe: Recipe
    workers: Workers

    def model(self, for_others: bool) -> Segmenter:
        """``for_others`` says that it will meet other images than these, and so needs a guard."""
        for image in self.images if self.painted else ():
            warn_of_turned_paint(image, self.painted[image.case.name], self._outline.view)
        return self._learnt(self.images, for_others)

    def stand_ins(self, model: Segmenter) -> list[Segmenter]:
        """Models that each lack some of the images, and every copy of those. Up to five do, between them all."""
        distinct, found = list(dict.fromkeys(model.learnt_from)), []
        for fold in range(min(len(distinct), _FOLDS) if distinct[1:] else 0):
            pairs = zip(self.images, model.learnt_from, strict=True)
            others = [image for image, digest in pairs if digest not in distinct[fold::_FOLDS]]
            try:
                found.append(self._learnt(others, for_others=False))
            except InputError:  # the others lack all classes but one, so this fold gets no score
                continue
        return found

    @cached_property
    def _outline(self) -> Outline:
        """The default features depend on the number of channels, which the headers settle."""
        units = [Unit((image.case,), Part(image.number, 1)) for image in self.images]
        first_pass = FirstPass(units, Workers(self.workers.resources), not units[1:])
        recipe = self.recipe.spelt_out()
        channels = len(outline(recipe.with_default(default_features(1)), first_pass).features.by_channel)
        return outline(recipe.with_default(default_features(channels)), first_pass)

    def _placement(self, backend: str) -> Placement:
        return self.workers.own_placement(backend, self.workers.threads)

    def _watched(self, work: Callable[[], Result]) -> Result:
        return watched(work, self.workers.threads, self.workers.resources.progress)

    def _learnt(self, images: Sequence[OnePage], for_others: bool) -> Segmenter:
        view, has_many_channels = self._outline.view, len(self._outline.features.by_channel) > MOST_CHANNELS
        if not self.painted or asks_for_tiles(self.recipe) or has_many_channels:
            if self.is_dense or images[1:]:
                raise InputError(
                    f"several images, or labelled ones, are learnt pixel by pixel, from up to {MOST_CHANNELS} channels "
                    f"and without {argument('features')}, {argument('tile')} or {argument('octaves')}"
                )
            return self._watched(partial(self._of_tiles, images[0], for_others))
        traits, shares_ranks = self._headers(images)
        examples = [partial(open_example, image, self.painted[image.case.name], view) for image in images]
        placement = self._placement(self.workers.resources.backend)
        with_tiles = partial(self._of_tiles, images[0], for_others)
        model = self._watched(partial(learn, examples, self.is_dense, shares_ranks, placement, with_tiles))
        if isinstance(model, PixelModel):
            return replace(
                model, channel=view.channel, origin=Origin.of((), traits), resampling=view.resampling
            )
        return model

    def _headers(self, images: Sequence[OnePage]) -> tuple[list[Traits], bool]:
        """What they say of each image; and whether a value means the same in all, as it does not in a photograph."""
        view, traits, are_measured = self._outline.view, [], []
        has_bands = isinstance(view.channel, tuple) and set(view.channel) - set(RGB)
        for image in images:
            with image.opened(view) as scene:
                traits.append(scene.traits)
                is_on_map = scene.source.georeference() is not None
                are_measured.append(has_bands or is_on_map or scene.source.quantity.startswith(_CALIBRATED))
        return traits, all(are_measured)

    def _of_tiles(self, image: OnePage, for_others: bool) -> Model:
        from gputex.models.tiles.training import TileTrainer

        plan, scribbles = settle(self._outline, self.workers.backend_for), None
        if self.painted:
            with open_example(image, self.painted[image.case.name], plan.view) as example:
                scribbles = find_scribbles(*example)
        with image.opened(plan.view) as scene:
            canvas, placement = canvas_of(scene), self._placement(plan.backend)
            return replace(
                TileTrainer(canvas, plan.features, plan.tile, scribbles, self.classes, placement).model(
                    for_others
                ),
                channel=plan.channel,
                resampling=plan.resampling,
                origin=Origin.of(plan.depths, [scene.traits]),
                learnt_from=[digest_of_sample(sample_of(canvas))] if scribbles else [],
            )
