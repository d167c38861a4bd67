"""The files that a table's cells name."""

import os
import re
import unicodedata
from pathlib import Path

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how our tables spell a name that is not UTF-8


def locate(folder: Path, cell: str) -> str | None:
    """The name of the file that a cell means, however its slashes, spaces and accents are written."""
    for text in (
        cell,
        _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), cell),
        cell.strip(),
        cell.strip().replace("\\", "/"),
    ):
        for name in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
            if "\0" not in name and len(name) < 1024 and os.path.isfile(folder / name):  # noqa: PTH113
                return Path(os.path.relpath(folder / name, folder)).as_posix()
    return None
