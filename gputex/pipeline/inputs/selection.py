"""The files that a user's patterns pick."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from gputex.core.messages import argument, warn
from gputex.io.names import plain

from .images import Images


def _matches(name: str, pattern: str) -> bool:
    """A pattern fits any run of whole parts of a path, in any letter case. So a folder's name picks all below it."""
    pattern = pattern.replace("\\", "/").removeprefix("./").replace("**/", "*/").removeprefix("*/").strip("/")
    return fnmatchcase(plain(f"/{name}/"), plain(f"*/{pattern}/*"))


class Selection(NamedTuple):
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    @staticmethod
    def of(images: Images) -> "Selection":
        return Selection(images.include, images.exclude)

    def picks(self, name: str) -> bool:
        if self.include and not any(_matches(name, pattern) for pattern in self.include):
            return False
        return not any(_matches(name, pattern) for pattern in self.exclude)

    def spells_out(self, name: str, doubtful: str) -> bool:
        """Whether a pattern that includes the file names its doubtful suffix or folder, and so calls it an image."""
        return any(_matches(name, pattern) and plain(doubtful) in plain(pattern) for pattern in self.include)

    def warn_of_idle_patterns(self, names: Collection[str]) -> None:
        for option, patterns in self._asdict().items():
            for pattern in patterns:
                if not any(_matches(name, pattern) for name in names):
                    warn(f"{argument(option, repr(pattern))} matches no file.")
