"""Text as people type it in names, and as it stands safely in the cells of a CSV file."""

import re
import unicodedata

_RISKY = ("=", "+", "-", "@", "'", "\t", "\r")
_NO_BREAK_SPACES = str.maketrans("\xa0\u2007\u202f", "   ")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def plain(name: str) -> str:
    """Return a name in the form in which names are compared: without letter case, odd spaces or Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", name).strip("\ufeff").split()).casefold()


def with_plain_spaces(text: str) -> str:
    """Return a cell or a name as it is meant: composed, with no-break spaces as spaces, and with none at its ends."""
    return unicodedata.normalize("NFC", text).translate(_NO_BREAK_SPACES).strip()


def bare(name: str) -> str:
    """Return a file's name without its folders."""
    return name.rpartition("/")[2]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet could take for a formula."""
    return f"'{text}" if text.startswith(_RISKY) and not NUMBER.fullmatch(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_RISKY) else text
