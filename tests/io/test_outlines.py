import base64
import io
import json
import zipfile

import numpy as np
import pytest
import shapely
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.features import rasterize
from roifile import ROI_TYPE, ImagejRoi

from gputex import InputError, read_mask
from gputex.io.outlines import filling, gis_files, shapes
from tests import drawings
from tests.textures import save

BLANK = np.zeros((80, 96), np.uint8)


def star(random, x, y, radius):
    angles = np.sort(random.uniform(0, 2 * np.pi, 14))
    lengths = random.uniform(0.4, 1, 14) * radius
    return shapely.Polygon(np.c_[x + lengths * np.cos(angles), y + lengths * np.sin(angles)])


@pytest.fixture
def drawn(random):
    """The last reaches over the image's edge."""
    return [(star(random, *place), {"class": "pit"}) for place in [(20, 20, 18), (60, 50, 22), (90, 5, 14)]]


def by_gdal(geometries):
    return rasterize(zip(geometries, range(1, 99), strict=False), BLANK.shape)


def mask_of(path, content):
    return read_mask(drawings.save_json(path, content), like=BLANK)


@pytest.mark.parametrize("kind", ["geojson", "qupath", "labelme", "rois", "coco"])
def test_each_format_of_pixels_is_filled_as_gdal_fills(tmp_path, drawn, kind):
    path = tmp_path / ("a.zip" if kind == "rois" else "a.json")
    getattr(drawings, f"save_{kind}")(path, {"b.png": [], "up/a.png": drawn} if kind == "coco" else drawn)
    found = read_mask(path, like=save(tmp_path / "a.png", BLANK))
    assert_array_equal(found, by_gdal(geometry for geometry, _ in drawn))


@pytest.mark.parametrize("crs", [drawings.UTM, "EPSG:4326", "EPSG:3857"])
@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".geojson", ".json"])
def test_shapes_on_a_map_are_brought_into_the_rasters_projection(tmp_path, drawn, suffix, crs):
    path = tmp_path / f"fields{suffix}"
    if "json" not in suffix:
        drawings.save_layer(path, drawings.on_map(drawn, crs), crs)
    else:  # without a name, degrees are known by their size
        is_named = suffix == ".json" or crs == "EPSG:3857"
        drawings.save_geojson(
            path, drawings.on_map(drawn, crs), f"urn:ogc:def:crs:{crs.replace(':', '::')}" * is_named
        )
    found = read_mask(path, like=drawings.save_raster(tmp_path / "a.tif", BLANK))
    assert_array_equal(found, by_gdal(geometry for geometry, _ in drawn))


def test_holes_parts_and_shapes_inside_others(tmp_path, monkeypatch):
    monkeypatch.setattr(filling, "_CROSSINGS_AT_ONCE", 100)
    hole_the_same_way_round = shapely.Polygon(
        shapely.box(5, 5, 45, 45).exterior, [shapely.box(15, 15, 30, 30).exterior]
    )
    overlapping_parts = shapely.MultiPolygon(
        [shapely.box(50, 5, 70, 25), shapely.box(60, 15, 80, 35, ccw=False)]
    )
    listed = [hole_the_same_way_round, shapely.box(52, 8, 56, 12), overlapping_parts]
    found = read_mask(drawings.save_qupath(tmp_path / "a.geojson", [(own, {}) for own in listed]), like=BLANK)
    expected = BLANK.copy()
    expected[5:45, 5:45], expected[15:30, 15:30] = 1, 0
    expected[5:25, 50:70], expected[15:35, 60:80], expected[8:12, 52:56] = 3, 3, 2
    assert_array_equal(found, expected)


def test_labelmes_kinds_of_shapes(tmp_path):
    patch = np.triu(np.ones((6, 9), np.uint8))
    Image.fromarray(patch).save(packed := io.BytesIO(), "PNG")
    kinds = [
        ("rectangle", [[30, 20], [10, 5]], {}),
        ("circle", [[60, 20], [60, 30]], {}),
        ("linestrip", [[5, 50.5], [40, 50.5]], {}),
        ("point", [[80.9, 60.9]], {}),
        ("mask", [[50, 60], [58, 65]], {"mask": base64.b64encode(packed.getvalue()).decode()}),
    ]
    found = mask_of(
        tmp_path / "a.json",
        {"shapes": [{"label": "x", "shape_type": k, "points": p, **more} for k, p, more in kinds]},
    )
    rows, columns = np.indices(BLANK.shape) + 0.5
    assert (found == 1).sum() == (found[5:20, 10:30] == 1).sum() == 300
    assert_array_equal(found == 2, np.hypot(rows - 20, columns - 60) < 10)
    assert (found[50, 5:40] == 3).all() and set(np.nonzero(found == 3)[0]) == {50}
    assert found[60, 80] == 4
    assert_array_equal(found[60:66, 50:59], 5 * patch)


def packed_runs(counts):
    """COCO's own way to write runs."""
    text = ""
    for k, count in enumerate(counts):
        value, more = count - (counts[k - 2] if k > 2 else 0), True
        while more:
            value, code = value >> 5, value & 31
            more = value != (-1 if code & 16 else 0)
            text += chr(48 + code + 32 * more)
    return text


@pytest.mark.parametrize("pack", [list, packed_runs])
def test_cocos_runs_of_pixels(tmp_path, random, pack):
    mask = random.random(BLANK.shape) < 0.3
    mask[:, 20:25], mask[0, 0], mask[-1, -1] = True, True, True
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False, append=False))
    runs = {"size": list(mask.shape), "counts": pack(np.diff(edges, prepend=0).tolist())}
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "segmentation": runs}],
    }
    assert_array_equal(mask_of(tmp_path / "a.json", content), mask)


def test_imagejs_rectangles_ovals_and_composites(tmp_path):
    def filled(**fields):
        ImagejRoi(**fields).tofile(tmp_path / "a.roi")
        return read_mask(tmp_path / "a.roi", like=BLANK) > 0

    bounds = {"left": 10, "top": 20, "right": 50, "bottom": 40}
    rows, columns = np.indices(BLANK.shape) + 0.5
    box = (abs(rows - 30) < 10) & (abs(columns - 30) < 20)
    assert_array_equal(filled(roitype=ROI_TYPE.RECT, **bounds), box)
    assert_array_equal(
        filled(roitype=ROI_TYPE.OVAL, **bounds), np.hypot((rows - 30) / 10, (columns - 30) / 20) < 1
    )
    path = np.float32(
        [0, 10, 20, 1, 50, 20, 1, 50, 40, 1, 10, 40, 4, 0, 20, 25, 1, 30, 25, 1, 30, 35, 1, 20, 35, 4]
    )
    box[25:35, 20:30] = False
    assert_array_equal(
        filled(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=len(path), **bounds), box
    )


def test_shapes_lie_on_their_own_pages_of_a_stack(tmp_path):
    features = [
        {
            "type": "Feature",
            "properties": {"objectType": "annotation"},
            "geometry": shapely.geometry.mapping(shapely.box(0, 0, 4, 4)) | plane,
        }
        for plane in ({}, {"plane": {"c": -1, "z": 2, "t": 0}})
    ]
    path = drawings.save_json(tmp_path / "a.geojson", features)
    assert read_mask(path, like=np.zeros((3, 8, 8)))[:, 0, 0].tolist() == [1, 0, 2]
    with pytest.raises(InputError, match="a shape on page 2"):
        read_mask(path, like=np.zeros((2, 8, 8)))


@pytest.mark.parametrize("code", range(2, 9))
def test_shapes_on_the_stored_pixels_of_a_turned_photograph(tmp_path, drawn, code):
    stored = by_gdal(geometry for geometry, _ in drawn).astype(np.uint8)
    exif = Image.Exif()
    exif[274] = code
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    path = drawings.save_labelme(tmp_path / "a.json", drawn)
    assert_array_equal(
        read_mask(path, like=tmp_path / "a.png", orientation="stored"), read_mask(tmp_path / "a.png")
    )


def rectangle(*points):
    return {"shapes": [{"label": "a", "points": points, "shape_type": "rectangle"}]}


def coco_box(box, image_id=1):
    return {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"image_id": image_id, "bbox": box}]}


def test_cocos_ids_may_be_text(tmp_path):
    assert mask_of(tmp_path / "a.json", coco_box([2, 3, 10, 20], "1")).astype(bool).sum() == 200


def runs(size, counts):
    return {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "segmentation": {"size": size, "counts": counts}}],
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (rectangle([0, 0], [1e300, 5]), "beyond 1e"),
        (rectangle([500, 500], [600, 600]), "none of its shapes lies on its image"),
        (rectangle([0, 0], [5, 5]) | {"imageHeight": 40, "imageWidth": 48}, "drawn on 40×48 pixels"),
        ({"shapes": [{"label": "a", "points": [[0, 0], [float("nan"), 1], [5, 5], [0, 5]]}]}, "no numbers"),
        ({"shapes": [{"label": "a", "points": [[0, 0]], "shape_type": "cuboid"}]}, "kind cuboid"),
        (runs([10**9, 10**9], [0, 10**18]), "more than the limit"),
        (runs([80, 96], "o" * 1000), "absurdly long"),
        (runs([80, 96], [5, 5]), "do not add up"),
        (coco_box([0.1, 0.2, 0.7, 0.7]), "shares of the image"),
        (
            {"type": "FeatureCollection", "crs": {"properties": {"name": "/etc/passwd"}}, "features": []},
            "EPSG code",
        ),
        (
            {"type": "Polygon", "coordinates": [[[8, 49], [8.01, 49], [8, 49.01], [8, 49]]]},
            "as degrees would be",
        ),
        ({"some": "settings"}, "no outlines that gputex knows"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        mask_of(tmp_path / "a.json", content)


def test_a_huge_shape_costs_only_its_images_pixels(tmp_path):
    assert mask_of(tmp_path / "a.json", rectangle([-9e8, -9e8], [9e8, 9e8])).all()


@pytest.mark.parametrize("kind", ["geojson", "labelme", "rois", "layer"])
def test_too_many_shapes_are_refused(tmp_path, drawn, monkeypatch, kind):
    for module in (shapes, gis_files):
        monkeypatch.setattr(module, "MOST_SHAPES", 2)
    path = getattr(drawings, f"save_{kind}")(
        tmp_path / {"rois": "a.zip", "layer": "a.gpkg"}.get(kind, "a.json"), drawn
    )
    with pytest.raises(InputError, match="3 shapes, more than the limit"):
        read_mask(path, like=BLANK)


def test_no_file_of_outlines_leads_to_another(tmp_path, drawn):
    scene = drawings.save_raster(tmp_path / "in/a.tif", BLANK)
    elsewhere = drawings.save_layer(tmp_path / "elsewhere/b.shp", drawings.on_map(drawn))
    layer = f'<OGRVRTLayer name="b"><SrcDataSource>{elsewhere}</SrcDataSource></OGRVRTLayer>'
    for name in ("a.shp", "a.gpkg"):
        (tmp_path / "in" / name).write_text(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
        with pytest.raises(InputError, match="neither a shapefile nor a GeoPackage"):
            read_mask(tmp_path / "in" / name, like=scene)


def test_files_that_are_incomplete_or_hold_several_layers(tmp_path, drawn):
    scene = drawings.save_raster(tmp_path / "a.tif", BLANK)
    for layer in ("roads", "fields"):
        drawings.save_layer(tmp_path / "a.gpkg", drawings.on_map(drawn), layer=layer)
    with pytest.raises(InputError, match="one layer of shapes, and has roads, fields"):
        read_mask(tmp_path / "a.gpkg", like=scene)
    path = drawings.save_layer(tmp_path / "a.shp", drawings.on_map(drawn))
    with pytest.raises(InputError, match="its image has no place"):
        read_mask(path, like=BLANK)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path, "a.shp")
    with pytest.raises(InputError, match="does not read zipped shapefile"):
        read_mask(tmp_path / "a.zip", like=scene)
    path.with_suffix(".shx").unlink()
    with pytest.raises(InputError, match="shx file is missing"):
        read_mask(path, like=scene)


def test_a_file_is_read_again_once_it_changes(tmp_path):
    path = tmp_path / "a.json"
    assert mask_of(path, rectangle([0, 0], [5, 5])).sum() == 25
    path.write_text(json.dumps(rectangle([0, 0], [10, 10])))
    assert read_mask(path, like=BLANK).sum() == 100


def test_a_shape_in_a_stack_of_time_points_and_slices(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.zeros((4, 3, 16, 16), np.uint8), imagej=True, metadata={"axes": "TZYX"}
    )
    ImagejRoi(roitype=ROI_TYPE.RECT, right=4, bottom=4, t_position=3, z_position=2).tofile(tmp_path / "a.roi")
    assert np.flatnonzero(read_mask(tmp_path / "a.roi", like=tmp_path / "a.tif")[:, 0, 0]).tolist() == [7]
    with pytest.raises(InputError, match="page 1 of time point 2"):
        read_mask(tmp_path / "a.roi", like=np.zeros((12, 16, 16)))


def test_a_shape_on_the_other_side_of_the_earth_is_left_out(tmp_path, drawn):
    listed = [*drawings.on_map(drawn, "EPSG:4326"), (shapely.box(99, 0, 100, 1), {"class": "pit"})]
    path = drawings.save_layer(tmp_path / "a.gpkg", listed, "EPSG:4326")
    assert read_mask(path, like=drawings.save_raster(tmp_path / "a.tif", BLANK)).max() == 3


def test_labelme_is_known_behind_a_large_picture(tmp_path):
    assert mask_of(tmp_path / "a.json", {"imageData": "A" * 100_000} | rectangle([0, 0], [5, 5])).sum() == 25
