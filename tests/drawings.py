"""Files of outlines, rasters and slides, as the programs that people draw in write them."""

import json
import zlib

import numpy as np
import pyogrio.raw
import rasterio
import shapely
import tifffile
from rasterio.warp import transform_geom
from roifile import ImagejRoi, roiwrite
from shapely.geometry import mapping, shape

UTM = "EPSG:32632"
PLACE = rasterio.Affine(10, 0, 400_000, 0, -10, 5_500_000)


def save_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def corners(polygon):
    return [list(point) for point in polygon.exterior.coords[:-1]]


def save_geojson(path, shapes, crs=None):
    """``shapes`` are pairs of a geometry and its properties, here and below."""
    features = [
        {"type": "Feature", "geometry": mapping(geometry), "properties": own} for geometry, own in shapes
    ]
    stated = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return save_json(path, {"type": "FeatureCollection", **stated, "features": features})


def save_qupath(path, shapes):
    def properties(own):
        classification = (
            {"classification": {"name": own["class"], "color": [1, 2, 3]}} if own.get("class") else {}
        )
        return {"objectType": "annotation", **classification}

    return save_geojson(path, [(geometry, properties(own)) for geometry, own in shapes])


def save_labelme(path, shapes, **more):
    drawn = [
        {"label": own["class"], "points": corners(geometry), "shape_type": "polygon"}
        for geometry, own in shapes
    ]
    return save_json(path, {"version": "5.0.1", "shapes": drawn, "imagePath": "a.png", **more})


def save_coco(path, by_image):
    names = sorted({own["class"] for shapes in by_image.values() for _, own in shapes})
    annotations = [
        {
            "image_id": k,
            "category_id": names.index(own["class"]),
            "segmentation": [np.ravel(corners(geometry)).tolist()],
        }
        for k, shapes in enumerate(by_image.values())
        for geometry, own in shapes
    ]
    images = [{"id": k, "file_name": name} for k, name in enumerate(by_image)]
    categories = [{"id": k, "name": name} for k, name in enumerate(names)]
    return save_json(path, {"images": images, "annotations": annotations, "categories": categories})


def save_rois(path, shapes):
    path.parent.mkdir(parents=True, exist_ok=True)
    rois = [
        ImagejRoi.frompoints(np.float32(corners(geometry)), name=f"{own['class']}-{k}")
        for k, (geometry, own) in enumerate(shapes, 1)
    ]
    roiwrite(path, rois, mode="w")
    return path


def on_map(shapes, crs=UTM, place=PLACE):
    """Bring shapes from the pixels of a raster at ``place`` into a projection."""

    def moved(geometry):
        in_utm = shapely.affinity.affine_transform(geometry, place.to_shapely())
        return in_utm if crs == UTM else shape(transform_geom(UTM, crs, mapping(in_utm)))

    return [(moved(geometry), own) for geometry, own in shapes]


def save_layer(path, shapes, crs=UTM, **options):
    """As a shapefile or a GeoPackage, by the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    fields = list(shapes[0][1])
    columns = [np.array([own[name] for _, own in shapes]) for name in fields]
    columns = [column.astype(object) if column.dtype.kind == "U" else column for column in columns]
    stored = shapely.to_wkb([geometry for geometry, _ in shapes])
    pyogrio.raw.write(path, stored, columns, fields, geometry_type=shapes[0][0].geom_type, crs=crs, **options)
    return path


def save_raster(path, bands, place=PLACE, crs=UTM, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, place, bands.dtype, **options) as file:
        file.write(bands)
    return path


def save_slide(path, levels, microns=0.25):
    """As Aperio lays a slide out. A level that is only a shape, in whole tiles of 1,024, is black."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for k, level in enumerate(levels):
            options = {"description": f"Aperio Image Library v12\r\nlevel|MPP = {microns}", "metadata": None}
            if isinstance(level, tuple):
                empty = [zlib.compress(bytes(1 << 20))] * (level[0] * level[1] >> 20)
                tiff.write(
                    iter(empty), shape=level, dtype=np.uint8, tile=(1024, 1024), compression="zlib", **options
                )
            else:
                tiff.write(level, tile=(64, 64), **options)
            if k == 0:
                tiff.write(np.zeros((8, 8), np.uint8), **options)
    return path
