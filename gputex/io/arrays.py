"""Reading images, volumes and masks into arrays, for Python."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.arrays import EIGHT_BITS, Array
from gputex.core.batch import ImageBatch
from gputex.core.blocks import whole_box
from gputex.core.channels import ALL, Channel, checked_channel
from gputex.core.checks import one_of
from gputex.core.errors import InputError
from gputex.core.messages import some, warn
from gputex.core.regions import Region, as_labels
from gputex.core.regridding import Regridding, holds_whole_numbers
from gputex.core.spacing import checked_length
from gputex.features.inputs import as_array, to_batch
from gputex.features.ranges import EightBitLuma
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.formats import first_and_all, open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.lattice import Lattice, Owner
from gputex.io.images.source import Assembly, Colours, ImageError, ImageSource, naming, whole
from gputex.io.masks.choice import MaskChoice, checked_mask_options
from gputex.io.masks.objects import as_objects
from gputex.io.masks.reading import open_mask
from gputex.io.masks.volumes import has_place_in_world, is_dicom_mask, structure_reader, volumes_in


def read_image(
    path: str | os.PathLike[str], *, channel: int | str | Sequence[int | str] | None = None
) -> Array:
    """Read an image file as upright grey values, or as its channels.

    Parameters
    ----------
    path : path
        A PNG, TIFF, JPEG, JPEG 2000, AVIF, HEIC, BMP, GIF, PNM, WebP, Sun raster, ENVI, NumPy or DICOM file. Of a
        volume, it gives the slices as pages.
    channel : int, str, a list of them, or "all", optional
        Instead of the luma, take a channel by its number from 0, or by its name, such as "red" or "DAPI". With a list,
        or "all" but alpha, the result has a last axis of channels.

    Returns
    -------
    (H, W) array, or (pages, H, W) for a stack
        In the file's own dtype, except that colour becomes unrounded float64 luma, which remembers a depth of
        8 bits. A masked array if the file has fully transparent, nodata or padding pixels, or a data bar.

    Raises
    ------
    ValueError
        If the file is damaged, of an unsupported kind, or has more than 2³⁰ pixels.
    """
    chosen = checked_channel(channel)
    with_axis = channel == ALL or isinstance(channel, list | tuple | range)
    with naming(os.fspath(path)):
        with open_sources(path) as sources:
            pages = [_as_read(source, chosen, with_axis) for source in sources]
        if len({page.shape for page in pages}) != 1:
            raise ImageError(f"its {len(pages)} pages do not have one size; the commands take such files")
    return as_array(pages) if len(pages) > 1 else pages[0]


def _as_read(source: ImageSource, channel: Channel, with_axis: bool) -> np.ndarray:
    page = as_grey(source, channel).read()
    if rows := source.data_bar():
        page = page.within(np.indices(page.size)[0] < page.size[0] - rows)
    if with_axis:
        return _with_channels_last(page)
    planes = page.planes
    is_luma = source.depth == EIGHT_BITS and planes.dtype.kind == "f"
    return masked_array(planes.view(EightBitLuma) if is_luma else planes, page.mask)


def masked_array(values: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
    return values if inside is None else np.ma.MaskedArray(values, ~inside)


def _with_channels_last(image: ImageBatch) -> np.ndarray:
    planes = image.planes[None] if image.as_luma else np.require(image.data, requirements="W")
    return masked_array(planes, image.channel_masks).transpose(1, 2, 0)


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels with their size and their place in the world, as `read_volume` gives them.

    Parameters
    ----------
    data : (z, y, x) array
        With several time points, (pages, z, y, x). A masked array if the file marks voxels as padding.
    spacing : (z, y, x)
        The distances between voxels, in mm; ones if the file gives none.
    affine : (4, 4) array, optional
        From a voxel's centre (z, y, x, 1) to mm towards the patient's right, front and head, as in NIfTI.
    """

    data: Array = field(repr=False)
    spacing: tuple[float, ...]
    affine: Array | None = field(default=None, repr=False)
    _made_from: tuple[Lattice, list[Regridding]] | None = field(default=None, init=False, repr=False)

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError(
            "a Volume is no array; pass its .data with ndim=3, resampled first if its voxels are no cubes"
        )

    @property
    def _lattice(self) -> Lattice:
        owner = self._made_from[0].owner if self._made_from else Owner()
        owner = owner._replace(frames=(), instances=frozenset())
        return Lattice(self.data.shape[-3:], self.spacing, self.affine, owner)

    def resampled(self, spacing: Any, order: int = 1) -> "Volume":
        """Return the volume on a grid with the same centre, as the commands resample. Whole numbers are rounded again.

        Parameters
        ----------
        spacing : float or (z, y, x)
            In mm.
        order : {1, 3}
            Linear interpolation, or a cubic spline.
        """
        one_of(order, "order", (1, 3))
        target = tuple(map(checked_length, [spacing] * 3 if np.ndim(spacing) == 0 else spacing))
        if len(target) != 3:
            raise InputError(f"spacing takes one length, or one for each of z, y and x; not {spacing!r}")
        grid = Regridding(self.data.shape[-3:], self.spacing, target, order)
        pages = []
        for page in self.data if self.data.ndim == 4 else [self.data]:
            image = to_batch(page, ndim=3)
            image = grid.values(image.cropped, grid.whole, holds_whole_numbers(image.data))
            pages.append(masked_array(image.planes, image.mask))
        data = as_array(pages) if self.data.ndim == 4 else pages[0]
        result = Volume(data, target, None if self.affine is None else grid.affine(self.affine))
        first, steps = self._made_from or (self._lattice, [])
        object.__setattr__(result, "_made_from", (first, [*steps, grid]))
        return result


def _assembled(path: Path) -> tuple[Path, Assembly]:
    files = DicomFiles(path if path.is_dir() else path.parent)
    if (name := files.series_under("") if path.is_dir() else path.name) is None:
        raise ImageError("the folder holds no DICOM series")
    series = tuple(files.folder / file for file in files.series_of(name))
    return files.folder / name, Assembly("volume", 3, series)


def read_volume(path: str | os.PathLike[str], *, channel: int | str | None = None) -> Volume:
    """Read a volume with its spacing and its place in the world.

    Parameters
    ----------
    path : path
        A NIfTI or NRRD file; a DICOM file of several frames, any slice of a series, or a folder with one series;
        or a TIFF or NumPy stack.
    channel : int or str, optional
        One of its channels, instead of the luma.

    Returns
    -------
    Volume
        With ``data`` (z, y, x), ``spacing``, ``affine`` and ``resampled(spacing, order=1)``. DICOM slices are
        in the order of their positions, and rescaled; the voxels of other files are in their stored order.

    Raises
    ------
    ValueError
        If the file is damaged or flat, or if a series has a gap, a tilt or several orientations.
    """
    with naming(os.fspath(path)):
        file, assembly = _assembled(Path(path))
        with open_sources(file, assembly=assembly) as sources:
            lattices, pages = [], []
            for source in first_and_all(sources)[1]:
                lattices.append(source.lattice() if source.lattice else Lattice(source.shape))
                pages.append(as_grey(source, checked_channel(channel)).read())
        if len({(lattice.shape, lattice.spacing) for lattice in lattices}) > 1:
            raise ImageError(f"its {len(pages)} volumes do not have one size; the commands take such files")
        if pages[0].channel_count > 1:
            raise InputError("read_volume takes one channel at a time")
    arrays = [masked_array(page.planes, page.mask) for page in pages]
    stored = lattices[0]
    volume = Volume(as_array(arrays) if pages[1:] else arrays[0], stored.spacing_or_ones, stored.affine)
    object.__setattr__(volume, "_made_from", (stored._replace(spacing=volume.spacing), []))
    return volume


def _structures_like(read: Callable[[Lattice], list[Region]], has_place: bool, like: Volume) -> list[Region]:
    first, steps = like._made_from or (like._lattice, [])
    if steps and has_place:  # it may have been drawn on the new voxels
        with suppress(ImageError):
            return read(like._lattice)
    regions = read(first)
    for grid in steps:
        regions = [Region(old.number, old.name, *grid.region(old.box, old.inside)) for old in regions]
    return regions


def _filled_outlines(like: Any, choice: MaskChoice) -> Array:
    if like is None:
        raise InputError("outlines do not say how large their image is; pass that, or its path, as like")
    with ExitStack() as stack:
        if isinstance(like, str | os.PathLike):
            pages = list(stack.enter_context(open_sources(like)))
        else:
            is_colour = np.ndim(like) == 3 and np.shape(like)[-1] <= 4
            shape = np.shape(like)[:2] if is_colour else np.shape(like)[-2:]
            page = ImageSource((Path(),), shape, EIGHT_BITS, Colours.plain(1), whole(lambda: np.empty(0)))
            pages = [page] * (1 if is_colour else math.prod(np.shape(like)[:-2]))
        objects_on_page = stack.enter_context(open_mask(choice, pages[0], pages.__len__))
        labels = [objects_on_page(k, page).labels(whole_box(page.shape)) for k, page in enumerate(pages)]
    return np.stack(labels) if labels[1:] else labels[0]


def _flat_mask(path: Path, like: Any, choice: MaskChoice) -> Array:
    if choice.structures or is_dicom_mask(path):
        raise InputError("structures lie in the world, not on pixels; pass their volume as like")
    with open_sources(path, assembly=Assembly(ndim=None)) as sources:
        pages = []
        for number, source in enumerate(sources):
            if len(source.shape) == 3:
                raise InputError("the mask of a volume may be flipped or cropped; pass that volume as like")
            pages.append(as_objects(source, number, choice).read().planes)
    if like is not None and pages[0].shape != np.shape(like)[-2:]:
        raise ImageError(f"it has the shape {pages[0].shape}, but its image has {np.shape(like)}")
    return as_array(pages) if pages[1:] else pages[0]


def read_mask(
    path: str | os.PathLike[str],
    *,
    like: Any = None,
    structure: str | int | None = None,
    threshold: float | None = None,
    orientation: str | None = None,
) -> Array:
    """Read a mask as the commands do: 0 outside, and a number for each object.

    Parameters
    ----------
    path : path
        Any image or file of outlines; or for a volume also a NIfTI, NRRD, DICOM SEG or RTSTRUCT file.
    like : Volume, array or path, optional
        The mask's image, which a flat picture does not need. A volume's mask is matched to it in world coordinates,
        and resampled as the volume was. Outlines on a map, or for many images, need its path.
    structure : str or int, optional
        Take only the object of this name or number.
    threshold : float, optional
        Make one object of the pixels with this value or more, as `Images` does with ``mask_threshold``.
    orientation : {"upright", "stored"}, optional
        For a volume's mask that has no place in the world, as ``mask_orientation`` of `Images`.

    Returns
    -------
    array of integers
        In the image's shape. Where structures overlap, the later one counts, and a warning says so.

    Raises
    ------
    ValueError
        If the mask misses its image, lies on other voxels, or has a soft edge.
    """
    wanted = () if structure is None else (str(structure),)
    choice = checked_mask_options(orientation, wanted, threshold)._replace(candidates=(Path(path),))
    if choice.is_outlines and not isinstance(like, Volume):
        return _filled_outlines(like, choice)
    with naming(os.fspath(path)), ExitStack() as stack:
        if choice.is_outlines:
            raise InputError("outlines are flat; pass a picture or a stack of them as like")
        if not isinstance(like, Volume):
            return _flat_mask(Path(path), like, choice)
        everything = whole_box(like.data.shape[-3:])
        read = structure_reader(choice, stack)
        pages = []
        for number in range(volumes_in(Path(path), (like._made_from or [like._lattice])[0].shape[0])):
            structures = _structures_like(partial(read, number), has_place_in_world(Path(path)), like)
            pages.append(as_labels(structures, everything))
            if sum(np.count_nonzero(region.inside) for region in structures) > np.count_nonzero(pages[-1]):
                names = some(region.name or region.number for region in structures)
                warn(f"The structures of {os.fspath(path)} overlap; structure= gives each whole: {names}.")
    return np.stack(pages) if pages[1:] else pages[0]
