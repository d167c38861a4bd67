"""The pictures and volumes of a DICOM file or series."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from gputex.core.batch import Box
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
from gputex.io.images.stacking import SLICES, as_volume

from .datasets import read_dataset
from .headers import Frame, Header, read_header
from .pixels import check_frames, frame_values
from .series import Stack, fill_space, lattice_of, pages_of, stacks_of, without_copies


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
    owner = Owner(
        first.patient, first.series, first.world, frames, instances, len(headers) > 1 or len(first.frames) > 1
    )
    return lattice_of(stack, first.shape)._replace(
        owner=owner, slice_numbers=tuple(frame.order for frame in stack)
    )


def _stacks(frames: Stack, assembly: Assembly) -> list[Stack]:
    """Each makes a volume, or if it has one frame a picture."""
    if not assembly.series:
        return stacks_of(frames) if fill_space(frames) else [[frame] for frame in frames]
    if assembly.mode != "slices" and (lost := [frame for frame in frames if frame.position is None]):
        raise ImageError(f"its slice {lost[0].file.name} has no position; move it out, or give {SLICES}")
    return pages_of(frames)


def sources(path: Path, assembly: Assembly) -> Iterator[ImageSource]:
    """Frames with positions in space make volumes. Any others, such as those of a cine loop, are pages."""
    read = map(_slice_header, assembly.series) if assembly.series else [_picture_header(path)]
    headers = {header.path: header for header in without_copies(read)}
    frames = [frame for header in headers.values() for frame in header.frames]
    dataset_of = lru_cache(1)(_with_pixels)
    instances = frozenset(header.instance for header in headers.values())

    def decode(frame: Frame, _: Box | None, channels: Sequence[int]) -> Stored:
        try:
            with explained(quoting=False):
                values, valid = frame_values(dataset_of(frame.file), frame.number)
        except ImageError as error:
            which = f"its slice {frame.file.name}: " if assembly.series else ""
            raise ImageError(which + marked(error)) from error
        return Stored(from_interleaved(values, channels), valid)

    for number, stack in enumerate(_stacks(frames, assembly)):
        lattice, pages = cache(partial(_lattice, stack, headers, instances)), []
        for k, frame in enumerate(stack):
            header = headers[frame.file]
            pages.append(
                ImageSource(
                    (path,),
                    header.shape,
                    header.depth,
                    header.colours,
                    partial(decode, frame),
                    stored_spacing=partial(
                        list, header.flat_spacing if frame.spacing is None else frame.spacing
                    ),
                    lattice=lattice,
                    in_volume=(number, k),
                    slice_files=(frame.file,),
                    quantity=header.quantity,
                )
            )
        yield from (
            pages if assembly.mode == "slices" or len(pages) == 1 else [as_volume(pages, lattice(), number)]
        )
