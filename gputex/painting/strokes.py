"""The images of a painting session, each with its strokes and the file that keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from gputex.core.errors import InputError
from gputex.io.arrays import read_mask
from gputex.io.files import replacing
from gputex.io.images.suffixes import stem_of
from gputex.pipeline.inputs.discovery import discover
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.inputs.mask_names import masks_by_stem
from gputex.pipeline.inputs.search import find_images


@dataclass(eq=False)
class PaintedImage:
    name: str
    image: Path | np.ndarray
    file: Path
    """Where its strokes are saved, under a name by which ``gputex segment`` pairs them with it."""

    strokes: np.ndarray | None = None
    """They are None until it is shown, unless some were saved earlier."""

    saved: np.ndarray | None = None

    def save(self) -> None:
        """Write the strokes if they have changed. The old file stays until the new one is whole."""
        if self.strokes is None:
            return
        if not self.strokes.any() if self.saved is None else np.array_equal(self.strokes, self.saved):
            return
        if self.saved is None and self.file.exists():
            raise InputError(
                f"{self.file} was not there when this window opened; save the strokes in another folder"
            )
        strokes = self.strokes.astype(np.min_scalar_type(self.strokes.max()))
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.file) as file:
            if self.file.suffix.lower() == ".png":
                Image.fromarray(strokes).save(file, "PNG")
            else:
                tifffile.imwrite(file, strokes, photometric="minisblack", compression="zlib")
        self.saved = strokes

    def move_to(self, folder: Path) -> None:
        """Keep the strokes in another folder from now on. What was saved so far stays where it is."""
        if folder.resolve() != self.file.parents[self.name.count("/")].resolve():
            self.file = _new_file(folder, self.name)
            self.saved = None


def _new_file(folder: Path, name: str) -> Path:
    return folder / f"{stem_of(name)}_scribbles.tif"


def with_saved_strokes(images: dict[str, Path | np.ndarray], folder: Path) -> list[PaintedImage]:
    """Return the images with the strokes that a folder has for them, so that painting goes on where it stopped."""
    own = {image.resolve() for image in images.values() if isinstance(image, Path)}
    there = find_images(folder).names if folder.exists() else []
    found = masks_by_stem([name for name in there if (folder / name).resolve() not in own], list(images))
    painted = []
    for name, image in images.items():
        file = folder / found[name][0] if found[name] else _new_file(folder, name)
        saved = read_mask(file) if found[name] else None
        is_editable = file.suffix.lower() in (".png", ".tif", ".tiff") and not found[name][1:]
        if saved is not None and not (is_editable and 0 <= saved.min() <= saved.max() < 1 << 16):
            raise InputError(
                f"{file} is not the one grey PNG or TIFF of {name}'s strokes; paint into another folder"
            )
        saved = None if saved is None else saved.astype(np.min_scalar_type(saved.max()))
        painted.append(PaintedImage(name, image, file, None if saved is None else saved.copy(), saved))
    return painted


def open_images(paths: Sequence[PathLike], folder: Path | None) -> tuple[list[PaintedImage], Path]:
    """Return the images of a folder or of a list, and the folder of their strokes, by default one among them."""
    given = paths if paths[1:] else paths[0]
    usual = Path(paths[0], "strokes")
    inventory = discover(given, ndim=2, not_images=[folder or usual]).checked()
    if inventory.failures and not Path(paths[0]).is_dir():
        raise InputError("{}: {}".format(*inventory.failures[0]))
    folder = (folder or inventory.path / "strokes").absolute()
    return with_saved_strokes({name: case.path for name, case in inventory.cases.items()}, folder), folder
