"""The map of a volume, as NIfTI or NRRD. Its bands are the fourth axis, and its header holds nothing of the image's."""

import gzip
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.io.images import nrrd
from gputex.io.images.lattice import FROM_LPS
from gputex.io.images.nifti import open_nifti
from gputex.io.images.suffixes import suffix_of

from .layout import SOFTWARE, Layout, MapWriter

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


@dataclass(frozen=True)
class VolumeWriter(MapWriter):
    suffix: str
    affine: Array
    """That of the image's voxels, as a `Lattice` has it."""

    wanted_blocks: Sequence[Box]
    """The rest of the map is nodata."""

    def blocks(self) -> Sequence[Box]:
        return self.wanted_blocks

    def write(self, path: Path, blocks: Iterator[Array]) -> None:
        """The blocks gather in a file beside ``path``, since these formats want one band after another."""
        layout = self.layout
        with tempfile.TemporaryFile(dir=path.parent) as scratch:
            bands = np.memmap(scratch, layout.dtype, "w+", shape=(len(layout.bands), *layout.shape))
            bands[:] = layout.nodata
            for box, values in zip(self.wanted_blocks, blocks, strict=True):
                bands[(slice(None), *box)] = np.moveaxis(values, -1, 0)
            self._write_slices(path, (plane for band in bands for plane in band))

    def _write_slices(self, path: Path, slices: Iterable[Array]) -> None:
        tile, stride = self.tile_and_stride
        to_voxels = np.diag([stride] * 3 + [1.0])
        to_voxels[:3, 3] = (tile - 1) / 2  # a value sits at its tile's centre
        from_xyz = (self.affine @ to_voxels)[:, [2, 1, 0, 3]]
        with path.open("wb") as file:
            if self.suffix == ".nrrd":
                file.write(_nrrd_header(self.layout, from_xyz, self.description))
            with nullcontext(file) if self.suffix == ".nii" else _compressing(file) as stream:
                if self.suffix != ".nrrd":
                    _write_nifti_header(stream, self.layout, from_xyz, self.description)
                for plane in slices:
                    stream.write(plane.tobytes())


def is_volume_map(path: Path) -> bool:
    with suppress(OSError, ValueError, EOFError, zlib.error), path.open("rb") as file:
        if suffix_of(path.name) == ".nrrd":
            return SOFTWARE in nrrd.read_header(file)
        return bool(open_nifti(file)[0]["descrip"].item() == SOFTWARE.encode())
    return False
