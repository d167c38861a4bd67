"""The names of files, columns and structures, as people type them."""

import unicodedata


def plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).strip("\ufeff").split()).casefold()


def bare(name: str) -> str:
    """A file's name without its folders."""
    return name.rpartition("/")[2]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]
