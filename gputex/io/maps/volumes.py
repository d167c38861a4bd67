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

from gputex.core.batch import Box
from gputex.core.blocks import enclosing, lengths_of, relative_to
from gputex.core.spacing import unit_name
from gputex.io.images import nrrd
from gputex.io.images.lattice import FROM_LPS, Lattice
from gputex.io.images.nifti import open_nifti
from gputex.io.images.suffixes import suffix_of

from .layout import SOFTWARE, Layout, MapWriter

SUFFIXES = (".nii", ".nii.gz", ".nrrd")


def _write_nifti_header(
    file: Any, layout: Layout, sform: np.ndarray, qform: np.ndarray, code: int, description: str
) -> None:
    import nibabel

    shape = (*layout.shape[::-1], len(layout.bands))[: 3 + (len(layout.bands) > 1)]
    header = (nibabel.Nifti1Header if max(shape) < 1 << 15 else nibabel.Nifti2Header)(endianness="<")
    header.set_data_shape(shape)
    header.set_data_dtype(layout.dtype)
    header.set_xyzt_units("mm")
    header.set_qform(qform, "scanner")
    header.set_sform(sform, code)
    header["descrip"] = SOFTWARE
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", description.encode()))
    header.write_to(file)


def _nrrd_header(layout: Layout, affine: np.ndarray, unit: float, description: str) -> bytes:
    """Return a map's NRRD header. It is made here since pynrrd writes only whole arrays."""
    columns = (FROM_LPS @ affine / unit)[:3].T.tolist()
    *steps, origin = ("({!r},{!r},{!r})".format(*column) for column in columns)
    bands = [("list", "none", len(layout.bands))] if len(layout.bands) > 1 else []
    space = zip(["domain"] * 3, steps, layout.shape[::-1], strict=True)
    kinds, directions, sizes = zip(*space, *bands, strict=True)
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
        **({"space units": " ".join([f'"{unit_name(unit)}"'] * 3)} if unit != 1 else {}),
    }
    lines = "".join(f"{name}: {value}\n" for name, value in fields.items())
    return f"NRRD0004\n{lines}{SOFTWARE}:={description}\n\n".encode()


def _compressing(file: BinaryIO) -> Any:
    return gzip.GzipFile("", "wb", 1, file, mtime=0)


@dataclass(frozen=True)
class VolumeWriter(MapWriter):
    suffix: str
    image: Lattice
    """The voxels that the map's positions count. It has an affine, and a unit only if an NRRD map is to keep that."""

    wanted_blocks: Sequence[Box]
    """The blocks that are computed. The rest of the map is nodata."""

    def blocks(self) -> Sequence[Box]:
        return self.wanted_blocks

    def write(self, path: Path, blocks: Iterator[np.ndarray]) -> None:
        """Write the map. Its blocks first gather in a file beside ``path``, as these formats want band after band."""
        layout = self.layout
        held = enclosing(self.wanted_blocks or [(slice(0, 1),) * 3])
        empty = np.full(layout.shape[1:], layout.nodata, layout.dtype)

        def slices_of(band: np.ndarray) -> Iterator[np.ndarray]:
            plane = empty.copy()
            for z in range(layout.shape[0]):
                if is_held := held[0].start <= z < held[0].stop:
                    plane[held[1:]] = band[z - held[0].start]
                yield plane if is_held else empty

        with tempfile.TemporaryFile(dir=path.parent) as scratch:
            bands = np.memmap(scratch, layout.dtype, "w+", shape=(len(layout.bands), *lengths_of(held)))
            bands[:] = layout.nodata
            for box, values in zip(self.wanted_blocks, blocks, strict=True):
                bands[(slice(None), *relative_to(box, held))] = np.moveaxis(values, -1, 0)
            self._write_slices(path, (plane for band in bands for plane in slices_of(band)))

    def _write_slices(self, path: Path, slices: Iterable[np.ndarray]) -> None:
        tile, stride = self.tile_and_stride
        to_voxels = np.diag([stride] * 3 + [1.0])
        to_voxels[:3, 3] = (tile - 1) / 2  # a value sits at its tile's centre
        affines = self.image.affine, self.image.scanner_affine
        sform, qform = ((affine @ to_voxels)[:, [2, 1, 0, 3]] for affine in affines)
        with path.open("wb") as file:
            if self.suffix == ".nrrd":
                file.write(_nrrd_header(self.layout, qform, self.image.unit or 1, self.description))
            with nullcontext(file) if self.suffix == ".nii" else _compressing(file) as stream:
                if self.suffix != ".nrrd":
                    code = self.image.sform_code
                    _write_nifti_header(stream, self.layout, sform, qform, code, self.description)
                for plane in slices:
                    stream.write(plane.data)


def is_volume_map(path: Path) -> bool:
    with suppress(OSError, ValueError, EOFError, zlib.error), path.open("rb") as file:
        if suffix_of(path.name) == ".nrrd":
            return SOFTWARE in nrrd.read_header(file)
        return bool(open_nifti(file)[0]["descrip"].item() == SOFTWARE.encode())
    return False
