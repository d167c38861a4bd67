"""The pictures and volumes of a DICOM file or series."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.arrays import Array, in_native_order
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div
from gputex.core.messages import argument, marked
from gputex.io.images.lattice import Lattice, Owner
from gputex.io.images.source import (
    Assembly,
    ImageError,
    ImageSource,
    Stored,
    explained,
    from_interleaved,
    naming,
)
from gputex.io.images.stacking import SLICES, as_volume, rescaled

from .datasets import FrameValues, first_of, frame_count, pixel_bytes, read_dataset
from .headers import Frame, Header, read_header
from .series import Stack, fill_space, lattice_of, pages_of, stacks_of, without_copies

_COMPRESSED = "1.2.840.10008.1.2.4."
_RLE = "1.2.840.10008.1.2.5"
_JPEG = ("50", "51")
_LOSSLESS_JPEG = ("57", "70")
_JPEG_LS = ("80", "81")
_JPEG_2000 = ("90", "91", "201", "202", "203")
_JPEG_XL = ("110", "111", "112")
_DECODED = (*_JPEG, *_LOSSLESS_JPEG, *_JPEG_LS, *_JPEG_2000, *_JPEG_XL)


def _decompressed(data: bytes, code: str, photometric: str) -> np.ndarray:
    """Return a compressed frame as grey values, palette indices or RGB."""
    import imagecodecs
    from pydicom.pixels import convert_color_space

    if code in _JPEG:
        # Without markers of its own, a stream would be taken for YCbCr.
        space = "RGB" if photometric == "RGB" and b"JFIF" not in data[:32] else None
        return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    if code in _LOSSLESS_JPEG:
        space = "RGB" if photometric.startswith(("RGB", "YBR")) else None  # so that nothing is converted
        samples = imagecodecs.jpeg_decode(data, colorspace=space, outcolorspace=space)
    elif code in _JPEG_LS:
        samples = imagecodecs.jpegls_decode(data)
    elif code in _JPEG_2000:
        samples = imagecodecs.jpeg2k_decode(data, numthreads=1)
    else:
        return imagecodecs.jpegxl_decode(data, numthreads=1)
    return convert_color_space(samples, "YBR_FULL", "RGB") if photometric.startswith("YBR_FULL") else samples


def _as_declared(samples: np.ndarray, dataset: Any) -> Array:
    """Return the samples with the header's size and sign. JPEG and JPEG-LS have no sign, and JPEG 2000's may err."""
    size = max(dataset.BitsAllocated // 8, samples.dtype.itemsize)
    is_signed = bool(dataset.get("PixelRepresentation"))
    if (samples.dtype.kind == "i") == is_signed:
        return samples.astype(f"{samples.dtype.kind}{size}", copy=False)
    unused = 8 * size - dataset.get("BitsStored", 8 * size)
    return samples.astype(f"{'i' if is_signed else 'u'}{size}") << unused >> unused


def _bits(dataset: Any, number: int) -> np.ndarray:
    """Return a frame of single bits. It may start within a byte, and then pydicom 3.0 reads too few."""
    size = dataset.Rows * dataset.Columns
    start, skipped = divmod(number * size, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, ceil_div(skipped + size, 8), start)
    return np.unpackbits(packed, bitorder="little")[skipped:][:size].reshape(dataset.Rows, dataset.Columns)


def check_frames(dataset: Any) -> None:
    """Refuse a file whose pixels are fewer or more than those of the frames that it declares."""
    from pydicom.encaps import generate_fragments

    names = [name for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData") if name in dataset]
    if not names:
        raise ImageError("the DICOM file is truncated, or was saved without its pixels")
    data = dataset[names[0]].value or b""
    count = frame_count(dataset)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax.startswith((_COMPRESSED, _RLE)):
        _, *starts = (fragment[:3] for fragment in generate_fragments(data))
        held = len(starts)
        if syntax != _RLE and starts and held > count:  # a frame may have several fragments
            held = starts.count(starts[0])
        if held < count:
            raise ImageError(f"the file is truncated: it claims {count:,} frames, but holds {held:,}")
        is_too_long = held > count
    else:  # some writers pad, but not by a frame; and frames of single bits must not be padded at all
        spare = len(data) - count * pixel_bytes(dataset)
        if spare < 0:
            raise ImageError("the file is truncated: its pixels end early")
        is_too_long = spare >= max(2, 0 if dataset.BitsAllocated == 1 else pixel_bytes(dataset))
    if is_too_long:
        raise ImageError(f"it holds more pixels than the {count:,} frames that it claims, or pads each frame")


def stored_frame(dataset: Any, number: int) -> Array:
    """Return a frame's stored values as (rows, columns), or as (rows, columns, 3) in RGB."""
    from pydicom.encaps import get_frame
    from pydicom.pixels import pixel_array

    syntax = dataset.file_meta.TransferSyntaxUID
    if dataset.BitsAllocated == 1 and not syntax.is_encapsulated:
        return _bits(dataset, number)
    if not syntax.startswith(_COMPRESSED):
        return in_native_order(pixel_array(dataset, index=number))
    if (code := syntax.removeprefix(_COMPRESSED)) not in _DECODED:
        raise ImageError(f"its pixels are stored as {syntax.name}, which gputex does not decode")
    data = get_frame(dataset.PixelData, number, number_of_frames=frame_count(dataset))
    return _as_declared(_decompressed(data, code, dataset.PhotometricInterpretation), dataset)


def _valid(stored: np.ndarray, dataset: Any) -> Array | None:
    """Return a mask that is false for the padding; None if the file declares no padding."""
    kind = {"f": "Float", "d": "DoubleFloat"}.get(stored.dtype.char, "")
    ends = [dataset.get(f"{kind}PixelPadding{name}") for name in ("Value", "RangeLimit")]
    if ends[0] is None:
        return None
    # Files state these as signed or unsigned, whatever their pixels are.
    given = (end for end in ends if end is not None)
    limits = np.array([int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in given])
    if not kind:
        limits = limits.astype(np.int16 if stored.dtype.kind == "i" else np.uint16)
    return (stored < limits.min()) | (stored > limits.max())


def _inverted(values: np.ndarray, bits: int) -> np.ndarray:
    kind = values.dtype.kind
    return -values if kind == "f" else ~values if kind == "i" else values.dtype.type((1 << bits) - 1) - values


def _frame_values(dataset: Any, number: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a frame's measured values, shaped as by `stored_frame`, and which of its pixels are valid."""
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    stored = stored_frame(dataset, number)
    photometric = dataset.get("PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        return apply_color_lut(stored, dataset)[..., :3], None
    if stored.ndim == 3:
        return stored, None
    valid = _valid(stored, dataset)
    bits = dataset.get("BitsStored", 0)
    scale = FrameValues(dataset, number).rescale()
    if table := first_of(dataset, "ModalityLUTSequence"):
        stored = apply_modality_lut(stored, dataset)
        bits = table.LUTDescriptor[2]
        scale = (1.0, 0.0)
    return rescaled(_inverted(stored, bits) if photometric == "MONOCHROME1" else stored, *scale), valid


def _picture_header(path: Path) -> Header:
    header = read_header(path)
    if header.kind == "structures":
        raise ImageError(f"it is a DICOM segmentation or structure set; give it with {argument('masks')}")
    if header.kind == "other":
        raise ImageError("it is a DICOM file without pixels, such as a report or a directory")
    if header.refusal:
        raise ImageError(header.refusal)
    return header


def _slice_header(path: Path) -> Header:
    with naming(f"{path.name}, which is named like its slices"):
        return _picture_header(path)


def _with_pixels(path: Path) -> Any:
    check_frames(dataset := read_dataset(path, pixels=True))
    return dataset


def _lattice(stack: Stack, headers: Mapping[Path, Header], instances: frozenset[bytes]) -> Lattice:
    first = headers[stack[0].file]
    frames = tuple((headers[frame.file].instance, frame.number + 1) for frame in stack)
    has_several_frames = len(headers) > 1 or len(first.frames) > 1
    owner = Owner(first.patient, first.series, first.world, frames, instances, has_several_frames)
    numbers = tuple(frame.order for frame in stack)
    return lattice_of(stack, first.shape)._replace(owner=owner, slice_numbers=numbers)


def _stacks(frames: Stack, assembly: Assembly) -> list[Stack]:
    """Group frames into stacks, each of which makes a volume, or a picture if it has one frame."""
    if not assembly.series:
        return stacks_of(frames) if fill_space(frames) else [[frame] for frame in frames]
    if assembly.mode != "slices" and (lost := [frame for frame in frames if frame.position is None]):
        raise ImageError(f"its slice {lost[0].file.name} has no position; move it out, or give {SLICES}")
    return pages_of(frames)


def sources(path: Path, assembly: Assembly) -> Iterator[ImageSource]:
    """Yield a volume for each stack of frames with positions, and a page for any other frame, as of a cine loop."""
    read = map(_slice_header, assembly.series) if assembly.series else [_picture_header(path)]
    headers = {header.path: header for header in without_copies(read)}
    frames = [frame for header in headers.values() for frame in header.frames]
    dataset_of = lru_cache(1)(_with_pixels)
    instances = frozenset(header.instance for header in headers.values())

    def decode(frame: Frame, _: Box | None, channels: Sequence[int]) -> Stored:
        try:
            with explained(quoting=False):
                values, valid = _frame_values(dataset_of(frame.file), frame.number)
        except ImageError as error:
            which = f"its slice {frame.file.name}: " if assembly.series else ""
            raise ImageError(which + marked(error)) from error
        return Stored(from_interleaved(values, channels), valid)

    for number, stack in enumerate(_stacks(frames, assembly)):
        lattice = cache(partial(_lattice, stack, headers, instances))
        pages = []
        for k, frame in enumerate(stack):
            header = headers[frame.file]
            page = ImageSource(
                (path,),
                header.shape,
                header.depth,
                header.colours,
                partial(decode, frame),
                stored_spacing=partial(list, header.flat_spacing if frame.spacing is None else frame.spacing),
                lattice=lattice,
                in_volume=(number, k),
                slice_files=(frame.file,),
                quantity=header.quantity,
            )
            pages.append(page)
        stays_flat = assembly.mode == "slices" or len(pages) == 1
        yield from pages if stays_flat else [as_volume(pages, lattice(), number)]
