"""What a job reads, as its user states it. Importing this costs nothing."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from gputex.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]
"""One path, or a list of them."""


def _checked_list(paths: Any) -> tuple[str, ...]:
    """Check a list of paths, and return them as absolute ones."""
    listed = list(paths) if isinstance(paths, Iterable) and not hasattr(paths, "columns") else [paths]
    for path in listed:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"a job takes a path or a list of paths, and this holds a {type(path).__name__}. Arrays go to "
                "functions such as ordinal_features, and a DataFrame of labels to Images(folder, labels=...)"
            )
    if not listed:
        raise InputError("the list of images is empty")
    absolute = tuple(os.path.abspath(path) for path in listed)  # noqa: PTH100
    path, count = Counter(absolute).most_common(1)[0]
    if count > 1:
        raise InputError(f"the list of images names {path} {count} times")
    return absolute


@dataclass(frozen=True)
class Images:
    """A file or a folder of images, and what is known about them.

    Parameters
    ----------
    path : path or list of paths
        An image, a list of images, or a folder, which is searched recursively. `evaluate` and `train`
        also take a Parquet table that `extract` wrote.
    masks : path, optional
        A folder with a mask, a label image or outlines for each image, under the same stem or with an ending such as
        _mask. It may be the images' own folder; one image's mask; or a COCO file or shapes on a map, for many images.
    labels : path or DataFrame, optional
        A table that lists the files to use. Without one, the classes are the sub-folders.
    label : str, optional
        Its column of classes.
    targets : sequence of str
        Its columns of numbers, for regression.
    group : str, optional
        Its column that marks samples that belong together.
    skip_missing : bool
        Leave out, and count, its rows that lack their file or a value. Otherwise they are errors.
    mask_orientation : {"upright", "stored"}, optional
        Whether masks were drawn on the upright images, or on the stored pixels of photographs that an EXIF tag turns.
        By default upright, with a warning where both would fit. On a DICOM series, a stack of masks follows the
        slices' positions, or with "stored" their numbers; by default the latter if ImageJ wrote it.
    volume : bool
        Take TIFF and NumPy stacks and folders of numbered slices as volumes, and a DICOM slice as its series.
    slices : bool
        Take the slices of any volume as pages.
    structures : sequence of str or int
        Of outlines or of a volume's mask, take only the objects with these names or numbers.
    include : sequence of str
        Take only the files that match one of these patterns, such as "*.jpg" or "batch1/*".
    exclude : sequence of str
        Leave out the files that match one of these.
    mask_threshold : float, optional
        For masks with soft edges or fractions: make one object of the pixels with this value or more. A value below 1
        is a share of the full scale of the mask's dtype, which is 1 for floats.
    class_field : str, optional
        For masks that are outlines: the attribute that holds a shape's class. By default its label.
    """

    path: Paths
    masks: PathLike | None = None
    labels: Any = None
    label: str | None = None
    targets: Sequence[str] = ()
    group: str | None = None
    skip_missing: bool = False
    mask_orientation: str | None = None
    volume: bool = False
    slices: bool = False
    structures: Sequence[str | int] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    mask_threshold: float | None = None
    class_field: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            object.__setattr__(self, "path", _checked_list(self.path))
        for name in ("targets", "structures", "include", "exclude"):
            given = getattr(self, name) or ()
            listed = [given] if isinstance(given, str | int) else given
            object.__setattr__(self, name, tuple(dict.fromkeys(map(str, listed))))

    @property
    def listed(self) -> tuple[str, ...]:
        """The absolute paths, if a list was given."""
        return self.path if isinstance(self.path, tuple) else ()

    @cached_property
    def root(self) -> PathLike:
        """The one file or folder that was given; for a list, the deepest folder that holds all its files."""
        if isinstance(self.path, str | os.PathLike):
            return self.path
        return os.path.commonpath(set(map(os.path.dirname, self.listed)))


def as_images(images: Images | Paths) -> Images:
    return images if isinstance(images, Images) else Images(images)
