"""Comparing the names that people type: those of columns, and of structures."""

import unicodedata


def plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).strip("\ufeff").split()).casefold()
