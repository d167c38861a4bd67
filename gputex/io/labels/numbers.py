"""Numbers in a table's column, written with decimal points or decimal commas."""

import math
import re

from gputex.io.cells import NUMBER

_SPACING = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
WHOLE = re.compile(r"(-?\d+)(?:[.,]00?)?")


def without_zero_decimals(cell: str) -> str:
    """Return a whole number without its decimals, and any other cell as it is. pandas may write 3 as 3.0."""
    return found[1] if (found := WHOLE.fullmatch(cell)) else cell


def _read(text: str, point: str) -> float | None:
    """The value if ``point`` is the decimal mark, and the other mark groups thousands."""
    text = _SPACING.sub("", text).replace("−", "-")
    grouping = "," if point == "." else "."
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+(\{point}\d*)?", text):
        text = text.replace(grouping, "")
    if grouping in text or not NUMBER.fullmatch(text := text.replace(point, ".")):
        return None
    return float(text) if math.isfinite(float(text)) else None


def parse_column(cells: dict[int, str], delimiter: str | None) -> dict[int, float]:
    """The numbers by row. One decimal mark must serve the whole column; where both could, that is an error.

    The exceptions are the plain cases: only points, or only commas in a file with semicolons.
    """
    readings = {point: {row: _read(text, point) for row, text in cells.items()} for point in ".,"}
    for row, text in cells.items():
        if readings["."][row] is None and readings[","][row] is None:
            raise ValueError(f"row {row}: {text!r} is not a number")
    whole = {
        point: {row: value for row, value in values.items() if value is not None}
        for point, values in readings.items()
        if None not in values.values()
    }
    marks = {mark for text in cells.values() for mark in ".," if mark in text}
    if len(whole) == 1:
        return whole.popitem()[1]
    if whole and "," not in marks:
        return whole["."]
    if whole and marks == {","} and delimiter == ";":
        return whole[","]
    row = next(row for row, text in cells.items() if "," in text)
    raise ValueError(
        f"row {row}: the comma in {cells[row]!r} could be a decimal mark or group thousands; "
        "write the whole column with decimal points and no grouping"
    )
