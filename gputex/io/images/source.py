"""One picture or volume of an image file: what its header says, and the way to its stored values."""

import math
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ContextDecorator, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch, unit_geometry
from gputex.core.blocks import lengths_of, overlap, relative_to, whole_box
from gputex.core.errors import InputError
from gputex.core.messages import dimensions, marked
from gputex.core.spacing import axes_of

from .lattice import Lattice, known_spacing

ORIENTATION_TAG = 274
MOST_PIXELS = 1 << 30

ColourModel: TypeAlias = Literal["grey", "rgb", "cmyk", "other"]


@dataclass(frozen=True)
class Colours:
    model: ColourModel
    samples: int
    """The number of samples that are stored for each pixel, alpha included."""

    alphas: tuple[int, ...] = ()
    """Which of the samples are alpha. The first of these says what is transparent."""

    premultiplied: bool = False
    """Whether the colours are stored multiplied by the alpha."""

    palette: np.ndarray | None = None
    """A table of (entries, 3) colours, or (entries, 4) with alpha, into which the first sample is an index."""

    min_is_white: bool = False
    bits: int | None = None
    """The bits of a sample, where the dtype may have more."""

    may_be_pages: bool = False
    """Whether its colours may be the 3 or 4 pages of an array, which tifffile stores as RGB unless it is told."""

    layers: int = 1
    """The number of such pictures that follow each other along the channels, as in ImageJ and OME files."""

    @classmethod
    def plain(cls, samples: int) -> Self:
        """Return the colours of 1 to 4 samples: grey, grey with alpha, RGB or RGBA."""
        return cls("grey" if samples < 3 else "rgb", samples, () if samples % 2 else (samples - 1,))

    @property
    def visible(self) -> list[int]:
        """The numbers of the samples that are not alpha."""
        return [k for k in range(self.samples) if k not in self.alphas]


class Georeference(NamedTuple):
    transform: Any
    """The ``Affine`` that takes a pixel's corner (column, row) to its place in the world, or None."""

    crs: Any
    """The coordinate reference system of the transform, or else of the control points."""

    control_points: Sequence[Any]
    rpcs: Any
    is_point: bool
    """Whether its file calls a pixel a point and not an area. The transform is for the corner either way."""

    ground_scale: float = 1.0
    """How much longer a length is on the ground than on its map, at its centre. In Web Mercator, 0.5 at 60°."""

    has_one_scale: bool = True
    """Whether its pixels all cover about the same area of the ground."""

    def has_grid_of(self, other: "Georeference", shape: Sequence[int]) -> bool:
        """Return whether pictures of this shape coincide to a tenth of a pixel; True if a transform is missing."""
        if self.transform is None or other.transform is None:
            return True
        corners = [(0, 0), (shape[1], 0), (0, shape[0])]
        misses = (math.dist(~self.transform * (other.transform * corner), corner) for corner in corners)
        return max(misses) <= 0.1 and not (self.crs and other.crs and self.crs != other.crs)

    def resampled(self, to_old: Any) -> "Georeference | None":
        """Return the georeference of a resampled picture. Only a transform is kept, so without one there is none.

        ``to_old`` takes the centre (row, column, 1) of a new pixel to the old ones.
        """
        if self.transform is None:
            return None
        (down, _, top), (_, across, left) = to_old[:2].tolist()
        step = type(self.transform)(across, 0, left + (1 - across) / 2, 0, down, top + (1 - down) / 2)
        return self._replace(transform=self.transform * step, rpcs=None)

    def spacing(self) -> tuple[float, ...]:
        """Return the mm between rows and between columns; () without a projected map, as degrees are no lengths."""
        if self.transform is None or not (self.crs and self.crs.is_projected):
            return ()
        a, b, _, d, e, _ = self.transform[:6]
        millimetres = 1000 * self.crs.linear_units_factor[1] * self.ground_scale
        return math.hypot(b, e) * millimetres, math.hypot(a, d) * millimetres


class ImageError(InputError):
    """A file cannot be read as an image. The message gives the cause."""


class Assembly(NamedTuple):
    """How a file's pictures are put together."""

    mode: Literal["auto", "volume", "slices"] = "auto"
    """With "volume" a TIFF or NumPy stack is one too; with "slices" every volume is taken as pages."""

    ndim: int | None = 2
    """The number of axes that every page must have, if it matters."""

    series: tuple[Path, ...] = ()
    """All the files of a DICOM series or of a folder of slices; or an NRRD header and its data."""


class Stored(NamedTuple):
    """The pixels that a decoder gives, before they are turned upright or grey."""

    samples: np.ndarray
    """The (channels, *space) values, in any memory layout and byte order."""

    valid: Array | None = None
    """A (*space) mask, or one for each channel, that is false where the file marks no data. Alpha plays no part."""


Decoder: TypeAlias = Callable[[Box | None, Sequence[int]], Stored]
"""A function that decodes the given channels. It gets a box only if its source is ``windowed``."""


class Level(NamedTuple):
    """The pixels of a reduced level of a pyramid. The fields are those of `ImageSource`."""

    stored_shape: tuple[int, ...]
    decode: Decoder
    windowed: bool


def from_interleaved(samples: np.ndarray, channels: Sequence[int]) -> np.ndarray:
    """Return (channels, H, W) from (H, W) or (H, W, all channels); as a view if the channels are consecutive."""
    planes = samples[None] if samples.ndim == 2 else samples.transpose(2, 0, 1)
    consecutive = list(channels) == list(range(channels[0], channels[-1] + 1))
    return planes[channels[0] : channels[-1] + 1] if consecutive else planes[list(channels)]


def whole(decode: Callable[[], np.ndarray]) -> Decoder:
    """Return the decoder of a format that gives all its interleaved samples at once."""
    return lambda _, channels: Stored(from_interleaved(decode(), channels))


class explained(ContextDecorator):
    """Turns whatever a decoder raises for a bad file into an `ImageError`. ``quoting=False`` hides quoted values.

    It is a class because a file passes through several, and those of `contextmanager` take five times as long.
    """

    def __init__(self, *, quoting: bool = True) -> None:
        self._quoting = quoting

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, ImageError | MemoryError):
            return
        if isinstance(error, ModuleNotFoundError):
            raise ImageError(f"reading it needs the module {error.name}, which is not installed") from error
        cause = error if self._quoting else re.sub(r"""(?s)b?['"].*['"]""", "…", str(error))
        message = f"the file is damaged, truncated or of an unsupported kind ({cause})"
        raise ImageError(message) from (error if self._quoting else None)


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Put ``subject`` before the message of any `ImageError`, to say which file is at fault."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"{subject}: {marked(error)}") from error


@dataclass(frozen=True)
class ImageSource:
    files: tuple[Path, ...]
    stored_shape: tuple[int, ...]
    depth: str
    colours: Colours
    decode: Decoder
    orientation: int = 1
    """The EXIF code of how to turn it upright."""

    windowed: bool = False
    """Whether the decoder can give a box without the rest."""

    georeference: Callable[[], Georeference | None] = lambda: None
    """A function that looks up the picture's place in the world, which few jobs need."""

    stored_spacing: Callable[[], Sequence[float | None]] = tuple
    """A function that looks up a flat picture's mm between rows and between columns. Dots per inch do not count."""

    labels: Callable[[], Sequence[str | None]] = tuple
    """A function that looks up what the file calls its layers, or else its samples."""

    bookmark: int = 0
    """A position, or 0, from which `open_sources` can start at this picture without reading those before it."""

    lattice: Callable[[], Lattice] | None = None
    """A function that gives the lattice of a volume, of a slice's volume, or of a medical picture one voxel deep."""

    in_volume: tuple[int, int] = (0, 0)
    """That volume's number in the file, and this slice's in the volume."""

    slice_files: tuple[Path, ...] = ()
    """In a series, the file of each of its slices."""

    quantity: str = ""
    """What its values measure, if its file says: a DICOM modality, and perhaps a unit."""

    hyperstack: np.ndarray | None = None
    """In a stack of both time points and slices, the number of each one's page, as (time points, slices)."""

    data_bar: Callable[[], int] = int
    """A function that looks up how many of its lowest rows are a microscope's data bar."""

    levels: Sequence[Callable[[], Level]] = ()
    """For a pyramid, functions that give its reduced levels. The limit of pixels is then for the level that is read."""

    full_size: "ImageSource | None" = None
    """For a reduced level, the picture that it reduces."""

    def __post_init__(self) -> None:
        if not (self.levels or self.full_size):
            check_pixel_limit(self.stored_shape)

    @property
    def reduction(self) -> tuple[float, ...]:
        """How many pixels of the full size one of its own spans, along each axis. A level's size is rounded."""
        pairs = list(zip((self.full_size or self).shape, self.shape, strict=True))
        times = round(max(pairs)[0] / max(pairs)[1])
        is_whole = all(abs(full / times - own) <= 1 for full, own in pairs)
        return tuple(times if is_whole else full / own for full, own in pairs)

    def at_level(self, level: Level) -> "ImageSource":
        """Return this picture with the pixels of a reduced level."""
        reduced = replace(self, levels=(), full_size=self, **level._asdict())
        factors = reduced.reduction[::-1] if 5 <= self.orientation <= 8 else reduced.reduction

        def spacing() -> list[float | None]:
            return [
                length and length * times
                for length, times in zip(self.stored_spacing(), factors, strict=False)
            ]

        return replace(reduced, stored_spacing=spacing)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored_shape[::-1] if 5 <= self.orientation <= 8 else self.stored_shape

    @property
    def samples(self) -> int:
        """The number of samples that are stored for each pixel, in all layers."""
        return self.colours.layers * self.colours.samples

    def spacing(self) -> tuple[float, ...] | None:
        """Return the mm along each axis of the upright picture or of the volume; None if the file does not say."""
        if len(self.stored_shape) == 3:
            return self.lattice().spacing if self.lattice else None
        with explained():
            spacing = known_spacing(self.stored_spacing())
        return spacing and (spacing[::-1] if 5 <= self.orientation <= 8 else spacing)

    @property
    def axes(self) -> str | None:
        """The nearest anatomical directions of the axes, for a volume with a place in the world."""
        return axes_of(self.lattice().affine) if self.lattice else None

    @property
    def streams(self) -> bool:
        """Whether reading a box takes time and memory for its own pixels only."""
        return self.windowed and self.orientation == 1

    def read(
        self, box: Box | None = None, channels: Sequence[int] | None = None, *, apart: bool = False
    ) -> ImageBatch:
        """Return the stored values, upright, as one image.

        It is masked where none of the channels that are read has data; or with ``apart``, each where it has none.
        """
        box = self.within_bounds(box)
        check_pixel_limit(lengths_of(box) if box and self.streams else self.stored_shape)
        wanted = range(self.samples) if channels is None else channels
        with explained():
            samples, valid = self.decode(box if self.streams else None, wanted)
        valid = valid if valid is None or valid.ndim < samples.ndim or apart else valid.any(axis=0)
        mask = None if valid is None or valid.all() else valid
        image = ImageBatch(samples, mask, unit_geometry(len(self.shape)))
        if box and self.streams:
            return image
        if image.size != self.stored_shape:
            raise ImageError("the file is damaged: its pixels do not have the size that its header gives")
        if self.orientation != 1:
            image = image.with_arrays(partial(upright, orientation=self.orientation))
        return image.cropped(box) if box else image

    def within_bounds(self, box: Box | None) -> Box | None:
        """Return the box with all its ends given and inside the picture; None for the whole picture."""
        if box is None:
            return None
        box = tuple(slice(*part.indices(length)[:2]) for part, length in zip(box, self.shape, strict=True))
        return None if lengths_of(box) == self.shape else box


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of stored (..., H, W) pixels that is turned as an EXIF code says."""
    if orientation == 1:
        return array
    array = array.swapaxes(-2, -1) if 5 <= orientation <= 8 else array
    down = -1 if orientation in (3, 4, 7, 8) else 1
    return array[..., ::down, :: -1 if orientation in (2, 3, 6, 7) else 1]


def check_pixel_limit(shape: tuple[int, ...]) -> None:
    if min(shape) < 1:
        raise ImageError(f"it has no pixels: its size is {dimensions(shape[::-1])}")
    if math.prod(shape) > MOST_PIXELS:
        raise ImageError(f"{dimensions(shape[::-1])} pixels are more than the limit of {MOST_PIXELS:,}")


def check_bands_are_not_last(pages: int, height: int, width: int) -> None:
    """Refuse a stack of very narrow pages: it is an array of (height, width, bands), saved without saying so."""
    times = 2 if width <= 16 or pages == height else 8
    if pages > 1 and (width == 1 or min(pages, height) >= times * width + 2):
        raise ImageError(
            f"its {pages} pages are {width} wide, as when an array of the shape ({pages}, {height}, {width}) is "
            "saved row by row; save it with the bands first, or without that axis if there is one band"
        )


class Picture:
    """A source whose values are converted for some use, such as to grey or to the numbers of objects.

    It keeps the box that it decoded last, and cuts later boxes from that where it can.
    """

    def __init__(self, source: ImageSource, convert: Callable[[Box | None], ImageBatch]) -> None:
        self.source = source
        self._convert = convert
        self._held: tuple[Box, ImageBatch] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    def read(self, box: Box | None = None) -> ImageBatch:
        part = self.source.within_bounds(box)
        whole_page = whole_box(self.shape)
        box = part or whole_page
        if self._held is None or overlap(box, self._held[0]) != box:
            self.forget()
            decoded = part if self.source.streams else None
            self._held = decoded or whole_page, self._convert(decoded)
        held_box, image = self._held
        return image if box == held_box else image.cropped(relative_to(box, held_box))

    def changed(self, change: Callable[[ImageBatch], ImageBatch]) -> "Picture":
        """Return this picture with a change applied that needs the whole of it."""
        return Picture(replace(self.source, windowed=False), lambda _: change(self._convert(None)))

    def forget(self) -> None:
        """Let go of what was decoded."""
        self._held = None


def open_regular(path: Path) -> BinaryIO:
    """Open a file for reading, but refuse a pipe or a device, which could block for ever or never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise ImageError(f"{path.name} is no regular file")
    return path.open("rb")


def _window(
    decode: Callable[[], np.ndarray], held: list[np.ndarray], box: Box | None, channels: Sequence[int]
) -> Stored:
    """Decode a box of a small picture. All its boxes are cut from one decoding, which ``held`` keeps."""
    held += [] if held else [decode()]
    return Stored(from_interleaved(held[0][box or ()], channels))


class PlainPicture(NamedTuple):
    """The one picture of a file that is stored in its format's most usual way.

    A job's files are mostly of a few kinds, so what a header means is worked out once for each kind.
    """

    kind: ImageSource
    """A source that describes all but the file, the size and the pixels. Files of one kind share this object."""

    stored_shape: tuple[int, ...]
    decode: Callable[[], np.ndarray]
    """A function that gives (H, W) or (H, W, samples), for as long as the file is open."""

    def source(self, path: Path) -> ImageSource:
        decode = partial(_window, self.decode, []) if self.kind.windowed else whole(self.decode)
        return replace(self.kind, files=(path,), stored_shape=self.stored_shape, decode=decode)


@cache
def photograph_kind(depth: str, samples: int, orientation: int) -> ImageSource:
    """Return the kind of a grey or RGB picture, perhaps with alpha, whose header says nothing else."""
    return ImageSource((), (1, 1), depth, Colours.plain(samples), whole(lambda: np.empty(0)), orientation)
