"""What segmenting an array and segmenting a file share."""

from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, warn
from gputex.features.map_grid import Grid
from gputex.models.model import Model

from .canvas import Canvas, Cells, too_little_data
from .scribbles import MOST_CLASSES

_MOST_TEXTURED_CHANNELS = 8


def default_features(channels: int) -> list[str]:
    """With many bands, their spectrum says enough."""
    return ["ordinal", "intensity"] if channels <= _MOST_TEXTURED_CHANNELS else ["intensity"]


def check_one_way(**ways: object) -> None:
    """Of saying what the classes are."""
    if sum(way is not None for way in ways.values()) != 1:
        raise InputError(f"give one of {', '.join(map(argument, ways))}")
    if ways["classes"] is not None:
        whole_number(ways["classes"], argument("classes"), 2, MOST_CLASSES)


def label_values(model: Model) -> tuple[int, ...]:
    """A class that is a number from 1 to 65535 is its own label, if all are. Otherwise they are counted from 1."""
    numbers = [int(name) for name in model.classes if name.isdecimal() and 0 < int(name) < 1 << 16]
    return tuple(numbers if len(set(numbers)) == len(model.classes) else range(1, len(model.classes) + 1))


def block_side(model: Model, canvas: Canvas) -> int:
    cells = Cells(model.tile or 1)
    grid = Grid(canvas.shape, cells.tile, cells.stride, full_size=True)
    return grid.block_side(model.features.count, 1, canvas.pixel_weight)


def check_labelled(model: Model, labelled: int, without_vote: int) -> None:
    """From the numbers of pixels with a label, and of those with data but with no label."""
    if not labelled:
        raise too_little_data(model.features)
    if without_vote:
        warn(f"{without_vote} pixels got no label: the data round them are too narrow for the features.")
