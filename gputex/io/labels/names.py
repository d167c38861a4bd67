"""Matching the names that a table or a file of outlines gives with the files that are there."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from urllib.parse import unquote

from gputex.io.images.suffixes import stem_of
from gputex.io.text import with_plain_spaces

_FROM_ELSEWHERE = re.compile(r"[/~]|[A-Za-z][\w+.-]*:/")
"""The start of an absolute path or of an address."""

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def _parts(name: str) -> list[str]:
    return [
        part for part in with_plain_spaces(name).replace("\\", "/").split("/") if part not in ("", ".", "..")
    ]


class FileNames:
    """The names of a folder's images. A cell matches one if the two end alike, and no other ends as much like it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._folders: set[str] = set()
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in self._names:
            *folders, last = _parts(name)
            self._folders.update(folders)
            for start in range(len(folders) + 1):
                for ending in {last, stem_of(last), stem_of(last).removesuffix(".ome")}:
                    self._by_ending[*folders[start:], ending].append(name)

    def match(self, cell: str) -> str | None:
        """Return the one file that a cell means. Its suffix may be missing, and its path may start elsewhere.

        Unless the cell is an absolute path, one of the two must be all of the other's end: a/1.png is not b/1.png.
        """
        if cell in self._names:
            return cell
        is_foreign = bool(_FROM_ELSEWHERE.match(cell.strip().replace("\\", "/")))
        for parts in map(_parts, [cell, unquote(cell).replace("?d=", "/")] if is_foreign else [cell]):
            for start in range(len(parts)):
                found = self._by_ending.get(tuple(parts[start:]), [])
                whole = [name for name in found if name.count("/") == len(parts) - start - 1]
                if is_foreign and start:
                    found = [name for name in found if not self._lies_elsewhere(name, parts[start - 1 :])]
                if found := whole or (found if is_foreign or not start else []):
                    return found[0] if len(found) == 1 else None
        return None

    def _lies_elsewhere(self, name: str, ending: Sequence[str]) -> bool:
        """Return whether the first folder in which a path differs from a file is another class or part of a split."""
        own = "".join(_parts(name)[-len(ending) :][:1])
        return ending[0] in self._folders or {own.lower(), ending[0].lower()} <= _SPLITS

    def matched(self, cells: Collection[str], taken: Iterable[str] = ()) -> dict[str, str]:
        """Return the files of the cells that match one. A file that several paths lead to is only that of its own."""
        found = {cell: name for cell in cells if (name := self.match(cell))}
        ways = Counter(name for name, _ in {(name, tuple(_parts(cell))) for cell, name in found.items()})
        ways.update(set(taken))
        return {cell: name for cell, name in found.items() if ways[name] == 1 or _parts(cell) == _parts(name)}
