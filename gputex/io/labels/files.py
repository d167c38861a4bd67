"""The files that a table's cells name."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how our tables spell a name that is not UTF-8


def locate(folder: Path, cell: str, known: Collection[str] | None = None) -> str | None:
    """The name of the file that a cell means, however its slashes, spaces and accents are written.

    With ``known`` it is sought among these names, and not in the folder.
    """
    for text in (
        cell,
        _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), cell),
        cell.strip(),
        cell.strip().replace("\\", "/"),
    ):
        for name in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
            if known is not None:
                if posixpath.normpath(name) in known:
                    return posixpath.normpath(name)
            elif "\0" not in name and len(name) < 1024 and os.path.isfile(folder / name):  # noqa: PTH113
                return Path(os.path.relpath(folder / name, folder)).as_posix()
    return None
