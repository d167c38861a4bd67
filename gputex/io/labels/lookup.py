"""How the cells of a label table that name files are resolved."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.masks.volumes import names_its_structures

from .files import image_named, known_as, mask_named
from .sheets import is_frame, path_of
from .slices import Slices


class Lookup(NamedTuple):
    """How the cells that name files are resolved."""

    folder: Path
    image: Callable[[str], str | None]
    mask: Callable[[str], Path | None] | None
    """None if masks play no part."""

    has_structures: Callable[[Iterable[Path]], bool]
    """Whether the job's objects have names, given the masks that the table lists."""

    slices: Slices = Slices()

    @staticmethod
    def among(
        files: DicomFiles, table: Any, mask_folder: Path | None = None, masks: Sequence[str] = ()
    ) -> "Lookup":
        """A mask's path starts at the folder of masks, at that of the images, or at the table's."""
        folders = list(filter(None, (mask_folder, files.folder, path_of(table).parent)))

        def has_structures(listed: Iterable[Path]) -> bool:
            in_folder = (mask_folder / name for name in masks) if mask_folder else ()
            return any(map(names_its_structures, list(listed) or in_folder))

        def image(cell: str) -> str | None:
            found = image_named(files, cell)
            if found is None and is_frame(table) and cell:  # a program's paths start at its current folder
                return image_named(files, str(Path(cell).absolute()))
            return found

        return Lookup(files.folder, cache(image), cache(partial(mask_named, folders)), has_structures)

    @staticmethod
    def in_stored(table: Path, known: Mapping[str, str], with_masks: bool, with_structures: bool) -> "Lookup":
        """For a table of features, whose files need not be there any more."""
        return Lookup(
            table, partial(known_as, known), Path if with_masks else None, lambda _: with_structures
        )
