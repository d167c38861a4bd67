"""The time and the peak memory of jobs on a large slide, and on very many shapes. It writes about 1.5 GB."""

import json
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from gputex.core.blocks import ceil_div

from .common import mosaic, photographs, processor
from .memory import measure

_SIDE = 60_000
_TILE = 256


def write_slide(path: Path) -> None:
    """Aperio's layout in colour JPEG, with pixels of 0.25, 1 and 4 µm. Its two halves have a texture each."""
    stained = photographs()[[0, -1], :, :, None] * np.array([1, 0.7, 0.9])
    quarters = (
        stained.astype(np.uint8)
        .reshape(2, 2, _TILE, 2, _TILE, 3)
        .swapaxes(2, 3)
        .reshape(2, 4, _TILE, _TILE, 3)
    )
    encoded = [[imagecodecs.jpeg_encode(tile, 70) for tile in tiles] for tiles in quarters]
    options = {"description": "Aperio Image Library v12\r\nsimulated|MPP = 0.25", "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for side in (_SIDE, _SIDE // 4, _SIDE // 16):
            count = ceil_div(side, _TILE)
            tiles = (encoded[2 * x // count][2 * (y % 2) + x % 2] for y, x in np.ndindex(count, count))
            tiff.write(
                tiles,
                shape=(side, side, 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="jpeg",
                **options,
            )
            if side == _SIDE:
                tiff.write(np.zeros((64, 64, 3), np.uint8), **options)


def write_discs(path: Path, centres: np.ndarray, radius: float, width: int) -> None:
    """As QuPath does. A disc's class is the half of the image in which it lies."""
    angles = np.linspace(0, 2 * np.pi, 25)
    ring = (radius * np.c_[np.cos(angles), np.sin(angles)]).round(2)
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [(centre + ring).round(2).tolist()]},
            "properties": {
                "objectType": "annotation",
                "classification": {"name": "tumour" if 2 * centre[0] < width else "stroma"},
            },
        }
        for centre in centres
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def slide(folder: Path) -> None:
    image, shapes, model = (folder / name for name in ("a.svs", "a.geojson", "m.gputex"))
    write_slide(image)
    write_discs(shapes, (np.indices((4, 4)).reshape(2, -1).T + 0.5) * _SIDE / 4, 2500, _SIDE)
    for spacing in ("1um", "2um"):
        measure(
            f"`train` on 16 outlines of a slide of 60,000², at {spacing}",
            "train",
            image,
            "--masks",
            shapes,
            "--spacing",
            spacing,
            "--tile",
            128,
            "-o",
            model,
        )
        measure(
            "`map` of the slide with that model",
            "map",
            image,
            "--model",
            model,
            "--stride",
            128,
            "-o",
            folder / "map.tif",
        )


def many_shapes(folder: Path) -> None:
    tifffile.imwrite(image := folder / "b.tif", mosaic(6000))
    for count in (10_000, 100_000):
        write_discs(
            shapes := folder / "b.geojson", np.random.default_rng(0).uniform(0, 6000, (count, 2)), 8, 6000
        )
        measure(
            f"`extract` of the intensities of {count:,} shapes",
            "extract",
            image,
            "--masks",
            shapes,
            "--features",
            "intensity",
            "-o",
            folder / "t.parquet",
        )


if __name__ == "__main__":
    print(processor(), "\n\n| job | peak memory | time |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        slide(Path(temporary))
        many_shapes(Path(temporary))
