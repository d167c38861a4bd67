"""A volume's voxels: how many there are, how large they are, and where in the world they lie."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gputex.core.spacing import rounded_length

FROM_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""The affine, either way, between DICOM's world (to the patient's left, back and head) and NIfTI's and ours."""


class Owner(NamedTuple):
    """The identifiers of a DICOM file, where it has them. They are only ever compared."""

    patient: bytes = b""
    series: bytes = b""
    world: bytes = b""
    """The identifier of its frame of reference."""

    frames: tuple[tuple[bytes, int], ...] = ()
    """For each slice, its instance and its frame's number from 1."""

    instances: frozenset[bytes] = frozenset()
    """The instances of its whole series or file, at every time point."""

    has_several_frames: bool = False

    def __repr__(self) -> str:
        return "Owner()"


class Lattice(NamedTuple):
    shape: tuple[int, ...]
    """The number of voxels along (z, y, x)."""

    spacing: tuple[float, ...] | None = None
    """The mm between voxels along each axis, if known."""

    affine: np.ndarray | None = None
    """The affine from a voxel's centre (z, y, x, 1) to mm towards the patient's right, front and head, if known."""

    owner: Owner = Owner()
    slice_numbers: tuple[int, ...] = ()
    """The numbers that DICOM gives the slices, by which ImageJ stacks them."""

    other_affine: np.ndarray | None = None
    """A NIfTI file's qform, if that contradicts its sform. Programs differ in which they follow."""

    sform_code: int = 1
    """Above 1, the sform registers the volume to something else, and only the qform says how it was scanned."""

    unit: float | None = None
    """The mm in the unit of length that its file names, if any."""

    @property
    def scanner_affine(self) -> np.ndarray | None:
        """The affine that says how the volume was scanned, which is the one that ITK follows."""
        return self.other_affine if self.other_affine is not None and self.sform_code > 1 else self.affine

    @property
    def spacing_or_ones(self) -> tuple[float, ...]:
        return self.spacing or (1.0, 1.0, 1.0)

    @property
    def tilt(self) -> float:
        """The most by which two of its axes miss a right angle, in degrees."""
        if (affine := self.scanner_affine) is None:
            return 0.0
        axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        return math.degrees(math.asin(min(np.abs(axes.T @ axes - np.eye(3)).max(), 1)))


def known_spacing(lengths: Any) -> tuple[float, ...] | None:
    """Return the lengths, rounded, as a spacing; None if one is missing or makes no sense."""
    known = len(lengths) and all(length is not None and 0 < length < math.inf for length in lengths)
    return tuple(map(rounded_length, lengths)) if known else None


def lattice_from_spacing(shape: tuple[int, ...], spacing: Sequence[float | None] | np.ndarray) -> Lattice:
    """Return a lattice that has no place in the world."""
    return Lattice(shape, known_spacing(spacing))


def lattice_from_affine(shape: tuple[int, ...], affine: np.ndarray) -> Lattice:
    if not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3):
        return Lattice(shape)
    return Lattice(shape, known_spacing(np.linalg.norm(affine[:3, :3], axis=0)), affine)
