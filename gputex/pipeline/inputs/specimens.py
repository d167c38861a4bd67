"""The specimens that paths name, such as "core3" in cracked/core3/007.png and "patient3" in patient3_tile5.png."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from gputex.io.images.suffixes import stem_of

_FEWEST = 3
_BEFORE_LAST_PART = re.compile(r"(.+?)(?:[-_. ]+[^-_. ]+|(?<=\d)[a-zA-Z]+\d+)")


def names_in(file: str) -> list[str]:
    """Return what may name a file's specimen, from the widest on: its folders, and its name without the last part."""
    *folders, name = stem_of(file).split("/")
    found = _BEFORE_LAST_PART.fullmatch(name)
    return [*folders, found[1] if found else name]


def are_enough(sizes: Counter[Hashable]) -> bool:
    """Tell whether groups of these sizes make folds: there are three or more, and none holds over half of the files."""
    return len(sizes) >= _FEWEST and 2 * max(sizes.values()) <= sizes.total()


def specimens_of(classes: Mapping[str, Hashable]) -> dict[str, str]:
    """Return the specimen of each file that has one, given each file's class.

    In each class, the widest of the `names_in` its paths counts that divides it into groups that `are_enough`.
    A name that no two files of one class share is just a file's number.
    """
    by_class = defaultdict(list)
    for file, name in classes.items():
        by_class[name].append(file)
    found: dict[str, str] = {}
    for files in by_class.values():
        names = list(map(names_in, files))
        for depth in range(max(map(len, names))):
            at_depth = [own[min(depth, len(own) - 1)] for own in names]
            if are_enough(Counter(at_depth)):
                found |= zip(files, at_depth, strict=True)
                break
    shared = {
        name
        for (name, _), size in Counter((name, classes[file]) for file, name in found.items()).items()
        if size > 1
    }
    return {file: name for file, name in found.items() if name in shared}
