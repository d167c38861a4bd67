"""Text in CSV cells that no spreadsheet will run as a formula."""

import re

_RISKY = ("=", "+", "-", "@", "'", "\t", "\r")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def protect(text: str) -> str:
    return f"'{text}" if text.startswith(_RISKY) and not NUMBER.fullmatch(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_RISKY) else text
