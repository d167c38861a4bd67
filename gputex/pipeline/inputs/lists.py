"""The folder from which the files of a list are named, which is how they find their masks, labels and classes."""

import os
from collections.abc import Sequence
from pathlib import Path

from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.io.images.suffixes import names_an_image
from gputex.io.labels.sheets import readings

from .images import Images

_ROWS_LOOKED_AT = 200


def _named_in_table(table: object) -> set[str]:
    rows = (row for sheet in readings(table) for row in sheet.rows[:_ROWS_LOOKED_AT])
    cells = (cell.strip().replace("\\", "/") for row in rows for cell in row)
    return set(filter(names_an_image, cells))


def folder_for(images: Images, mask_folders: Sequence[Path], needs_folder_classes: bool) -> Path:
    """Return the deepest folder that holds all the listed files, or one above it where the other inputs start there.

    A part of a collection, such as one class, must find the same masks and labels as the whole does.
    """
    deepest = Path(images.root)
    named = set() if images.labels is None else _named_in_table(images.labels)
    is_one_class = needs_folder_classes and all(Path(path).parent == deepest for path in images.listed)

    def fit(folder: Path) -> tuple[int, int, bool]:
        way = deepest.relative_to(folder)
        is_mirrored = any((masks / way).is_dir() for masks in mask_folders)
        found = sum(os.path.isfile(folder / name) for name in named)  # noqa: PTH113
        return found, len(way.parts) * is_mirrored, is_one_class and folder == deepest.parent

    return max([deepest, *deepest.parents], key=fit)


def names_from(folder: Path, paths: Sequence[str]) -> list[str]:
    """Return the absolute paths as names from the folder."""
    if listed_folder := next(filter(os.path.isdir, paths), None):
        raise InputError(f"a list takes files, and {listed_folder} is a folder")
    start = len(str(folder).rstrip(os.sep)) + 1
    return [path[start:].replace(os.sep, "/") for path in paths]


def check_classes_are_plain(folder: Path, names: Sequence[str]) -> None:
    """A list's folder moves with any stray file. So its sub-folders count as classes only if they hold the files."""
    if deep := next((name for name in names if name.count("/") > 1), None):
        raise InputError(
            f"the listed files do not lie in neighbouring folders, so their classes are not clear: from {folder}, "
            f"one is {deep}. Give the classes with {argument('labels')}"
        )
