"""Which frames make which volumes, in which order, and on which lattice."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations, starmap
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.io.images.lattice import FROM_LPS, Lattice, lattice_from_affine
from gputex.io.images.source import ImageError
from gputex.io.images.stacking import SLICES

from .headers import Frame, Header

Stack: TypeAlias = list[Frame]
"""The slices of one volume."""

_SLACK = 0.1
"""The share of a voxel by which a position may be off, since files round them."""

_TURN = 0.01
"""How far the direction cosines of parallel slices may differ."""

_OFF_ROUND = 0.381966
"""An offset that keeps the borders between places off round numbers, which files may store a little high or low."""

_KIND_MARKS = 2
"""The number of a frame's first marks that say what it shows: its echo and its kind of image."""


def _where(frame: Frame) -> Hashable:
    if frame.position is None or frame.orientation is None:
        return None
    step = _SLACK * (1 if frame.spacing is None else frame.spacing.min() or 1)
    return (*np.floor(np.append(frame.position / step, frame.orientation / _TURN) + _OFF_ROUND).tolist(),)


def fill_space(frames: Sequence[Frame]) -> bool:
    """Return whether the frames all have positions, and not all the same one."""
    places = set(map(_where, frames))
    return len(places) > 1 and None not in places


def _grouped(frames: Iterable[Frame], mark: Callable[[Frame], Hashable]) -> list[Stack]:
    groups = defaultdict(list)
    for frame in frames:
        groups[mark(frame)].append(frame)
    return list(groups.values())


def _interleave(first: Stack, second: Stack) -> bool:
    """Return whether two stacks of parallel slices lie between each other for most of the shorter one's length."""
    if not (first[1:] and second[1:] and _are_parallel(first[0], second[0])):
        return False
    normal = np.cross(*np.asarray(first[0].orientation))
    a, b = ([float(normal @ frame.position) for frame in stack] for stack in (first, second))
    return min(max(a), max(b)) - max(min(a), min(b)) >= min(max(a) - min(a), max(b) - min(b)) / 2 > 0


def _told_apart(frames: Stack, mark: Callable[[Frame], Hashable]) -> list[Stack]:
    """Split frames by a mark if that gives volumes of much the same space, unlike a mark that changes along one."""
    groups = _grouped(frames, mark)
    places = [set(map(_where, group)) for group in groups]
    repeat = all(2 * len(a & b) > min(len(a), len(b)) > 1 for a, b in combinations(places, 2))
    return groups if repeat or all(starmap(_interleave, combinations(groups, 2))) else [frames]


def _volumes(frames: Stack) -> list[Stack]:
    """Split frames into the volumes of each echo, phase and the like."""
    groups = [frames]
    for k in range(len(frames[0].marks)):
        groups = [part for group in groups for part in _told_apart(group, lambda frame: frame.marks[k])]  # noqa: B023
    return groups


def _as_acquired(frames: Stack) -> Stack:
    """Sort the frames of one place by their clocks. Times of day that lie round midnight are in one night."""
    hours = [frame.clock[:2] for frame in frames if len(frame.clock.partition(".")[0]) <= len("HHMMSS")]
    passes_midnight = "23" in hours and "00" in hours
    return sorted(frames, key=lambda frame: (passes_midnight and frame.clock < "12", frame.clock))


def _time_points(frames: Stack) -> list[Stack]:
    """Split frames into time points: as numbered, or else, if all places recur equally often, as acquired.

    Where the acquisition times do not tell a place's frames apart, their instances' numbers do.
    """
    frames = sorted(frames, key=lambda frame: (frame.time, frame.order, frame.clock))
    if len(timed := _told_apart(frames, lambda frame: frame.time)) > 1:
        return timed
    by_place = _grouped(frames, _where)
    sizes = {len(group) for group in by_place}
    distinct_times = {len({(frame.order, frame.clock) for frame in group}) for group in by_place}
    if len(sizes | distinct_times) > 1:
        return [frames]
    if all(len({frame.clock for frame in group} - {""}) == len(group) for group in by_place):
        by_place = [_as_acquired(group) for group in by_place]
    return [list(stack) for stack in zip(*by_place, strict=True)]


def _by_position(stack: Stack) -> Stack:
    first = min(stack, key=lambda frame: frame.order)
    normal = np.cross(*np.asarray(first.orientation))
    return sorted(stack, key=lambda frame: float(normal @ frame.position))


def stacks_of(frames: Stack) -> list[Stack]:
    """Return the stacks, each sorted by position, of one file or series whose frames `fill_space`."""
    frames = sorted(frames, key=lambda frame: frame.order)
    if len({frame.time for frame in frames}) > 1 and len(timed := _time_points(frames)) > 1:
        volumes = [volume for stack in timed for volume in _volumes(stack)]
    else:
        volumes = _volumes(frames)
    return [_by_position(stack) for volume in volumes for stack in _time_points(volume)]


def pages_of(frames: Stack) -> list[Stack]:
    """Return the stacks of a series, and after them each slice that has lost its position."""
    placed = [frame for frame in frames if frame.position is not None]
    return stacks_of(placed) + [[frame] for frame in frames if frame.position is None]


def copy_key(header: Header) -> Hashable:
    """Return a key that the files of a slice share if it was saved twice."""
    first = header.frames[0]
    return header.instance, _where(first), first.marks, first.time, first.order


def without_copies(headers: Iterable[Header]) -> list[Header]:
    kept: dict[Hashable, Header] = {}
    for header in headers:
        kept.setdefault(copy_key(header), header)
    return list(kept.values())


def _are_parallel(first: Frame, second: Frame) -> bool:
    if first.orientation is None or second.orientation is None:
        return False
    return bool(np.abs(first.orientation - second.orientation).max() <= _TURN)


def _is_misfit(picture: Header, first: Header, places: set[Hashable]) -> bool:
    """Return whether a picture is a slice of the series that has lost its position, or has another size.

    At an end of the series, its absence would leave no gap.
    """
    frame = picture.frames[0]
    other = first.frames[0]
    if frame.marks[:_KIND_MARKS] != other.marks[:_KIND_MARKS]:
        return False
    if frame.position is None:
        return picture.shape == first.shape
    return _are_parallel(frame, other) and _where(frame) not in places


def find_series(headers: Iterable[Header]) -> list[list[Path]]:
    """Return the files of each series in a folder: its slices in order, then copies. Single pictures are in none."""
    alike: dict[Hashable, Stack] = defaultdict(list)
    by_path = {header.path: header for header in headers if header.kind == "pictures" and header.series}
    for header in by_path.values():
        if header.may_be_slice:
            frame = header.frames[0]
            alike[header.series, header.patient, header.shape, frame.position is None].append(frame)
    found = []
    strays = defaultdict(list)
    for frame in (frame for frames in alike.values() if not fill_space(frames) for frame in frames):
        strays[by_path[frame.file].series, by_path[frame.file].patient].append(by_path[frame.file])
    for frames in filter(fill_space, alike.values()):
        # The time points of one volume may differ in any mark, so the first speaks for all.
        first_time = min(frames, key=lambda frame: frame.time).time
        is_timed = len(_told_apart(frames, lambda frame: frame.time)) > 1
        is_one = is_timed and len(_volumes([frame for frame in frames if frame.time == first_time])) == 1
        for volume in [frames] if is_one else _volumes(frames):
            originals = without_copies(by_path[frame.file] for frame in volume)
            distinct = [header.frames[0] for header in originals]
            first = by_path[distinct[0].file]
            places = set(map(_where, distinct))
            of_series = strays[first.series, first.patient]
            misfits = [stray for stray in of_series if _is_misfit(stray, first, places)]
            pages = pages_of([*distinct, *(header.frames[0] for header in without_copies(misfits))])
            in_order = (frame.file for stack in pages for frame in stack)
            files = [*in_order, *(frame.file for frame in volume), *(header.path for header in misfits)]
            found.append(list(dict.fromkeys(files)))
    return found


def are_parts(first: Stack, second: Stack) -> bool:
    """Return whether two stacks of a series are parts of one volume: the same kind of thing, at other places."""
    is_same_kind = first[0].marks[:_KIND_MARKS] == second[0].marks[:_KIND_MARKS]
    if not (is_same_kind and _are_parallel(first[0], second[0])):
        return False
    return set(map(_where, first)).isdisjoint(map(_where, second))


def _check_alike(stack: Stack) -> None:
    orientations = np.array([frame.orientation for frame in stack])
    if np.ptp(orientations, axis=0).max() > _TURN:
        count = len({tuple(orientation.round(2).ravel()) for orientation in orientations})
        raise ImageError(
            f"its slices have {count} orientations, so they make no volume; {SLICES} takes them as pages"
        )
    spacings = np.array([(0, 0) if frame.spacing is None else frame.spacing for frame in stack])
    if (np.ptp(spacings, axis=0) > 0.001 * spacings.max()).any():
        raise ImageError(f"its slices have pixels of several sizes, so they make no volume; give {SLICES}")
    if len({(frame.marks[0], frame.marks[2]) for frame in stack}) > 1:
        raise ImageError(
            f"its slices differ in their echo or gradient, so they make no volume; give {SLICES}"
        )
    if max(Counter(map(_where, stack)).values()) > 1:
        raise ImageError("several of its slices lie at one position, and nothing tells their volumes apart")


def _even_step(stack: Stack) -> Array:
    """Return the vector from each slice to the next, and refuse slices that are unevenly spaced."""
    positions = np.array([frame.position for frame in stack])
    step = (positions[-1] - positions[0]) / (len(stack) - 1)
    expected = positions[0] + np.arange(len(stack))[:, None] * step
    if np.linalg.norm(positions - expected, axis=1).max() > _SLACK * np.linalg.norm(step):
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        raise ImageError(
            f"its slices are {gaps.min():.4g} to {gaps.max():.4g} mm apart, so it has a gap or uneven spacing; "
            f"add what is missing, or give {SLICES}"
        )
    return step


def lattice_of(stack: Stack, shape: tuple[int, int]) -> Lattice:
    """Return the lattice on which a stack's slices lie, or raise an `ImageError` that says why there is none."""
    first = stack[0]
    size = (len(stack), *shape)
    if first.position is None or first.orientation is None:
        return Lattice(size)
    _check_alike(stack)
    step = _even_step(stack) if len(stack) > 1 else first.thickness * np.cross(*first.orientation)
    if first.spacing is None:
        return Lattice(size)
    affine = np.eye(4)
    across, down = first.orientation
    affine[:3] = np.column_stack([step, down * first.spacing[0], across * first.spacing[1], first.position])
    return lattice_from_affine(size, FROM_LPS @ affine)
