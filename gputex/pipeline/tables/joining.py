"""Matching a job's samples with the rows of its label table."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from gputex.core.errors import Failure, InputError
from gputex.core.messages import argument
from gputex.core.places import Place
from gputex.io.labels.entries import Entry, Key, Labels
from gputex.io.tables import Columns
from gputex.io.text import plain
from gputex.pipeline.inputs.inventory import Cohort
from gputex.pipeline.inputs.labelling import picks_structures
from gputex.pipeline.inputs.shapes import drawn_on_each

from .rows import Rows


def keys_of(rows: Rows, place_columns: Sequence[str]) -> list[Key]:
    """Return each sample's key in a label table that tells samples apart by these columns."""
    columns = [
        map(plain, rows.structure_names()) if name == "structure" else rows.places[name].tolist()
        for name in place_columns
    ]
    return [(file, tuple(place)) for file, *place in zip(rows.files, *columns, strict=True)]


def entries_of(keys: Iterable[Key], cohort: Cohort) -> list[Entry | None]:
    """Return the label table's entry for each key, or None for a sample that has no label."""
    return [
        (cohort.cases[file].labels or {}).get(place) if file in cohort.cases else None for file, place in keys
    ]


def unmatched(cohort: Cohort, found: Collection[Key], failures: Iterable[Failure]) -> list[Failure]:
    """Return a failure for each structure that the label table lists but its case lacks.

    Any other entry without a sample raises an error, since it means that the table was made with other settings.
    """
    if not ((table := cohort.table) and table.places):
        return []
    failed = {failure.file for failure in failures}
    lacking = []
    for (file, place), entry in table.entries.items():
        if (file, place) not in found and file in cohort.cases and file not in failed:
            cells = zip(table.places, place, strict=True)
            where = ", ".join(f"{name} {value}" for name, value in cells if name != "mask")
            if not picks_structures(table, cohort.ndim):
                raise InputError(
                    f"row {entry.row} of the label table: {file} has no sample at {where or 'all in that mask'}; "
                    f"use the {argument('tile')} and {argument('masks')} that the table was made with"
                )
            cause = f"it has no sample at {where}, which row {entry.row} of the label table lists"
            lacking.append(Failure(file, cause))
    return lacking


def mask_columns(rows: Rows, labels: Labels | None) -> list[Columns]:
    """Return a column with each sample's mask, if the label table lists masks, since an image may have several."""
    if not (labels and labels.mask_cells):
        return []
    cells = [labels.mask_cells[key] for key in rows.places["mask"].tolist()]
    return [Columns.one("mask", np.array(cells, object))]


def _typed(cells: Sequence[str]) -> np.ndarray:
    """Return the cells as numbers if that loses nothing of what was typed, and otherwise as text."""
    with suppress(ValueError, OverflowError):
        if all(str(int(cell)) == cell for cell in cells):
            return np.array(list(map(int, cells)), np.int64)
    with suppress(ValueError):
        numbers = np.array(list(map(float, cells)))
        pairs = zip(numbers.tolist(), cells, strict=True)
        exact = all(repr(number) in (cell, f"{cell}.0") for number, cell in pairs)
        if exact and np.isfinite(numbers).all() and len(set(cells)) == len(set(numbers.tolist())):
            return numbers
    return np.array(cells, object)


def _unused_name(header: str, taken: set[str]) -> str:
    """Return a name for a column that no other has, and note it as taken."""
    while plain(header) in taken:
        header = f"labels_{header}"
    taken.add(plain(header))
    return header


class ShapeColumns:
    """The attributes of the shapes of outlines, which their rows carry."""

    def __init__(self, cohort: Cohort, taken: Iterable[str], as_text: bool) -> None:
        self._indices: dict[tuple[str, int], int] = {}
        attributes: list[Mapping[str, str]] = []
        cases = [case for case in cohort.cases.values() if case.has_outlines and not case.masks[0].threshold]
        with_shapes = set()
        for case, drawn in drawn_on_each(cases):
            for number in drawn.classes:
                with_shapes.add(case.name)
                self._indices[case.name, number] = len(attributes)
                attributes.append(drawn.shapes.attributes[number - 1])
        if len(with_shapes) < len(cohort.cases):
            attributes.append({})  # for the rows that are of no shape
        names = {*map(plain, taken), *Place._fields}  # or a table would seem to have boxes
        self._columns = {}
        for header in dict.fromkeys(name for own in attributes for name in own):
            texts = [own.get(header, "") for own in attributes]
            self._columns[_unused_name(header, names)] = np.array(texts, object) if as_text else _typed(texts)

    def of(self, rows: Rows) -> list[Columns]:
        keys = zip(rows.files, rows.places["object"].tolist(), strict=True) if self._columns else ()
        indices = [self._indices.get(key, -1) for key in keys]
        return [Columns.one(name, values[indices]) for name, values in self._columns.items()]


class KeptColumns:
    """The further columns of a label table, which `extract` copies to its output."""

    def __init__(self, labels: Labels, taken: Iterable[str], as_text: bool) -> None:
        self._labels = labels
        self._rows: Mapping[Key, deque[int]] = defaultdict(deque)
        for index, key in enumerate(labels.keys.values()):
            self._rows[key].append(index)
        self._columns: dict[str, np.ndarray] = {}
        names = set(map(plain, taken))
        for header, cells in labels.others:
            self._check_one_value_each(header, cells)
            texts = [cells[row] for row in labels.keys]
            self._columns[_unused_name(header, names)] = np.array(texts, object) if as_text else _typed(texts)
        self.names = list(self._columns)

    def _check_one_value_each(self, header: str, cells: Mapping[int, str]) -> None:
        for row, key in () if self._labels.has_boxes else self._labels.keys.items():
            if cells[row] != cells[first := self._labels.entries[key].row]:
                advice = "; if those are values of its mask, call the column object"
                raise InputError(
                    f"rows {first} and {row} of the label table list {key[0]} "
                    f"with different values of {header!r}{advice if plain(header) == 'label' else ''}"
                )

    def of(self, rows: Rows) -> list[Columns]:
        """Return the cells for the next samples, in order. A box that is listed twice takes its rows in turn."""
        waiting = (self._rows[key] for key in keys_of(rows, self._labels.places))
        indices = [entries.popleft() if self._labels.has_boxes else entries[0] for entries in waiting]
        return [Columns.one(name, values[indices]) for name, values in self._columns.items()]
