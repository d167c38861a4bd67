"""The map of a volume, as NIfTI or NRRD. Its bands are the fourth axis, and its header holds nothing of the image's."""

import gzip
import json
import zlib
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex.core.arrays import Array
from gputex.io.images import nrrd
from gputex.io.images.lattice import FROM_LPS
from gputex.io.images.nifti import open_nifti
from gputex.io.images.suffixes import suffix_of

from .layout import SOFTWARE, Layout

SUFFIXES = (".nii", ".nii.gz", ".nrrd")


def _write_nifti_header(file: Any, layout: Layout, affine: Array, description: str) -> None:
    import nibabel

    shape = (*layout.shape[::-1], len(layout.bands))[: 3 + (len(layout.bands) > 1)]
    header = (nibabel.Nifti1Header if max(shape) < 1 << 15 else nibabel.Nifti2Header)(endianness="<")
    header.set_data_shape(shape)
    header.set_data_dtype(layout.dtype)
    header.set_xyzt_units("mm")
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header["descrip"] = SOFTWARE
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", description.encode()))
    header.write_to(file)


def _nrrd_header(layout: Layout, affine: Array, description: str) -> bytes:
    """By hand, since pynrrd writes only whole arrays."""
    *steps, origin = ("({!r},{!r},{!r})".format(*column) for column in (FROM_LPS @ affine)[:3].T.tolist())
    bands = [("list", "none", len(layout.bands))] if len(layout.bands) > 1 else []
    kinds, directions, sizes = zip(
        *zip(["domain"] * 3, steps, layout.shape[::-1], strict=True), *bands, strict=True
    )
    fields = {
        "type": "float" if layout.dtype.kind == "f" else layout.dtype.name,
        "dimension": len(sizes),
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, sizes)),
        "space directions": " ".join(directions),
        "kinds": " ".join(kinds),
        "endian": "little",
        "encoding": "gzip",
        "space origin": origin,
    }
    lines = [
        "NRRD0004",
        *(f"{name}: {value}" for name, value in fields.items()),
        f"{SOFTWARE}:={description}",
        "",
        "",
    ]
    return "\n".join(lines).encode()


def _compressing(file: BinaryIO) -> Any:
    return gzip.GzipFile("", "wb", 1, file, mtime=0)


def write_volume_map(
    path: Path, suffix: str, layout: Layout, affine: Array, settings: dict[str, Any], slices: Iterable[Array]
) -> None:
    """``affine`` is a `Lattice`'s. ``slices`` are those of the first band, then those of the second, and so on."""
    description = json.dumps({"bands": list(layout.bands), "classes": list(layout.classes), **settings})
    from_xyz = affine[:, [2, 1, 0, 3]]
    with path.open("wb") as file:
        if suffix == ".nrrd":
            file.write(_nrrd_header(layout, from_xyz, description))
        with nullcontext(file) if suffix == ".nii" else _compressing(file) as stream:
            if suffix != ".nrrd":
                _write_nifti_header(stream, layout, from_xyz, description)
            for values in slices:
                stream.write(np.ascontiguousarray(values, layout.dtype).tobytes())


def is_volume_map(path: Path) -> bool:
    with suppress(OSError, ValueError, EOFError, zlib.error), path.open("rb") as file:
        if suffix_of(path.name) == ".nrrd":
            return SOFTWARE in nrrd.read_header(file)
        return bool(open_nifti(file)[0]["descrip"].item() == SOFTWARE.encode())
    return False
