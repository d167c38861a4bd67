"""Write the files that the manual's examples speak of, so that every guide can be followed without data of one's own.

Usage: python -m tools.example_files FOLDER

The photographs are scikit-image's brick, grass and gravel, which are in the public domain. The rest is simulated.
"""

import json
import re
import sys
from pathlib import Path

import nibabel
import numpy as np
import rasterio
import skimage.data
import tifffile
from PIL import Image
from scipy import ndimage
from shapely.affinity import affine_transform
from shapely.geometry import box, mapping

TEXTURES = ("brick", "grass", "gravel")
_EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples_of(page: Path) -> list[tuple[str, str]]:
    """The language and the code of each example. A block of text is none, since it needs a GPU or the like."""
    return _EXAMPLE.findall(page.read_text("utf-8"))


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def _save(path: Path, values: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(_bytes(values)).save(path)


def _smooth_noise(random: np.random.Generator, shape: tuple[int, ...], sigma: object) -> np.ndarray:
    field = ndimage.gaussian_filter(random.normal(size=shape), sigma)
    return field / field.std()


def _photographs(folder: Path) -> None:
    """Eight crops of each texture to learn from, two to predict, and one picture of something else."""
    for number, name in enumerate(TEXTURES):
        crops = getattr(skimage.data, name)().reshape(4, 128, 4, 128).swapaxes(1, 2).reshape(16, 128, 128)
        for k, crop in enumerate(crops[:8]):
            _save(folder / "photos" / name / f"{k}.png", crop)
        for k, crop in enumerate(crops[9:11]):
            _save(folder / "new-photos" / f"{3 * k + number}.png", crop)
    _save(folder / "new-photos" / "6.png", 128 + 100 * np.sin(np.hypot(*np.indices((128, 128))) / 3))


def _scene(folder: Path) -> None:
    """A GeoTIFF of the textures' lower halves, a stroke on each, and three polygons on each."""
    brick, grass, gravel = (getattr(skimage.data, name)()[256:] for name in TEXTURES)
    y, x = np.indices(brick.shape)
    is_bed, is_wall = np.hypot(y - 128, x - 385) < 92, x < 170 + 35 * np.sin(y / 40)
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)}
    with rasterio.open(folder / "scene.tif", "w", "GTiff", 512, 256, 1, dtype="uint8", **place) as raster:
        raster.write(np.select([is_bed, is_wall], [gravel, brick], grass), 1)
    strokes = np.zeros(brick.shape)
    for value, column in enumerate((70, 245, 385), 1):
        strokes[80:176, column : column + 4] = value
    _save(folder / "strokes.png", strokes)
    corners = {"brick": [(20, 20), (70, 100), (30, 180)], "grass": [(225, 15), (230, 100), (225, 195)]}
    corners["gravel"] = [(330, 75), (390, 80), (360, 145)]
    fields = [
        {
            "type": "Feature",
            "properties": {"class": name},
            "geometry": mapping(affine_transform(box(x, y, x + 48, y + 48), place["transform"].to_shapely())),
        }
        for name, places in corners.items()
        for x, y in places
    ]
    crs = {"type": "name", "properties": {"name": place["crs"]}}
    (folder / "fields.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": fields})
    )


def _surfaces(folder: Path, random: np.random.Generator) -> None:
    """Height fields of known roughness, lit from one side."""

    def photograph(roughness: float) -> np.ndarray:
        heights = roughness * _smooth_noise(random, (128, 128), 1.2 + roughness / 10)
        return 128 + 70 * np.arctan(np.gradient(heights, axis=1) / 3) + random.normal(0, 3, heights.shape)

    rows = ["file,Ra"]
    for k, roughness in enumerate(random.uniform(2, 20, 30)):
        _save(folder / "surfaces" / f"{k:02}.png", photograph(roughness))
        rows.append(f"{k:02}.png,{roughness * random.normal(1, 0.04):.1f}")
    (folder / "surfaces" / "labels.csv").write_text("\n".join(rows) + "\n")
    for k, roughness in enumerate((4, 10, 17)):
        _save(folder / "new-surfaces" / f"{k}.png", photograph(roughness))


def _micrographs(folder: Path, random: np.random.Generator) -> None:
    """A matrix with plates of lamellae and with small bright grains, each at another brightness."""
    shape = (384, 384)
    y, x = np.indices(shape)
    for k, gain in enumerate((1, 0.7, 1.15)):
        plates, grains = _smooth_noise(random, shape, 18) > 0.4, _smooth_noise(random, shape, 3) > 1.6
        phases = np.select([plates, grains], [2, 3], 1)
        lamellae = 105 + 40 * np.sin(x * 0.7 + y * 0.5 + 3 * _smooth_noise(random, shape, 14))
        picture = ndimage.gaussian_filter(np.choose(phases - 1, [100, lamellae, 175]), 0.7)
        (folder / "micrographs").mkdir(exist_ok=True)
        tifffile.imwrite(
            folder / "micrographs" / f"{k}.tif",
            _bytes(gain * (picture + random.normal(0, 9, shape))),
            imagej=True,
            resolution=(5, 5),
            metadata={"unit": "um"},
        )
        _save(folder / "truth" / f"{k}.png", phases)
        if k == 0:
            inner = ndimage.minimum_filter(phases, 3) == ndimage.maximum_filter(phases, 3)
            is_painted = inner & (y % 64 // 3 == 10) & (x % 128 < 90)
            _save(
                folder / "strokes" / "0.png", phases * (is_painted | (phases == 3) & (y % 12 < 2) & (x < 128))
            )


def _scans(folder: Path, random: np.random.Generator) -> None:
    """Two volumes in Hounsfield units, each with a smooth lesion and a mottled one."""
    shape, affine = (64, 64, 20), np.diag([1, 1, 2, 1])
    x, y, z = np.indices(shape)
    labels = sum(
        label * ((x - centre) ** 2 + (y - centre) ** 2 + (2 * z - 19) ** 2 < 13**2)
        for label, centre in [(1, 21), (2, 42)]
    )
    for name in ("a.nii.gz", "b.nii.gz"):
        tissues = [
            mean + spread * _smooth_noise(random, shape, (sigma, sigma, sigma / 2))
            for mean, spread, sigma in [(20, 20, 1), (90, 15, 2), (90, 55, 0.8)]
        ]
        for kind, data in [("scans", np.choose(labels, tissues)), ("lesions", labels)]:
            (folder / kind).mkdir(exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(data.astype(np.int16), affine), folder / kind / name)
    (folder / "batch.csv").write_text("ID,Image,Mask\n1,scans/a.nii.gz,lesions/a.nii.gz\n")


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _photographs(folder)
    _scene(folder)
    for simulate in (_surfaces, _micrographs, _scans):
        simulate(folder, np.random.default_rng(0))


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a new folder: python -m tools.example_files FOLDER")
    write(Path(sys.argv[1]))
