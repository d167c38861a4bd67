"""The objects of a mask on the voxels of its image, matched in world coordinates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

import numpy as np

from gputex.core.arrays import bounding_box
from gputex.core.batch import Box
from gputex.core.blocks import enclosing, lengths_of, moved, relative_to, starts_of
from gputex.core.messages import dimensions, some
from gputex.core.regions import Region, find_objects
from gputex.io.images.lattice import Lattice
from gputex.io.images.source import ImageError
from gputex.io.text import plain

from .objects import whole_numbers

_SLACK = 0.1
"""The share of a voxel by which a mask's voxels may lie off the image's."""

_SCALING_ERROR = 0.01
"""How far a label may be from a whole number. nibabel scales floats to the integer type of a borrowed header."""


def _to_image(mask: Lattice, image: Lattice) -> np.ndarray:
    """Return the (3, 4) integers that take a mask's voxel to its image's, and refuse a mask on another grid."""
    if mask.affine is None or image.affine is None:
        if mask.shape != image.shape:
            raise ImageError(
                f"it has {dimensions(mask.shape)} voxels, but its image has {dimensions(image.shape)}"
            )
        return np.eye(3, 4, dtype=int)
    exact = np.linalg.solve(image.affine, mask.affine)[:3]
    for axis in np.flatnonzero(np.equal(mask.shape, 1)):  # the thickness of a single slice is of no account
        exact[:, axis] /= np.linalg.norm(exact[:, axis])
    whole = np.rint(exact)
    corners = np.array([(*corner, 1) for corner in product(*((0, length - 1) for length in mask.shape))]).T
    reached = exact @ corners
    if (reached.max(axis=1) < -0.5).any() or (reached.min(axis=1) > np.subtract(image.shape, 0.5)).any():
        other_cause = ", or the image lacks slices" if 1 in mask.shape else ""
        raise ImageError(f"it misses its image: the two lie in different places{other_cause}")
    keeps_voxels = np.array_equal(whole[:, :3] @ whole[:, :3].T, np.eye(3))
    if not keeps_voxels or np.abs(reached - whole @ corners).max() > _SLACK:
        sizes = [dimensions(f"{length:g}" for length in lattice.spacing_or_ones) for lattice in (mask, image)]
        measures = f"they measure {sizes[0]} mm, and those {sizes[1]}"
        how = measures if sizes[0] != sizes[1] else "they are shifted or turned"
        raise ImageError(f"its voxels are not its image's: {how}; resample it to the image's grid")
    return whole.astype(int)


def _forms(lattice: Lattice) -> list[Lattice]:
    if lattice.other_affine is None:
        return [lattice]
    return [lattice, lattice._replace(affine=lattice.other_affine)]


def _placement(mask: Lattice, image: Lattice) -> np.ndarray:
    """Return `_to_image` of a mask. Of two places that a file states, that with the image's very grid counts."""
    if mask.affine is not None and image.affine is not None and mask.unit is None and image.unit:
        in_its_unit = (
            np.diag([image.unit] * 3 + [1]) @ mask.affine
        )  # ITK drops the unit, and keeps the numbers
        if np.allclose(in_its_unit, image.affine, atol=1e-3 * image.unit):
            mask = mask._replace(affine=in_its_unit)
    forms = (_forms(mask), _forms(image))
    fits = []
    for pair in zip(*forms, strict=True) if len(forms[0]) == len(forms[1]) else product(*forms):
        with suppress(ImageError):
            fits.append(to_image := _to_image(*pair))
            ends = np.sort(to_image @ np.array([(0, 0, 0, 1), (*np.subtract(mask.shape, 1), 1)]).T)
            if not ends[:, 0].any() and np.array_equal(ends[:, 1] + 1, image.shape):
                return to_image
    default = np.eye(4)[:, [2, 1, 0, 3]]
    if fits and mask.shape == image.shape and np.array_equal(np.abs(np.asarray(mask.affine)), default):
        raise ImageError(
            "it has its image's shape but a default affine, which would put it elsewhere; save it with the image's"
        )
    if fits[1:] and not np.array_equal(fits[0], fits[1]):
        raise ImageError(
            "it fits its image in two places, since a NIfTI file's qform and sform differ; save that with only one"
        )
    return fits[0] if fits else _to_image(mask, image)


def objects_on(image: Lattice, values: np.ndarray, mask: Lattice) -> Iterator[tuple[int, Box, np.ndarray]]:
    """Yield each object's value, box in the image, and voxels, from a mask that may be flipped, permuted or cropped."""
    if values.size == 1 and not values.any():  # as 3D Slicer saves an empty one, anywhere
        return
    to_image = _placement(mask, image)
    axes = np.abs(to_image[:, :3]).argmax(axis=1)
    signs = to_image[range(3), axes]
    values = values.transpose(axes)[tuple(slice(None, None, sign) for sign in signs)]
    if (used := bounding_box((values != 0) & (values == values))) is None:
        return
    first = to_image[:, 3] - (signs < 0) * (np.array(values.shape) - 1) + starts_of(used)
    if (first < 0).any() or (first + lengths_of(used) > image.shape).any():
        raise ImageError("some of its objects lie outside its image")
    labels = np.ascontiguousarray(values[used])
    labels = whole_numbers(labels, _SCALING_ERROR) if labels.dtype.kind == "f" else labels
    for value, box in find_objects(labels):
        yield value, moved(box, first.tolist()), labels[box] == value


def joined(number: int, name: str, parts: Sequence[tuple[Box, np.ndarray]]) -> Region:
    """Return the region that is the union of some boxes' voxels."""
    if not parts:
        return Region.empty(3, number, name)
    box = enclosing([box for box, _ in parts])
    inside = np.zeros(lengths_of(box), bool)
    for part, voxels in parts:
        inside[relative_to(part, box)] |= voxels
    return Region(number, name, box, inside)


def wanted_among(names: Mapping[int, str], wanted: Sequence[str]) -> dict[int, str]:
    """Return the structures wanted by name or number, or all if none is. Letter case counts only among namesakes."""
    exact = set(wanted) & set(names.values())
    loose = {plain(name) for name in wanted if name not in exact}
    found = {
        k: name for k, name in names.items() if not wanted or name in exact or {plain(name), str(k)} & loose
    }
    if wanted and not found:
        listed = some((name or k for k, name in names.items()), 20) or "none"
        raise ImageError(f"it has no structure {' or '.join(wanted)}; it has {listed}")
    return found
