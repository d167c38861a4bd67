"""A map as an ImageJ stack: a named channel for each band, uncompressed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from gputex.core.arrays import Array

from .layout import SOFTWARE, MapWriter


class ImageJWriter(MapWriter):
    def write(self, path: Path, blocks: Iterator[Array]) -> None:
        layout, (height, width) = self.layout, self.layout.shape
        about = {"axes": "CYX", "mode": "grayscale", "Labels": list(layout.bands), "Info": self.description}
        with path.open("wb") as file:
            # This writes all but the pixels. Above 4 GB, ImageJ wants just the first directory.
            start, _ = tifffile.imwrite(  # type: ignore[misc]
                file,
                shape=(len(layout.bands), height, width),
                dtype=layout.dtype,
                byteorder="<",
                imagej=True,
                truncate=layout.needs_bigtiff,
                metadata=about,
                software=SOFTWARE,
                returnoffset=True,
            )
            for (rows, columns), values in zip(layout.blocks(), blocks, strict=True):
                for band, plane in enumerate(np.ascontiguousarray(values.transpose(2, 0, 1))):
                    for row, line in enumerate(plane, rows.start):
                        file.seek(
                            start + ((band * height + row) * width + columns.start) * layout.dtype.itemsize
                        )
                        file.write(line)
