"""What segmenting an array and segmenting a file share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from gputex.backends.registry import Placement
from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, warn
from gputex.models.model import Model
from gputex.models.steps import steps

from .canvas import too_little_data
from .paint import MOST_CLASSES, Example
from .pixel_learning import PixelLesson, survey
from .pixel_model import PixelLabeller, PixelModel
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
    lesson = PixelLesson(surveys, is_dense, shares_ranks, placement)
    return with_tiles() if lesson.suits_tiles() else lesson.model()


def check_labelled(model: Segmenter, labelled: int, without_vote: int) -> None:
    """From the numbers of pixels with a label, and of those with data but with no label."""
    if not labelled:
        raise too_little_data(model.features) if isinstance(model, Model) else InputError("no pixel has data")
    if without_vote:
        warn(f"{without_vote} pixels got no label: the data round them are too narrow for the features.")
