"""A volume's voxels: how many there are, how large they are, and where in the world they lie."""

import math
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.spacing import rounded_length

FROM_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From DICOM's world, which runs to the patient's left, back and head, to NIfTI's and ours; and back again."""

_MILLIMETRES = {
    1e3: "m meter metre meters metres",
    25.4: "in inch inches",
    10.0: "cm centimeter centimetre",
    1.0: "mm millimeter millimetre millimeters millimetres",
    1e-3: "um µm μm \\u00b5m micron microns micrometer micrometre micrometers micrometres",
    1e-6: "nm nanometer nanometre nanometers nanometres",
    1e-7: "angstrom å",
}


def in_millimetres(unit: str) -> float | None:
    return next((size for size, names in _MILLIMETRES.items() if unit.strip().lower() in names.split()), None)


def unit_name(millimetres: float) -> str:
    return _MILLIMETRES[millimetres].split()[0]


class Owner(NamedTuple):
    """The identifiers of a DICOM file, where it has them. They are only ever compared."""

    patient: bytes = b""
    series: bytes = b""
    world: bytes = b""
    """Its frame of reference."""

    frames: tuple[tuple[bytes, int], ...] = ()
    """For each slice, its instance and its frame's number from 1."""

    instances: frozenset[bytes] = frozenset()
    """Those of its whole series or file, at every time point."""

    has_several_frames: bool = False

    def __repr__(self) -> str:
        return "Owner()"


class Lattice(NamedTuple):
    shape: tuple[int, ...]
    """(z, y, x)."""

    spacing: tuple[float, ...] | None = None
    """In mm, if it is known."""

    affine: Array | None = None
    """From a voxel's centre (z, y, x, 1) to mm towards the patient's right, front and head, if that is known."""

    owner: Owner = Owner()
    slice_numbers: tuple[int, ...] = ()
    """Those that DICOM gives its slices, by which ImageJ stacks them."""

    other_affine: Array | None = None
    """A NIfTI file's qform, if that contradicts its sform. Programs differ in which they follow."""

    sform_code: int = 1
    """Above 1, the sform registers the volume to something else, and only the qform says how it was scanned."""

    unit: float | None = None
    """The mm in the unit of length that its file names, if any."""

    @property
    def scanner_affine(self) -> Array | None:
        """The one that ITK follows."""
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
    """A spacing that lacks a length, or makes no sense, is unknown."""
    known = len(lengths) and all(length is not None and 0 < length < math.inf for length in lengths)
    return tuple(map(rounded_length, lengths)) if known else None


def lattice_from_spacing(shape: tuple[int, ...], spacing: Array) -> Lattice:
    """A lattice with no place in the world."""
    return Lattice(shape, known_spacing(spacing))


def lattice_from_affine(shape: tuple[int, ...], affine: Array) -> Lattice:
    usable = np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3
    return (
        lattice_from_spacing(shape, np.linalg.norm(affine[:3, :3], axis=0))._replace(affine=affine)
        if usable
        else Lattice(shape)
    )
