"""The specimens that paths name, such as "core3" in cracked/core3/007.png and "patient3" in patient3_tile5.png."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from gputex.io.images.suffixes import stem_of

_GAP = r"[-_. ,=(\[]+"
_PLACE = "(?:[xyzwhd]|row|col|column|tile|patch|crop|slice|level)"
_EXPORT_MARK = re.compile(r"(_[a-zA-Z]{3,4})?\.rf\.\w+$")
"""Roboflow gives each copy of a picture its former suffix and a hash."""

_BEFORE_LAST_PART = re.compile(rf"(.+?)(?:{_GAP}[^-_. ,=(\[]+|(?<=\d)[a-zA-Z]+\d+)")
_BEFORE_A_NUMBER = re.compile(
    rf"(.*\d){_GAP}(?:[a-z]*\d+|{_PLACE})|(.+?){_GAP}{_PLACE}[-_= ]?\d+", re.IGNORECASE
)
_BEFORE_COORDINATES = re.compile(rf"(.*[a-zA-Z]){_GAP}\d{{1,6}}{_GAP}\d{{1,6}}")
_SAID_TO_BE_ONE = re.compile(r"(?<![a-z])(?:patient|subject|specimen|case)[-_ ]?\d+", re.IGNORECASE)


def beginnings_of(file: str) -> list[str]:
    """Return what may name a file's specimen, the widest first: p3 and p3_x1 for p3_x1_y2.png.

    That is its name without the last part, and without further numbers and places; and a part such as "patient3".
    """
    name, is_export = _EXPORT_MARK.subn("", stem_of(file).rpartition("/")[2].rstrip(")]"))
    found = [name] * is_export
    match = _BEFORE_LAST_PART.fullmatch(name)
    while match:
        found.insert(0, match[1] or match[2])
        match = _BEFORE_A_NUMBER.fullmatch(found[0])
    if match := _BEFORE_COORDINATES.fullmatch(name):
        found.insert(0, match[1])
    if (said := _SAID_TO_BE_ONE.search(name)) and said[0] != name:
        found.insert(0, said[0])
    return list(dict.fromkeys(found))


def are_enough(groups: Iterable[Hashable], fewest: int = 2) -> bool:
    """Tell whether the groups of some files make folds: there are enough, and none holds over four fifths of them."""
    sizes = Counter(groups)
    return len(sizes) >= fewest and 5 * max(sizes.values()) <= 4 * sizes.total()


def _ways_to_group(files: Sequence[str], fewest_names: int) -> list[dict[str, str]]:
    """Return the files' names at each level that gives enough groups: their folders, and then their beginnings."""
    folders = [file.split("/")[:-1] for file in files]
    beginnings = list(map(beginnings_of, files))
    ways = []
    for names, fewest in [(folders, 2), (beginnings, fewest_names)]:
        for depth in range(max(map(len, names))):
            pairs = zip(files, names, strict=True)
            way = {file: own[min(depth, len(own) - 1)] if own else file for file, own in pairs}
            if are_enough(way.values(), fewest) and len(set(way.values())) < len(files):
                ways.append(way)
    return ways


def _spans(names: Mapping[str, str], others: Mapping[str, Hashable]) -> bool:
    """Tell whether the files of a name have two or more of the ``others`` between them, on average."""
    return len({(name, others[file]) for file, name in names.items()}) >= 2 * len(set(names.values()))


def specimens_of(classes: Mapping[str, Hashable]) -> dict[str, str]:
    """Return the specimen of each file that has one, given each file's class.

    In each class the widest name counts that gives enough groups. One that all classes use, such as a magnification,
    yields to a narrower one that cuts across it and keeps to its class.
    """
    by_class = defaultdict(list)
    for file, name in classes.items():
        by_class[name].append(file)
    # Two beginnings may just be two cameras, unless another class shows that names are specimens.
    fewest = 2 if any(_ways_to_group(files, 3) for files in by_class.values()) else 3
    ways = [found for files in by_class.values() if (found := _ways_to_group(files, fewest))]

    def at_level(level: int) -> dict[str, str]:
        return {file: name for own in ways for file, name in own[min(level, len(own) - 1)].items()}

    chosen = at_level(0)
    for narrower in map(at_level, range(1, max(map(len, ways), default=0))):
        if _spans(chosen, classes) and _spans(narrower, chosen) and not _spans(narrower, classes):
            chosen = narrower
    sizes = Counter((name, classes[file]) for file, name in chosen.items())
    shared = {name for (name, _), size in sizes.items() if size > 1}
    return {file: name for file, name in chosen.items() if name in shared}
