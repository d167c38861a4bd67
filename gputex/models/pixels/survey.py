"""A first look at each example that a segmenter learns from, and refusing paint that cannot be what was meant."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gputex.core.batch import Box, has_data
from gputex.core.blocks import boxes_of, lengths_of
from gputex.core.errors import InputError
from gputex.core.messages import argument, warn
from gputex.models.canvas import NO_CLASS, Example, check_not_too_many, counts_of

from .model import BLOCK_SIDE
from .scales import contrast_of, digest_of_canvas

_MOST_WIDE_CLASSES = 16
_FEWEST_OBJECTS = 4
_VOID = 255


class Survey:
    """What a first look at an example finds. Unless its paint ``is_dense``, 0 is no class."""

    def __init__(self, example: Example, is_dense: bool, shares_ranks: bool) -> None:
        from scipy.ndimage import find_objects
        from skimage.measure import label

        self.example = example
        self.is_dense = is_dense
        self.option = argument("labelled" if is_dense else "scribbles")
        self.painted = Counter[int]()
        self.blocks: list[tuple[Box, Counter[int]]] = []
        """Those with paint on data, each with its pixels by value."""

        self.patches: list[int] = []
        """The length of each connected patch of paint."""

        self.spare_pieces = 0
        """How many more connected pieces than values its labels have, where these are many."""

        with example() as (canvas, paint):
            for block in boxes_of(canvas.shape, (BLOCK_SIDE, BLOCK_SIDE)):
                values = paint(block)
                if not (is_painted := values != (NO_CLASS if is_dense else 0)).any():
                    continue
                self.painted += (counts := counts_of(values[is_painted]))
                check_not_too_many(self.painted, self.option)
                if on_data := counts_of(values[is_painted & has_data(canvas.read_inside(block))]):
                    self.blocks.append((block, on_data))
                objects = set(counts) - {0}
                if not is_dense or len(objects) >= _FEWEST_OBJECTS:
                    pieces = label(np.where(is_painted, values, 0))
                    self.spare_pieces += pieces.max() - len(objects)
                if is_dense:
                    pieces = is_painted.astype(np.uint8) if is_painted.all() else label(is_painted)
                self.patches += (max(lengths_of(patch)) for patch in find_objects(pieces))
            if not is_dense:
                _check_strokes(self.painted, canvas.shape)
            self.has_bars = canvas.has_bars
            self.shape = canvas.shape
            self.channels = canvas.read_inside(np.s_[0:1, 0:1]).channel_count
            self.digest = digest_of_canvas(canvas)
            self.sample = canvas.sample if shares_ranks else np.empty(0)
            self.contrast = None if shares_ranks else contrast_of(canvas)


def _check_strokes(painted: Counter[int], shape: tuple[int, ...]) -> None:
    """Check that the pixels of one image's strokes, which are counted by their values, can be strokes."""
    if len(painted) > _MOST_WIDE_CLASSES and 2 * painted.total() > math.prod(shape):
        raise InputError(
            f"the {argument('scribbles')} cover most of an image, with {len(painted)} values, as when they are painted "
            "on a copy of the picture; paint on a transparent layer or on black, and save only that"
        )
    if max(painted.values(), default=0) > 0.8 * math.prod(shape):
        warn(
            f"One class of the {argument('scribbles')} covers most of the image. If it is their background, "
            "make it 0 or transparent."
        )


def _numbers_objects(survey: Survey) -> bool:
    """Tell whether labels look like single cells: each value is one piece, and they are small or lie on a background.

    If they are few they must also be alike in size, as organs are not.
    """
    sizes = [count for value, count in survey.painted.items() if value]
    if len(sizes) < _FEWEST_OBJECTS or survey.spare_pieces > len(sizes) / 4:
        return False
    low, middle, high = np.quantile(sizes, (0.25, 0.5, 0.75))
    are_objects = 30 * middle < math.prod(survey.shape) or survey.painted[0] > 3 * high
    return bool(are_objects and (len(sizes) >= 2 * _FEWEST_OBJECTS or high < 4 * low))


def check_paint(surveys: Sequence[Survey], doubts_labels: bool) -> None:
    """Refuse labelled images whose values look like something other than classes, and name the cure."""
    check_not_too_many((value for survey in surveys for value in survey.painted), surveys[0].option)
    labelled = [survey for survey in surveys if survey.is_dense and doubts_labels]
    values = {value for survey in labelled for value in survey.painted}
    option = argument("labelled")
    all_are_classes = f"If each value is a class, give {argument('ignore_label', repr('none'))}"
    if 2 * sum(map(_numbers_objects, labelled)) > len(labelled):
        raise InputError(
            f"the masks of {option} seem to have a number for each object, {len(values)} in all; "
            f"{argument('mask_threshold', 1)} makes one class of the objects. {all_are_classes}"
        )
    if values == {0, 1, _VOID} and not any({1, _VOID} <= set(survey.painted) for survey in labelled):
        raise InputError(
            f"some masks of {option} hold 0 and 1, and others 0 and 255, as files of one bit do; "
            f"{argument('mask_threshold', 1)} makes one class of 1 and 255. {all_are_classes}"
        )
    others = values - {_VOID}
    if _VOID in values and len(others) > 1 and max(others) <= min(2 * len(others), 200):
        raise InputError(
            f"the masks of {option} hold {min(others)} to {max(others)}, and 255, which often marks pixels without "
            f"a class; {argument('ignore_label', _VOID)} leaves those out. {all_are_classes}"
        )
