"""Finding the header of a label table, and its columns by name."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from gputex.core.checks import LONGEST
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some
from gputex.core.places import BOX_COLUMNS, PLACE_COLUMNS, VOLUME_COLUMNS
from gputex.io.images.suffixes import names_an_image
from gputex.io.text import plain, with_plain_spaces

from .sheets import WHOLE, Sheet, parse_column, path_of, readings, without_zero_decimals

_FILE_HEADERS = ("file", "filename", "file name", "file_name", "path", "image")
_LIKE_A_FILE_HEADER = re.compile(
    r"((image|img|picture|photo|file)[-_. ]?(file)?[-_. ]?(name|path)?|fname|path)s?"
)
_MASK_HEADER = re.compile(r"(mask|segmentation)[-_. ]?(file)?[-_. ]?(name|path)?")
_NO_VALUE = re.compile(r"[-+]?nan|#(n/a|div/0!|value!|ref!|name\?|num!|null!)", re.IGNORECASE)
_ROWS_LOOKED_AT = 100
_TITLE_ROWS = 10
_CENTRES = [("ycenter", "xcenter"), ("centery", "centerx"), ("yc", "xc"), ("cy", "cx")]
_BOXES = [
    BOX_COLUMNS,
    *(
        ("ymin", "xmin", "ymax", "xmax"),
        ("y1", "x1", "y2", "x2"),
        ("y0", "x0", "y1", "x1"),
        ("top", "left", "bottom", "right"),
        ("ytl", "xtl", "ybr", "xbr"),
        ("ystart", "xstart", "yend", "xend"),
        ("miny", "minx", "maxy", "maxx"),
        ("minrow", "mincol", "maxrow", "maxcol"),
    ),
    *(
        (*corner, *size)
        for size in [("h", "w"), ("height", "width")]
        for corner in [
            ("by", "bx"),
            ("ymin", "xmin"),
            ("top", "left"),
            *_CENTRES,
            ("y", "x"),
            ("row", "col"),
            ("row", "column"),
        ]
    ),
]
"""The columns of boxes: the top and left or the centre, and the height and width or else the bottom and right."""

_BOUNDING_BOX = re.compile(r"bbox|bounding[-_. ]?box")
_FOUR_NUMBERS = re.compile(r"\D*(\d++(\.\d*+)?(\D++|$)){4}")
_LABEL_HEADERS = ("label", "class", "prediction")
SKIP_ADVICE = f". {argument('skip_missing', True)} leaves such rows out"


class Header(NamedTuple):
    sheet: Sheet
    row: int
    file: str
    """The name of the column of files."""


def _letters(header: str) -> str:
    return re.sub("^(b?box|roi)|[-_. ]", "", header).replace("centre", "center")


def _cells(rows: Sequence[Sequence[str]], column: int) -> list[str]:
    return [row[column].strip() for row in rows if column < len(row) and row[column].strip()]


def _image_columns(rows: Sequence[Sequence[str]], width: int) -> list[int]:
    """Return the columns in which most cells name images."""
    columns = [_cells(rows, k) for k in range(width)]
    return [k for k, cells in enumerate(columns) if 2 * sum(map(names_an_image, cells)) > len(cells)]


def _file_column(
    sheet: Sheet, index: int, by_content: bool, least: int, is_there: Callable[[str], object]
) -> str | None:
    """Return the column of files if this row is a header: one named for files, or the only one that names images."""
    headers = [plain(cell) for cell in sheet.rows[index]]
    named = [name for name in _FILE_HEADERS if name in headers]
    named = named or list(filter(_LIKE_A_FILE_HEADER.fullmatch, headers))
    unnamed_index = headers[:1] == [""] and headers.count("") == 1  # as pandas writes it
    if sum(map(bool, headers)) + unnamed_index < least or not (named or by_content):
        return None
    rows = sheet.rows[index + 1 : index + _ROWS_LOOKED_AT]
    image_headers = (headers[k] for k in _image_columns(rows, len(headers)))
    with_images = [name for name in image_headers if not _MASK_HEADER.fullmatch(name)]
    following = next((row for row in sheet.rows[index + 1 :] if "".join(row).strip()), [])
    if not named and not any(names_an_image(cell.strip()) for cell in following):  # a title, not the header
        return None
    if any(map(names_an_image, with_images)):  # a row of data
        return None
    only = with_images if len(with_images) == 1 and (with_images[0] or unnamed_index) else []
    found = [name for name in named if name in with_images]
    if only and not found:  # DICOM series and their slices need no suffix
        found = [name for name in named if any(map(is_there, _cells(rows, headers.index(name))))]
    return next(iter(found or only or named), None)


def _column_of_ids(
    sheet: Sheet, index: int, wanted: Sequence[str], names_image: Callable[[str], object]
) -> str | None:
    """Return the column whose cells name the most images without their suffixes, if this row is its header."""
    rows = sheet.rows[index + 1 : index + _ROWS_LOOKED_AT]
    counts = {}
    for k, header in enumerate(map(plain, sheet.rows[index])):
        cells = _cells(rows, k)
        is_header = header and header not in map(plain, wanted) and not names_image(sheet.rows[index][k])
        if is_header and cells and names_image(cells[0]):
            counts[header] = len(set(filter(names_image, cells)))
    best = [header for header, count in counts.items() if 4 * count > 3 * max(counts.values())]
    if best[1:]:
        raise InputError(
            f"the label table's columns {' and '.join(best)} could each name its images; call one 'file'"
        )
    if best:
        inform(f"The label table names its images in the column {best[0]}.")
    return next(iter(best), None)


def find_header(
    source: Any,
    wanted: Sequence[str],
    is_there: Callable[[str], object],
    may_name_image: Callable[[str], object],
    files_suffice: bool,
) -> Header:
    """Return the first row with a column of files, those ``wanted``, and unless ``files_suffice`` one other."""
    path = path_of(source)
    sheets: list[Sheet] = []
    nearest: list[str] = []
    for attempt, (by_content, least) in enumerate([(False, 2), (True, 2), (False, 1)][: 2 + files_suffice]):
        for sheet in sheets if attempt else readings(source):
            sheets += [] if attempt else [sheet]
            for index, row in enumerate(sheet.rows[:_ROWS_LOOKED_AT]):
                if (file := _file_column(sheet, index, by_content, least, is_there)) is not None:
                    if {plain(name) for name in wanted} <= set(map(plain, row)):
                        return Header(sheet, index, file)
                    nearest = nearest or _filled_cells(row)
    for sheet in sheets:
        for index, row in enumerate(sheet.rows[:_TITLE_ROWS]):
            has_wanted = {plain(name) for name in wanted} <= set(map(plain, row))
            if not nearest and has_wanted and (file := _column_of_ids(sheet, index, wanted, may_name_image)):
                return Header(sheet, index, file)
    if nearest:
        missing = next(name for name in wanted if plain(name) not in map(plain, nearest))
        raise InputError(f"{path} has no column {missing!r}; its columns are {', '.join(nearest)}")
    widest = max((_filled_cells(row) for sheet in sheets for row in sheet.rows[:10]), key=len, default=[])
    raise InputError(
        f"{path} has no header row with a column of files and a column of labels; call the first one 'file'. "
        f"The columns found are {some(widest, 20) or 'none'}"
    )


def _filled_cells(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


class Table:
    """The rows under the header, by their number as a spreadsheet shows it."""

    def __init__(self, sheet: Sheet, header: int, tile: int | None = None) -> None:
        """``tile`` is the side of the job's tiles, if it has any."""
        self._tile = tile
        if sheet.fault:
            raise InputError(sheet.fault)
        self.headers = [plain(cell) for cell in sheet.rows[header]]
        self.typed_headers = [cell.strip("\ufeff").strip() for cell in sheet.rows[header]]
        self.delimiter = sheet.delimiter
        self.rows = {
            number: row
            for number, row in enumerate(sheet.filled_below(header), header + 2)
            if "".join(row).strip(" \t\x1a\xa0") and [plain(cell) for cell in row] != self.headers
        }
        for number, row in self.rows.items():
            if self.delimiter and "".join(row[len(self.headers) :]).strip():
                raise InputError(
                    f"row {number} has more cells than the header; quote text that holds {self.delimiter!r}"
                )

    def drop(self, rows: Collection[int]) -> int:
        """Leave these rows out, and count them."""
        for row in rows:
            del self.rows[row]
        return len(rows)

    def column(self, name: str, *, strip: bool = True) -> dict[int, str]:
        if self.headers.count(plain(name)) > 1:
            raise InputError(f"there are two columns named {name!r}")
        at = self.headers.index(plain(name))
        cells = {number: row[at] if at < len(row) else "" for number, row in self.rows.items()}
        if not strip:
            return cells
        return {n: with_plain_spaces(cell) for n, cell in cells.items()}

    def empty(self, name: str) -> list[int]:
        """Return the rows without a value in a column. A spreadsheet's error and NaN are no values."""
        return [row for row, cell in self.column(name).items() if not cell or _NO_VALUE.fullmatch(cell)]

    def filled(self, name: str) -> dict[int, str]:
        cells = self.column(name)
        held = {n: f" (it holds {cells[n]})" if cells[n] else "" for n in self.empty(name)}
        refuse([f"row {n}: {name} is empty{text}" for n, text in held.items()], SKIP_ADVICE)
        broken = (
            n for n, cell in cells.items() if "\n" in cell and self.delimiter and self.delimiter in cell
        )
        refuse([f"row {n}: {name} runs over several lines; is a quotation mark left open?" for n in broken])
        return cells

    def other_columns(self, taken: Sequence[str]) -> list[tuple[str, dict[int, str]]]:
        """Return the columns that are not taken, each as its typed header and its cells by row."""
        return [
            (
                typed,
                {
                    number: with_plain_spaces(row[at]) if at < len(row) else ""
                    for number, row in self.rows.items()
                },
            )
            for at, typed in enumerate(self.typed_headers)
            if typed and self.headers[at] not in taken
        ]

    def others(self, taken: Sequence[str]) -> list[str]:
        return [header for header in self.headers if header and header not in taken]

    def label_columns(self, taken: Sequence[str]) -> list[str]:
        """Return the columns that may hold labels: the only other one, or else those that are named for labels."""
        others = self.others(taken)
        return others if len(others) == 1 else [header for header in others if header in _LABEL_HEADERS]

    def label_column(self, taken: Sequence[str]) -> str:
        if not (others := self.others(taken)):
            raise InputError("it has no column of labels")
        named = self.label_columns(taken)
        if len(named) != 1:
            raise InputError(
                f"say with {argument('label')} or {argument('targets')} which column to use: {', '.join(others)}"
            )
        return named[0]

    def mask_column(self, taken: Sequence[str], is_there: Callable[[str], object]) -> str | None:
        """Return the first column that is named for masks and in which most cells name files, if any."""
        for name in filter(_MASK_HEADER.fullmatch, self.others(taken)):
            cells = list(filter(None, self.column(name).values()))[:_ROWS_LOOKED_AT]
            if 2 * sum(bool(names_an_image(cell) or is_there(cell)) for cell in cells) > len(cells):
                return name
        return None

    def box_columns(self, taken: Sequence[str]) -> tuple[str, ...]:
        """Return the columns of boxes as in `_BOXES`, or none. Rows that are letters, as of wells, make no boxes."""
        by_letters = {_letters(name): name for name in self.others(taken)}
        is_own_table = set(PLACE_COLUMNS) <= set(self.headers)  # whose other columns are the user's
        for names in _BOXES[:1] if is_own_table else _BOXES:
            if (
                set(names) <= set(by_letters)
                and not "".join(self.column(by_letters[names[0]]).values()).isalpha()
            ):
                return tuple(by_letters[name] for name in names)
        return ()

    def refuse_unclear_boxes(self, taken: Sequence[str]) -> None:
        """Refuse boxes whose four numbers have no known names, since whole images would be measured in their place."""
        named = [name for name in self.others(taken) if "box" in name]
        single = list(filter(_BOUNDING_BOX.search, named))
        joint = [name for name in named if any(map(_FOUR_NUMBERS.match, self.column(name).values()))]
        if unclear := single if len(single) >= 4 else joint:
            raise InputError(
                f"it is unclear which of a box's numbers is which in {some(unclear, 4)}; give them the columns "
                "x, y, w, h or xmin, ymin, xmax, ymax, or remove them to take whole images"
            )

    def boxes(self, taken: Sequence[str]) -> dict[str, dict[int, int]]:
        """Return the numbers by row in the columns of `places`, and each box's in `BOX_COLUMNS`.

        Annotation tools write fractions of pixels, so the edges of their boxes are rounded.
        """
        names = self.box_columns(taken)
        cells = list(map(self.filled, names))
        top, left, *ends = (parse_column(column, self.delimiter) for column in cells)
        are_sizes = _letters(names[2]) in ("h", "height")
        if names != BOX_COLUMNS and all(
            0 <= n <= 1 for column in (top, left, *ends) for n in column.values()
        ):
            raise InputError(
                f"its {', '.join(names)} lie between 0 and 1, as shares of the image do; give them in pixels"
            )
        if _letters(names[0]) == "by" and any(
            n % 1 for column in (top, left, *ends) for n in column.values()
        ):
            raise InputError(
                f"its {', '.join(names)} are no whole pixels, so ImageJ wrote them in the image's unit; "
                "remove the scale there and measure again, or give the ROIs as masks"
            )
        if tuple(map(_letters, names[:2])) in _CENTRES:
            top, left = (
                {row: centres[row] - sizes[row] / 2 for row in centres}
                for centres, sizes in zip((top, left), ends, strict=True)
            )
        found = self.places([*taken, *BOX_COLUMNS])
        for k, (starts, end) in enumerate(zip((top, left), ends, strict=True)):
            first = {row: round(n) for row, n in starts.items()}
            sizes = {row: round(end[row] + starts[row] * are_sizes) - first[row] for row in first}
            for at, given, numbers in [(k, starts, first), (k + 2, end, sizes)]:
                least = int(at > 1)
                wrong = [
                    row
                    for row, n in numbers.items()
                    if not (least <= n <= LONGEST and (given[row].is_integer() or names != BOX_COLUMNS))
                ]
                refuse(
                    [f"row {row}: {names[at]} is {cells[at][row]}" for row in wrong],
                    f". A box's {BOX_COLUMNS[at]} is a whole number of pixels, from {least}",
                )
                found[BOX_COLUMNS[at]] = numbers
        return {
            name: found[name] for name in (*(name for name in found if name not in BOX_COLUMNS), *BOX_COLUMNS)
        }

    def holds_whole_numbers(self, name: str) -> bool:
        """Return whether at least half of a column's values are whole. Beside empty cells, pandas writes 2 as 2.0."""
        empty = set(self.empty(name))
        cells = [cell for row, cell in self.column(name).items() if row not in empty]
        return 2 * sum(bool(WHOLE.fullmatch(cell)) for cell in cells) >= len(cells) > 0

    def _has_tile_corners(self, taken: Sequence[str]) -> bool:
        """Return whether "row" and "col" hold multiples of the tile's side, or tell the rows of a file apart."""
        if not (
            self._tile
            and all(name in self.others(taken) and self.holds_whole_numbers(name) for name in ("row", "col"))
        ):
            return False
        corners = [
            without_zero_decimals(cell) for name in ("row", "col") for cell in self.column(name).values()
        ]
        files = list(self.column(taken[0]).values())
        places = set(zip(files, corners, corners[len(files) :], strict=False))
        return len(places) > len(set(files)) or all(
            cell.isdecimal() and int(cell) % self._tile == 0 for cell in corners
        )

    def place_columns(self, taken: Sequence[str]) -> list[str]:
        """Return the columns that tell a file's samples apart."""
        # On their own, "row" and "col" more likely name a well than a tile.
        has_all = set(PLACE_COLUMNS) <= set(self.headers) or self._has_tile_corners(taken)
        names: Sequence[str] = PLACE_COLUMNS if has_all else ("page", "object")
        # "slice" counts only where our own tables have it, since many others have a column of that name.
        names = VOLUME_COLUMNS if " ".join(VOLUME_COLUMNS) in " ".join(self.headers) else names
        return [name for name in names if name in self.others(taken) and self.holds_whole_numbers(name)]

    def places(self, taken: Sequence[str]) -> dict[str, dict[int, int]]:
        columns = {name: self.filled(name) for name in self.place_columns(taken)}
        for name, cells in columns.items():
            faults = [
                f"row {row}: {name} is {cell}" for row, cell in cells.items() if not WHOLE.fullmatch(cell)
            ]
            refuse(faults, ". That column needs whole numbers")
        return {
            name: {row: int(without_zero_decimals(cell)) for row, cell in cells.items()}
            for name, cells in columns.items()
        }


def refuse(faults: list[str], advice: str = "") -> None:
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise InputError("; ".join(faults[:5]) + more + advice)
