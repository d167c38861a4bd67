"""Reading a label table into an entry for each file or sample."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from gputex.core.errors import InputError
from gputex.core.messages import argument, marked
from gputex.core.places import BOX_COLUMNS, PLACE_COLUMNS
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import names_an_image
from gputex.io.text import plain

from .entries import Entry, Key, Labels
from .lookup import Lookup, mask_number
from .sheets import is_frame, parse_column, path_of, without_zero_decimals
from .table import SKIP_ADVICE, Table, find_header, refuse

Need: TypeAlias = Literal["needed", "welcome", "optional", "ignored"]
"""What a job makes of labels. If they are optional, a table need not even make clear which column has them."""

_Located = TypeVar("_Located")

_DECIMAL = re.compile(r"-?\d*[.,]?\d+")


class _UsedColumns(NamedTuple):
    """The headers of the columns that a job uses."""

    file: str
    values: Sequence[str]
    """The header of the column of classes, or those of the targets."""

    numeric: bool
    guessed: bool
    """Whether the column of classes was not named."""

    group: str | None

    @property
    def taken(self) -> list[str]:
        return [plain(name) for name in (self.file, *self.values, self.group) if name]


def _structure_column(table: Table, taken: Sequence[str], mask: str | None, lookup: Lookup) -> str | None:
    """Return the column that picks objects by name. Where masks give no names, it is a column like any other."""
    named = [name for name in ("object", "structure") if name in table.others(taken)]
    if not named or "object" in table.place_columns(taken):
        return None
    listed = map(lookup.mask, table.column(mask).values()) if mask and lookup.mask else ()
    return named[0] if lookup.has_structures(filter(None, listed)) else None


def _take_label_for_object(
    table: Table, taken: Sequence[str], mask: str | None, need: Need, has_named_labels: bool
) -> None:
    """Rename the column Label of PyRadiomics' batch files, in which it picks the mask's value."""
    is_batch_file = (
        mask and {"Image", "Mask", "Label"} <= set(table.typed_headers) and "object" not in table.headers
    )
    if not is_batch_file or "label" in taken or not table.holds_whole_numbers("label"):
        return
    if "0" in table.column("label").values():
        return
    if need == "needed" and not has_named_labels and "class" not in table.headers:
        raise InputError(
            f"its column Label may pick each mask's value, as in PyRadiomics. If it holds the classes, give "
            f"{argument('label', repr('Label'))}; otherwise name the column that does"
        )
    table.headers[table.headers.index("label")] = "object"


def _choose_columns(
    table: Table,
    file: str,
    no_labels: Sequence[str | None],
    label: str | None,
    targets: Sequence[str],
    group: str | None,
    need: Need,
) -> _UsedColumns:
    if need == "ignored":
        return _UsedColumns(file, [], False, False, None)
    columns = _UsedColumns(file, [label] if label else targets, bool(targets), not (label or targets), group)
    if not columns.guessed:
        return columns
    boxes = (*own, *BOX_COLUMNS) if (own := table.box_columns(columns.taken)) else ()
    taken = [*filter(None, no_labels), *columns.taken, *boxes, *table.place_columns([*columns.taken, *boxes])]
    if need == "welcome" and not table.others(taken):
        return columns
    if need == "optional" and len(table.label_columns(taken)) != 1:
        return columns
    return columns._replace(values=[table.label_column(taken)], guessed=need != "optional")


def read_labels(
    source: Any,
    folder: str | os.PathLike[str] | Lookup,
    *,
    label: str | None = None,
    targets: Sequence[str] = (),
    group: str | None = None,
    skip_missing: bool = False,
    need: Need = "needed",
) -> Labels:
    """Read a DataFrame, or a CSV, xlsx or Parquet file, that lists images in ``folder``.

    Classes come from the column ``label`` and stay the text that they are; ``targets`` name columns of
    numbers instead. With neither, the only other column is the label, or the one named label, class or
    prediction. Any fault is a ValueError that names its row.
    """
    if label and targets:
        raise InputError(
            f"give either {argument('label')}, to classify, or {argument('targets')}, for regression"
        )
    named = [name for name in (label, *targets, group) if name]
    lookup = folder if isinstance(folder, Lookup) else Lookup.among(DicomFiles(Path(folder)), source)
    path = os.fspath(path_of(source) if is_frame(source) else source)
    sheet, header, file = find_header(source, named, lookup.image, lookup.may_name_image, need != "needed")
    try:
        table = Table(sheet, header, lookup.tile)
        lookup = lookup.for_column(table.column(file, strip=False).values())
        taken = [plain(name) for name in (file, *named)]
        mask = table.mask_column(taken, lookup.mask or names_an_image)
        _take_label_for_object(table, taken, mask, need, bool(label or targets))
        structure = _structure_column(table, taken, mask, lookup)
        columns = _choose_columns(table, file, [mask, structure], label, targets, group, need)
        skipped = _drop_unusable_rows(table, columns, mask, structure, lookup, skip_missing)
        labels = _labels(table, columns, mask, structure, lookup)
        labelled = bool(columns.values)
        return replace(labels, skipped=skipped, labelled=labelled, path=Path(path), targets=tuple(targets))
    except ValueError as error:
        raise InputError(f"{path}: {marked(error)}") from None


def _drop_unusable_rows(
    table: Table,
    columns: _UsedColumns,
    mask: str | None,
    structure: str | None,
    lookup: Lookup,
    skip_missing: bool,
) -> dict[str, int]:
    """Drop the rows that cannot be used, and return how many there were for each reason."""
    skipped = {"have a note and no prediction": table.drop(_withheld_predictions(table, columns.values))}
    if skip_missing:
        finders: dict[str, Callable[[str], object]] = {columns.file: lookup.image}
        finders |= {mask: lookup.mask} if mask and lookup.mask else {}
        cells = [(find, table.column(name, strip=False)) for name, find in finders.items()]
        missing = {row for find, column in cells for row, cell in column.items() if not find(cell)}
        skipped["name no file that is there"] = table.drop(missing)
        boxes = table.box_columns(columns.taken)
        needed = filter(None, [*columns.taken, *boxes, *table.place_columns(columns.taken), structure])
        skipped["lack a value"] = table.drop({row for name in needed for row in table.empty(name)})
    if not table.rows:
        raise InputError("no file is listed with a label")
    return {reason: count for reason, count in skipped.items() if count}


def _entries(keys: Mapping[int, Key], listed: Iterable[Entry], advice: str) -> dict[Key, Entry]:
    """Return the first entry for each sample. A later row may repeat it, but not contradict it."""
    entries: dict[Key, Entry] = {}
    conflicts = []
    for entry in listed:
        first = entries.setdefault(keys[entry.row], entry)
        file = keys[entry.row][0]
        for was, now in [(first.value, entry.value), (first.group, entry.group)]:
            if was != now:
                earlier = f"in row {first.row} with {was!r}"
                conflicts.append(f"row {entry.row}: {file} is listed with {now!r}, but {earlier}")
    refuse(conflicts, advice)
    return entries


def _labels(
    table: Table, columns: _UsedColumns, mask: str | None, structure: str | None, lookup: Lookup
) -> Labels:
    boxes = table.box_columns(columns.taken)
    files = _files(table, columns.file, lookup.image, lookup.folder)
    values = _values(table, columns)
    groups = table.filled(columns.group) if columns.group else {}
    spellings: dict[str, str] = {}
    groups = {row: spellings.setdefault(without_zero_decimals(group), group) for row, group in groups.items()}
    places: dict[str, Mapping[int, Any]] = dict((table.boxes if boxes else table.places)(columns.taken))
    if not (boxes or mask or structure or "object" in places):
        table.refuse_unclear_boxes(columns.taken)
    if structure and boxes:
        raise InputError(f"a box takes the number of its object, not the name in {structure}")
    if typed := table.filled(structure) if structure else {}:
        places["structure"] = {row: plain(cell) for row, cell in typed.items()}
    others = [] if columns.values else table.other_columns([*columns.taken, *places, *boxes, structure or ""])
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
    repeated = len(set(keys.values())) < len(keys) and not (alone or lookup.slices.are_pages)
    advice = ""
    if repeated and any(map(lookup.slices.named, file_cells.values())):
        advice = f". Any slice stands for its series, unless {argument('slices', True)} is given"
    entries = _entries(keys, (Entry(row, values[row], groups.get(row)) for row in files), advice)
    unused = table.others([*columns.taken, *places])
    suggestive = (name for name in ("slice", "structure") if unused.count(name) == 1)
    idle = list(filter(table.holds_whole_numbers, suggestive))
    single_slices = set(alone.values())
    return Labels(tuple(places), entries, keys, others, dict(masks), mask_cells, idle, single_slices, typed)


def _check_no_image_is_its_mask(folder: Path, files: Mapping[int, str], masks: Mapping[int, Path]) -> None:
    """Refuse an image that was found in place of its missing mask, which would make an object of each grey value."""
    rows = [row for row, mask in masks.items() if mask.samefile(folder / files[row])]
    refuse(
        [f"row {row}: the mask of {files[row]} is that image itself" for row in rows],
        f". Give the folder that has its mask with {argument('masks')}",
    )


def _withheld_predictions(table: Table, names: Sequence[str]) -> list[int]:
    """Return the rows of a table from ``predict`` that have a note in place of a value."""
    if not names or not {"note", *PLACE_COLUMNS} <= set(table.headers):
        return []
    notes = table.column("note")
    values = table.column(names[0])
    return [row for row in table.rows if notes[row] and not values[row]]


def _files(
    table: Table, name: str, located: Callable[[str], _Located | None], folder: Path
) -> dict[int, _Located]:
    """Return the file that each row names in a column, and refuse the rows whose file is not there."""
    table.filled(name)
    cells = table.column(name, strip=False)
    first_rows = {cell: row for row, cell in reversed(cells.items())}
    found = {cell: file for cell in first_rows if (file := located(cell))}
    missing = sorted((row, cell.strip()) for cell, row in first_rows.items() if cell not in found)
    wrong_folder = ". Each must match one file below the folder that is given as the input"
    advice = SKIP_ADVICE if found else wrong_folder
    refuse([f"row {row}: there is no file {cell} in {folder}" for row, cell in missing], advice)
    return {row: found[cell] for row, cell in cells.items()}


def _values(table: Table, columns: _UsedColumns) -> Mapping[int, str | tuple[float, ...]]:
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
    """Return whether the cells are many different numbers, not all of them whole."""
    distinct = set(cells)
    many = len(distinct) > max(9, len(cells) // 2)
    return many and all(map(_DECIMAL.fullmatch, distinct)) and not all(map(str.isdecimal, distinct))
