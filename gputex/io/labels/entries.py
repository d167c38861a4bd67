"""Reading a label table into an entry for each file or sample."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from gputex.core.errors import InputError
from gputex.core.messages import argument, marked, warn
from gputex.core.places import BOX_COLUMNS, PLACE_COLUMNS, Place
from gputex.io.folders import Found
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import names_an_image
from gputex.io.masks.volumes import names_its_structures
from gputex.io.names import plain

from .files import image_named, known_as, mask_named, mask_number
from .numbers import parse_column
from .slices import Slices
from .table import SKIP_ADVICE, Table, find_header, refuse

_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_OTHER_BOXES = [
    {"x", "y", "width", "height"},
    {"x", "y", "w", "h"},
    {"row", "col", "h", "w"},
    {"xmin", "ymin"},
    {"row", "column", "height", "width"},
]

Located = TypeVar("Located")
Need: TypeAlias = Literal["needed", "welcome", "ignored"]
"""What a job makes of labels."""

Key: TypeAlias = tuple[str, tuple[Any, ...]]
"""A file, relative to the images' folder, and the values in the columns that tell its samples apart."""


class Entry(NamedTuple):
    row: int
    value: str | tuple[float, ...]
    """The class, or the targets."""

    group: str | None


@dataclass(frozen=True)
class Labels:
    places: tuple[str, ...]
    """The columns that tell a file's samples apart: none, some of those of `Place`, or "structure"."""

    entries: dict[Key, Entry]
    skipped: Mapping[str, int] = field(default_factory=dict)
    """The number of rows that were left out, by the reason."""

    labelled: bool = True
    """Otherwise the table only lists the samples, and every value is empty."""

    keys: Mapping[int, Key] = field(default_factory=dict)
    """Those of all rows, by their numbers."""

    others: Sequence[tuple[str, Mapping[int, str]]] = ()
    """If it is not labelled, each of its further columns: the header, and the cells by row."""

    masks: Mapping[str, Mapping[int, Path]] = field(default_factory=dict)
    """If it has a column of masks, each file's by their `Place.mask`."""

    mask_cells: Mapping[int, str] = field(default_factory=dict)
    """How it names them, by the same numbers."""

    idle: Collection[str] = ()
    """Columns of whole numbers that pick no samples, though their names suggest it."""

    single_slices: Collection[str] = ()
    """The DICOM slices that stand for themselves, and not for their series."""

    @property
    def has_boxes(self) -> bool:
        return "height" in self.places

    def boxes(self) -> dict[str, list[Place]]:
        """Each file's, one for each of its rows."""
        found = defaultdict(list)
        for file, place in self.keys.values():
            found[file].append(Place(**dict(zip(self.places, place, strict=True))))
        return found

    def objects(self) -> dict[str, list[str]]:
        """The names or numbers that it lists of each file, if it has a column of either."""
        at = self.places.index("structure" if "structure" in self.places else "object")
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for file, place in self.entries:
            found[file][str(place[at])] = None
        return {file: list(own) for file, own in found.items()}

    @property
    def files(self) -> list[str]:
        return sorted({file for file, _ in self.entries})


class Lookup(NamedTuple):
    """How the cells that name files are resolved."""

    folder: Path
    image: Callable[[str], str | None]
    mask: Callable[[str], Path | None] | None
    """None if masks play no part."""

    has_structures: Callable[[Iterable[Path]], bool]
    """Whether the job's objects have names, given the masks that the table lists."""

    slices: Slices = Slices()

    @staticmethod
    def among(files: DicomFiles, table: Path, masks: Found | None = None) -> "Lookup":
        """A mask's path starts at the folder of masks, at that of the images, or at the table's."""
        folders = list(filter(None, (masks.folder if masks else None, files.folder, table.parent)))

        def has_structures(listed: Iterable[Path]) -> bool:
            in_folder = (masks.folder / name for name in masks.names) if masks else ()
            return any(map(names_its_structures, list(listed) or in_folder))

        image, mask = cache(partial(image_named, files)), cache(partial(mask_named, folders))
        return Lookup(files.folder, image, mask, has_structures)

    @staticmethod
    def in_stored(table: Path, known: Mapping[str, str], with_masks: bool, with_structures: bool) -> "Lookup":
        """For a table of features, whose files need not be there any more."""
        return Lookup(
            table, partial(known_as, known), Path if with_masks else None, lambda _: with_structures
        )


def read_labels(
    path: str | os.PathLike[str],
    folder: str | os.PathLike[str] | Lookup,
    *,
    label: str | None = None,
    targets: Sequence[str] = (),
    group: str | None = None,
    skip_missing: bool = False,
    need: Need = "needed",
) -> Labels:
    """Read a CSV, xlsx or Parquet table that lists images in ``folder``.

    Classes come from the column ``label`` and stay the text that they are; ``targets`` name columns of
    numbers instead. With neither, the only other column is the label, or the one named label, class or
    prediction. Any fault is a ValueError that names its row.
    """
    if label and targets:
        raise InputError(
            f"give either {argument('label')}, to classify, or {argument('targets')}, for regression"
        )
    named = [name for name in (label, *targets, group) if name]
    lookup = folder if isinstance(folder, Lookup) else Lookup.among(DicomFiles(Path(folder)), Path(path))
    sheet, header, file = find_header(Path(path), named, lookup.image, need != "needed")
    try:
        table = Table(sheet, header)
        taken = [plain(name) for name in (file, *named)]
        mask = table.mask_column(taken, lookup.mask or names_an_image)
        structure = _structure_column(table, taken, mask, lookup)
        columns = _choose_columns(table, file, [mask, structure], label, targets, group, need)
        if not table.has_boxes(columns.taken) and any(names <= set(table.headers) for names in _OTHER_BOXES):
            warn(f"{os.fspath(path)} gives no boxes. For those, call the columns {', '.join(BOX_COLUMNS)}.")
        return _labels(table, columns, mask, structure, lookup, skip_missing)
    except ValueError as error:
        raise InputError(f"{os.fspath(path)}: {marked(error)}") from None


class _Columns(NamedTuple):
    file: str
    values: Sequence[str]
    """The one of classes, or those of targets."""

    numeric: bool
    guessed: bool
    """Whether the column of classes was not named."""

    group: str | None

    @property
    def taken(self) -> list[str]:
        return [plain(name) for name in (self.file, *self.values, self.group) if name]


def _structure_column(table: Table, taken: Sequence[str], mask: str | None, lookup: Lookup) -> str | None:
    """One that picks objects by their names. Where masks give none, it is a column like any other."""
    named = [name for name in ("object", "structure") if name in table.others(taken)]
    if not named or "object" in table.place_columns(taken):
        return None
    listed = map(lookup.mask, table.column(mask).values()) if mask and lookup.mask else ()
    return named[0] if lookup.has_structures(filter(None, listed)) else None


def _choose_columns(
    table: Table,
    file: str,
    no_labels: Sequence[str | None],
    label: str | None,
    targets: Sequence[str],
    group: str | None,
    need: Need,
) -> _Columns:
    if need == "ignored":
        return _Columns(file, [], False, False, None)
    columns = _Columns(file, [label] if label else targets, bool(targets), not (label or targets), group)
    if not columns.guessed:
        return columns
    boxes = BOX_COLUMNS if table.has_boxes(columns.taken) else ()
    taken = [*filter(None, no_labels), *columns.taken, *boxes, *table.place_columns([*columns.taken, *boxes])]
    return (
        columns
        if need == "welcome" and not table.others(taken)
        else columns._replace(values=[table.label_column(taken)])
    )


def _labels(
    table: Table,
    columns: _Columns,
    mask: str | None,
    structure: str | None,
    lookup: Lookup,
    skip_missing: bool,
) -> Labels:
    named: dict[str, Callable[[str], object]] = {columns.file: lookup.image}
    named |= {mask: lookup.mask} if mask and lookup.mask else {}
    skipped = {"have a note and no prediction": table.drop(_withheld_predictions(table, columns.values))}
    boxes = BOX_COLUMNS if table.has_boxes(columns.taken) else ()
    if skip_missing:
        skipped["name no file that is there"] = table.drop(
            {
                row
                for name, find in named.items()
                for row, cell in table.column(name, strip=False).items()
                if not find(cell)
            }
        )
        needed = [*columns.taken, *boxes, *table.place_columns(columns.taken), structure]
        skipped["lack a value"] = table.drop(
            {row for name in filter(None, needed) for row in table.empty(name)}
        )
    if not table.rows:
        raise InputError("no file is listed with a label")
    files, values = _files(table, columns.file, lookup.image, lookup.folder), _values(table, columns)
    groups = table.filled(columns.group) if columns.group else {}
    places: dict[str, Mapping[int, Any]] = dict((table.boxes if boxes else table.places)(columns.taken))
    if structure and boxes:
        raise InputError(f"a box takes the number of its object, not the name in {structure}")
    if structure:
        places["structure"] = {row: plain(cell) for row, cell in table.filled(structure).items()}
    others = [] if columns.values else table.other_columns([*columns.taken, *places, structure or ""])
    masks: dict[str, dict[int, Path]] = defaultdict(dict)
    mask_cells: dict[int, str] = {}
    paths = _files(table, mask, lookup.mask, lookup.folder) if mask and lookup.mask else {}
    file_cells = table.column(columns.file, strip=False)
    alone = lookup.slices.standing_alone(file_cells, places, paths)
    in_series = {row: file for row, file in files.items() if row not in alone}
    if pages := lookup.slices.pages(file_cells, in_series, places.get("page", {})):
        places["page"] = dict.fromkeys(files, 0) | pages
    files |= alone
    if mask and paths:
        cells = table.column(mask)
        places["mask"] = {row: mask_number(cell) for row, cell in cells.items()}
        mask_cells = {places["mask"][row]: cell for row, cell in cells.items()}
        if lookup.folder.is_dir():  # not for a table of features
            _check_no_image_is_its_mask(lookup.folder, files, paths)
        for row, path in paths.items():
            masks[files[row]][places["mask"][row]] = path
    keys = {row: (file, tuple(numbers[row] for numbers in places.values())) for row, file in files.items()}

    entries: dict[Key, Entry] = {}
    conflicts = []
    for row, file in files.items():
        entry = Entry(row, values[row], groups.get(row))
        first = entries.setdefault(keys[row], entry)
        for was, now in [(first.value, entry.value), (first.group, entry.group)]:
            if was != now:
                conflicts.append(
                    f"row {row}: {file} is listed with {now!r}, but in row {first.row} with {was!r}"
                )
    of_series = (
        conflicts and not lookup.slices.are_pages and any(map(lookup.slices.named, file_cells.values()))
    )
    advice = f". Any slice stands for its series, unless {argument('slices', True)} is given"
    refuse(conflicts, advice if of_series and not alone else "")
    counts = {reason: count for reason, count in skipped.items() if count}
    unused = table.others([*columns.taken, *places])
    idle = [
        name for name in ("slice", "structure") if unused.count(name) == 1 and table.holds_whole_numbers(name)
    ]
    return Labels(
        tuple(places),
        entries,
        counts,
        bool(columns.values),
        keys,
        others,
        dict(masks),
        mask_cells,
        idle,
        set(alone.values()),
    )


def _check_no_image_is_its_mask(folder: Path, files: Mapping[int, str], masks: Mapping[int, Path]) -> None:
    """A mask that is named like its image, and missing, would make an object of each grey value."""
    rows = [row for row, mask in masks.items() if mask.samefile(folder / files[row])]
    refuse(
        [f"row {row}: the mask of {files[row]} is that image itself" for row in rows],
        f". Give the folder that has its mask with {argument('masks')}",
    )


def _withheld_predictions(table: Table, names: Sequence[str]) -> list[int]:
    """The rows of a table from ``predict`` that have a note in place of a value."""
    if not names or not {"note", *PLACE_COLUMNS} <= set(table.headers):
        return []
    notes, values = table.column("note"), table.column(names[0])
    return [row for row in table.rows if notes[row] and not values[row]]


def _files(
    table: Table, name: str, located: Callable[[str], Located | None], folder: Path
) -> dict[int, Located]:
    """Each row's file."""
    table.filled(name)
    cells = table.column(name, strip=False)
    first_rows = {cell: row for row, cell in reversed(cells.items())}
    found = {cell: file for cell in first_rows if (file := located(cell))}
    missing = sorted((row, cell.strip()) for cell, row in first_rows.items() if cell not in found)
    refuse([f"row {row}: there is no file {cell} in {folder}" for row, cell in missing], SKIP_ADVICE)
    return {row: found[cell] for row, cell in cells.items()}


def _values(table: Table, columns: _Columns) -> Mapping[int, str | tuple[float, ...]]:
    texts = [table.filled(name) for name in columns.values] or [dict.fromkeys(table.rows, "")]
    if columns.numeric:
        numbers = [parse_column(cells, table.delimiter) for cells in texts]
        return {row: tuple(column[row] for column in numbers) for row in table.rows}
    if columns.guessed and _are_measurements(list(texts[0].values())):
        name = columns.values[0]
        raise InputError(
            f"{name} holds measurements; give {argument('targets', [name])} to predict them, "
            f"or {argument('label', repr(name))} to make each a class"
        )
    return texts[0]


def _are_measurements(cells: Sequence[str]) -> bool:
    """Many different numbers, not all of them whole."""
    distinct = set(cells)
    many = len(distinct) > max(9, len(cells) // 2)
    return many and all(map(_DECIMAL.fullmatch, distinct)) and not all(map(str.isdecimal, distinct))
