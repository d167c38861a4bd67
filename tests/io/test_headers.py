"""A header field that changes the values, the planes or a mask's place is honoured, or the file is refused."""

import gzip
import os
import struct
import zlib

import nibabel
import nrrd
import numpy as np
import pandas as pd
import pydicom
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.encaps import encapsulate
from pydicom.uid import DeflatedExplicitVRLittleEndian, JPEGLSLossless

import gputex as api
from tests.medical import AXIAL, item, ras, save_dicom, save_nifti, save_nrrd, save_series, square, tissue
from tests.textures import gputex, save

CLASS = "1.2.840.10008.5.1.4.1.1."
BOX = np.s_[1:11, 4:10, 4:10]
GROUND = {"transform": rasterio.Affine(10, 0, 500000, 0, -10, 4000000), "crs": "EPSG:32633"}


@pytest.fixture
def volume(random):
    return tissue(random)


@pytest.fixture
def run(tmp_path):
    """Give a function that returns the means of the folder "in" under the folder "masks"; or else what was said."""

    def run(*options, status=0):
        masks = ["--masks", tmp_path / "masks"] if (tmp_path / "masks").exists() else []
        job = ("extract", tmp_path / "in", *masks, "--features", "firstorder", "-o", tmp_path / "t.csv")
        said = gputex(*job, *options, status=status).stderr
        return said if status else pd.read_csv(tmp_path / "t.csv").firstorder_mean.tolist()

    (tmp_path / "in").mkdir()
    return run


def save_raster(path, band, driver="GTiff", change=lambda dataset: None, **place):
    path.parent.mkdir(exist_ok=True)
    profile = {"dtype": band.dtype, **GROUND, **place}
    with rasterio.open(path, "w", driver, *band.shape[::-1], 1, **profile) as dataset:
        dataset.write(band, 1)
        change(dataset)
    return path


def save_tomogram(path, volume, **attributes):
    detector = item(ImagePositionPatient=[0, 0, 0], ImageOrientationPatient=AXIAL)
    described = {
        "SOPClassUID": CLASS + "20",
        "ImageType": ["ORIGINAL", "PRIMARY", "RECON TOMO"],
        "PixelSpacing": [1, 1],
    }
    described |= {"SpacingBetweenSlices": 1, "DetectorInformationSequence": [detector]}
    return save_dicom(path, volume, **described, **attributes)


def source(path, **frame):
    return item(ReferencedSOPInstanceUID=pydicom.dcmread(path).SOPInstanceUID, **frame)


def save_segmentation(path, series, frames, thickness=1, padded=False, **attributes):
    """Write a DICOM segmentation. Each frame is its pixels, its height or None, and the image it names or None."""
    groups = []
    for _, z, named in frames:
        groups.append(item(SegmentIdentificationSequence=[item(ReferencedSegmentNumber=1)]))
        if z is not None:
            groups[-1].PlanePositionSequence = [item(ImagePositionPatient=[0, 0, z])]
        if named is not None:
            groups[-1].DerivationImageSequence = [item(SourceImageSequence=[named])]
    pixels = np.array([plane for plane, *_ in frames], np.uint8)
    bits = np.packbits(pixels.reshape(len(pixels) if padded else 1, -1), axis=1, bitorder="little").tobytes()
    described = {
        "SOPClassUID": CLASS + "66.4",
        "SegmentationType": "BINARY",
        "SegmentSequence": [item(SegmentNumber=1, SegmentLabel="lesion")],
        "ReferencedSeriesSequence": [item(SeriesInstanceUID=series)],
        "PerFrameFunctionalGroupsSequence": groups,
        "ImageOrientationPatient": AXIAL,
        "PixelSpacing": [1, 1],
        "SliceThickness": thickness,
    }
    if "MaximumFractionalValue" not in attributes:
        described |= {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0}
        described["PixelData"] = bits + bytes(len(bits) % 2)
    return save_dicom(path, pixels, **described | attributes)


def save_contours(path, structures, series=("1.2.3",)):
    """Write a structure set. Each structure is its name, its frame of reference, and its contours with their types."""
    drawn_on = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=uid) for uid in series])
    numbered = list(enumerate(structures, 1))
    return save_dicom(
        path,
        SOPClassUID=CLASS + "481.3",
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[drawn_on])],
        StructureSetROISequence=[
            item(ROINumber=k, ROIName=name, ReferencedFrameOfReferenceUID=world)
            for k, (name, world, _) in numbered
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=k,
                ContourSequence=[
                    item(ContourGeometricType=kind, ContourData=data) for kind, data in contours
                ],
            )
            for k, (*_, contours) in numbered
        ],
    )


def box_contours(kind="CLOSED_PLANAR", heights=range(1, 11)):
    return [(kind, square(3.5, 9.5, z)) for z in heights]


def patch(low=4, high=10, shape=(14, 16)):
    plane = np.zeros(shape, np.uint8)
    plane[low:high, low:high] = 1
    return plane


@pytest.fixture
def series(tmp_path, volume):
    return save_series(tmp_path / "in", volume, SeriesInstanceUID="1.2.3")


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"SOPClassUID": CLASS + "77.1.6"}, "Whole Slide Microscopy"),
        ({"SOPClassUID": "1.3.46.670589.11.0.0.12.2"}, "a private one"),
        ({"TotalPixelMatrixRows": 80, "TotalPixelMatrixColumns": 80}, "tiles of a slide"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "mosaic"),
        ({"NumberOfFrames": 6}, "more pixels than the 6 frames"),
        ({"NumberOfFrames": 1_000_000}, "too short for the 1,000,000 frames"),
        ({"PerFrameFunctionalGroupsSequence": [item()] * 5}, "describes 5"),
        ({"RealWorldValueMappingSequence": [item(LUTLabel="table")]}, "value map"),
    ],
)
def test_dicom_that_is_not_understood_is_refused_by_name(tmp_path, run, volume, attributes, cause):
    save_dicom(tmp_path / "in/a.dcm", volume, **attributes)
    assert cause in run(status=2)


def test_gated_frames_are_refused(tmp_path, run, volume):
    gated = {"TimeSlotVector": [1] * 6 + [2] * 6, "SliceVector": [*range(1, 7)] * 2}
    save_tomogram(tmp_path / "in/a.dcm", volume, **gated)
    assert "gated time slots" in run(status=2)


@pytest.mark.parametrize(("held", "cause"), [(3, "more pixels"), (1, "holds 1")])
def test_compressed_frames_are_counted(tmp_path, run, volume, held, cause):
    import imagecodecs

    pixels = volume[:2].astype(np.uint16)
    dataset = pydicom.dcmread(path := save_dicom(tmp_path / "in/a.dcm", pixels))
    dataset.PixelData = encapsulate([imagecodecs.jpegls_encode(pixels[0])] * held)
    dataset.file_meta.TransferSyntaxUID = JPEGLSLossless
    dataset.save_as(path)
    assert cause in run(status=2)


def test_stored_values_become_measured_ones(tmp_path, run, volume):
    def mapped(slope):
        return [item(RealWorldValueSlope=slope, RealWorldValueIntercept=0.0)]

    save_tomogram(tmp_path / "in/a.dcm", volume * 2, RealWorldValueMappingSequence=mapped(0.5))
    save_tomogram(tmp_path / "in/b.dcm", volume * 4, DoseGridScaling=0.25, RescaleSlope=1, RescaleIntercept=0)
    for path in save_series(tmp_path / "in/c", volume * 8, RescaleSlope=1.5, RescaleType="normalized"):
        dataset = pydicom.dcmread(path)
        dataset.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", 8.0)
        dataset.save_as(path)
    assert_allclose(run(), [volume.mean()] * 3)


def test_mixed_pet_units_stop_the_job(tmp_path, run, volume):
    for unit in ("BQML", "GML"):
        save_series(tmp_path / "in" / unit, volume, Modality="PT", Units=unit)
    assert "in BQML" in run(status=2)


@pytest.mark.parametrize("shift", [0, 0.5])
@pytest.mark.parametrize(
    "marks",
    [
        [
            {"DiffusionGradientOrientation": [1.0, 0.0, 0.0]},
            {"DiffusionGradientOrientation": [0.0, 1.0, 0.0]},
        ],
        [{"EchoTime": 5}, {"EchoTime": 9}],
        [{"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}],
        [{"TriggerTime": 10}, {"TriggerTime": 400}],
    ],
)
def test_slices_of_different_kinds_share_no_volume(tmp_path, run, volume, random, marks, shift):
    for k, mark in enumerate(marks):
        save_series(
            tmp_path / "in",
            volume * (k + 1),
            prefix=f"{k}-",
            each=lambda z, k=k: {
                "ImagePositionPatient": [0, 0, z + k * shift],
                "InstanceNumber": random.integers(999),
            },
            SeriesInstanceUID="1.2.3",
            **mark,
        )
    assert_allclose(run(), [volume.mean(), 2 * volume.mean()])


def test_a_segmentation_belongs_to_the_view_that_it_names(tmp_path, run, volume):
    views = [
        save_dicom(tmp_path / f"in/{k}.dcm", volume[k], SOPClassUID=CLASS + "1.2", SeriesInstanceUID="1.2.3")
        for k in (0, 1)
    ]
    save_segmentation(tmp_path / "masks/s.dcm", "1.2.3", [(patch(), None, source(views[0]))])
    assert "1.dcm: its mask s.dcm: it was drawn on other images" in run(status=1)
    assert_allclose(run("--exclude", "1.dcm"), [volume[0, 4:10, 4:10].mean()])


def test_a_segmentation_follows_the_frames_of_a_loop(tmp_path, run, volume):
    loop = save_dicom(tmp_path / "in/a.dcm", volume[:3], SOPClassUID=CLASS + "3.1", SeriesInstanceUID="1.2.3")
    frames = [(patch(k, k + 5), None, source(loop, ReferencedFrameNumber=k + 1)) for k in range(3)]
    save_segmentation(tmp_path / "masks/s.dcm", "1.2.3", frames)
    assert_allclose(run(), [volume[k, k : k + 5, k : k + 5].mean() for k in range(3)])


def test_a_segmentation_follows_the_phases_of_a_series(tmp_path, run, volume):
    frames = []
    for k in (1, 2):
        phase = {"SeriesInstanceUID": "1.2.3", "TemporalPositionIdentifier": k}
        slices = save_series(tmp_path / "in", volume * k, prefix=f"{k}-", **phase)
        frames += [(patch(4, 6 + k), z, source(slices[z])) for z in range(1, 11)]
    save_segmentation(tmp_path / "masks/s.dcm", "1.2.3", frames)
    assert_allclose(run(), [k * volume[1:11, 4 : 6 + k, 4 : 6 + k].mean() for k in (1, 2)])


@pytest.mark.parametrize(
    ("options", "heights", "cause"),
    [
        ({"thickness": 3}, (2, 5, 8), "thicker"),
        ({}, (2, 5, 8), "striped"),
        ({"TotalPixelMatrixRows": 80}, (2, 3), "tiles of a slide"),
    ],
)
def test_segmentations_that_are_refused(tmp_path, run, series, options, heights, cause):
    save_segmentation(tmp_path / "masks/s.dcm", "1.2.3", [(patch(), z, None) for z in heights], **options)
    assert cause in run(status=2)


def test_padded_frames_are_refused(tmp_path, run, series):
    frames = [(patch(shape=(13, 13)), z, None) for z in range(10)]
    save_segmentation(tmp_path / "masks/s.dcm", "1.2.3", frames, padded=True)
    assert "pads each frame" in run(status=2)


def test_a_fractional_segmentation_needs_a_threshold(tmp_path, run, series, volume):
    frames = [(patch() * 60 + patch(2, 12) * 20, z, None) for z in range(1, 11)]
    save_segmentation(
        tmp_path / "masks/s.dcm", "1.2.3", frames, SegmentationType="FRACTIONAL", MaximumFractionalValue=100
    )
    assert "--mask-threshold" in run(status=2)
    assert_allclose(run("--mask-threshold", 0.5), [volume[BOX].mean()])


def test_every_kind_of_contour_counts_or_is_named(tmp_path, run, series, volume):
    ring = np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    long = np.c_[7 + 3.2 * np.cos(ring), 7 + 3.2 * np.sin(ring), np.full(4000, 5)].round(6).ravel().tolist()
    interpolated = box_contours(heights=[1, 10]) + box_contours("INTERPOLATED_PLANAR", range(2, 10))
    structures = [
        ("interpolated", "", interpolated),
        ("long", "", [("CLOSED_PLANAR", long)]),
        ("crossing", "", [("CLOSED_PLANAR", square(low, low + 6, 5)) for low in (1.5, 4.5)]),
        ("hole", "", [("CLOSED_PLANAR", square(1.5, 11.5, 5)), ("CLOSED_PLANAR", square(3.5, 9.5, 5))]),
        ("marker", "", [("POINT", [3, 3, 3])]),
    ]
    with pytest.warns(UserWarning, match="64 kByte"):
        save_contours(tmp_path / "masks/r.dcm", structures)
    disc = np.hypot(*(np.indices((14, 16)) - 7)) < 3.2
    areas = [disc, (patch(2, 8) | patch(5, 11)) > 0, patch(2, 12) > patch()]
    assert_allclose(run(), [volume[BOX].mean(), *(volume[5][area].mean() for area in areas), np.nan])


@pytest.mark.parametrize(
    ("contours", "cause"),
    [
        (box_contours(heights=(2, 5, 8)), "striped"),
        (box_contours() + box_contours("OPEN_PLANAR", [0]), "not closed"),
    ],
)
def test_contours_that_are_refused(tmp_path, run, series, contours, cause):
    save_contours(tmp_path / "masks/r.dcm", [("lesion", "", contours)])
    assert cause in run(status=2)


def test_a_structure_set_that_is_cut_anywhere_fails(tmp_path, volume):
    like = api.read_volume(save_nifti(tmp_path / "a.nii", volume))
    whole = (path := save_contours(tmp_path / "r.dcm", [("lesion", "", box_contours())])).read_bytes()
    for length in range(len(whole) - 1100, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            api.read_mask(path, like=like)


def test_a_structure_lies_only_in_its_own_frame_of_reference(tmp_path, run, volume):
    for k in (1, 2):
        save_series(
            tmp_path / f"in/{k}", volume, SeriesInstanceUID=f"1.2.{k}", FrameOfReferenceUID=f"1.9.{k}"
        )
    structures = [(f"on {k}", f"1.9.{k}", box_contours(heights=[k])) for k in (1, 2)]
    save_contours(tmp_path / "masks/r.dcm", structures, ["1.2.1", "1.2.2"])
    assert_allclose(run(), [volume[k, 4:10, 4:10].mean() for k in (1, 2)])


def test_an_exact_name_wins_over_its_namesake(tmp_path, run, series, volume):
    namesakes = [(name, "", box_contours(heights=[z])) for z, name in [(1, "gtv"), (2, "GTV")]]
    save_contours(tmp_path / "masks/r.dcm", namesakes)
    (tmp_path / "l.csv").write_text(f"file,structure\n{series[0].name},GTV")
    for options in (["--structure", "GTV"], ["--labels", tmp_path / "l.csv"]):
        assert_allclose(run(*options), [volume[2, 4:10, 4:10].mean()])


def test_scales_offsets_and_calibrations_of_flat_images(tmp_path, run, volume):
    def scaled(dataset):
        dataset.scales, dataset.offsets = [0.5], [-500]

    plane = volume[0].astype(np.uint16)
    save_raster(tmp_path / "in/a.tif", plane * 2 + 1000, change=scaled)
    tifffile.imwrite(
        tmp_path / "in/b.tif", plane + 32768, imagej=True, metadata={"cf": 0, "c0": -32768, "c1": 1}
    )
    assert_allclose(run("--spacing", "native"), [plane.mean()] * 2)
    tifffile.imwrite(tmp_path / "in/b.tif", plane, imagej=True, metadata={"cf": 4, "c0": 1, "c1": 1})
    assert "no straight line" in run(status=1)


def test_a_rasters_colour_table_is_for_display(tmp_path, run, volume):
    ramp = {k: (255 - k, k, 0) for k in range(256)}
    band = volume[0].astype(np.uint8)
    save_raster(tmp_path / "in/a.tif", band, change=lambda file: file.write_colormap(1, ramp))
    assert_allclose(run(), [band.mean()])


def test_bare_rasters_are_whole_or_refused(tmp_path, run, volume):
    path = save_raster(tmp_path / "in/a.dat", volume[0], "ENVI")
    path.write_bytes(gzip.compress(path.read_bytes()))
    with path.with_suffix(".hdr").open("a") as header:
        print("file compression = 1", file=header)
    assert_allclose(run(), [volume[0].mean()])
    path = save_raster(tmp_path / "in/b.bil", volume[0], "EHdr")
    path.write_bytes(path.read_bytes()[:300])
    assert "b.bil: the file is truncated" in run(status=1)


def test_a_mask_on_other_ground_is_refused(tmp_path, run, volume):
    save_raster(tmp_path / "in/a.tif", volume[0])
    save_raster(tmp_path / "masks/a.tif", patch())
    assert_allclose(run(), [volume[0, 4:10, 4:10].mean()])
    save_raster(
        tmp_path / "masks/a.tif", patch(), transform=rasterio.Affine(10, 0, 500000, 0, 10, 4000000 - 140)
    )
    assert "another grid" in run(status=2)


def test_a_mask_with_a_default_affine_is_refused(tmp_path, run, volume):
    save_nifti(tmp_path / "in/a.nii", volume, nibabel.affines.from_matvec(np.eye(3), [-3, -2, -1]))
    save_nifti(
        tmp_path / "masks/a.nii", np.pad(np.ones((4, 4, 4), np.uint8), [(4, 4), (5, 5), (6, 6)]), np.eye(4)
    )
    assert "default affine" in run(status=2)


def test_a_nifti_mask_of_a_flat_dicom_picture_may_be_flipped(tmp_path, run, volume):
    save_dicom(tmp_path / "in/a.dcm", volume[0], SOPClassUID=CLASS + "1.2")
    save_nifti(tmp_path / "masks/a.nii", patch(2, 8)[None], np.eye(4))
    assert "flipped rows" in run(status=2)
    assert_allclose(run("--mask-orientation", "stored"), [volume[0, 2:8, 2:8].mean()])
    save_nifti(tmp_path / "masks/a.nii", patch(2, 8)[None], ras())
    assert_allclose(run(), [volume[0, 2:8, 2:8].mean()])


def test_a_stack_of_masks_on_a_series_that_is_numbered_backwards(tmp_path, run, volume):
    save_series(tmp_path / "in", volume, each=lambda k: {"InstanceNumber": 12 - k})
    save(tmp_path / "masks/a.tiff", np.array([patch() * (k < 3) for k in range(12)]))
    assert "--mask-orientation" in run(status=2)
    assert_allclose(run("--mask-orientation", "upright"), [volume[:3, 4:10, 4:10].mean()])
    assert_allclose(run("--mask-orientation", "stored"), [volume[-3:, 4:10, 4:10].mean()])


def test_three_slices_of_labels_are_no_colours(tmp_path, run, volume):
    tifffile.imwrite(tmp_path / "in/a.tif", volume[:3], photometric="minisblack")
    (tmp_path / "masks").mkdir()
    tifffile.imwrite(
        tmp_path / "masks/a.tif", np.array([patch()] * 3), photometric="rgb", planarconfig="separate"
    )
    assert "colours or pages" in run(status=2)


def test_a_mask_with_its_images_numbers_and_no_unit_fits(tmp_path, run, volume):
    inside = np.zeros(volume.shape, np.uint8)
    inside[BOX] = 1
    save_nrrd(tmp_path / "in/a.nrrd", volume, ras((0.4,) * 3), **{"space units": ["microns"] * 3})
    save_nrrd(tmp_path / "masks/a.nrrd", inside, ras((0.4,) * 3))
    assert_allclose(run(), [volume[BOX].mean()])


def test_slicers_empty_and_layered_segmentations(tmp_path, run, volume):
    save_nrrd(tmp_path / "in/a.nrrd", volume, nibabel.affines.from_matvec(ras()[:3, :3], [50, 50, 50]))
    save_nrrd(tmp_path / "masks/a.seg.nrrd", np.zeros((1, 1, 1), np.uint8), Segment0_Name="tumour")
    assert_array_equal(run(), [np.nan])

    save_nrrd(tmp_path / "in/a.nrrd", volume)
    layers = np.zeros((*volume.shape, 2), np.uint8)
    layers[(*BOX, 0)] = layers[:4, ..., 1] = 1
    header = {
        "space": "left-posterior-superior",
        "space directions": np.r_[np.full((1, 3), np.nan), np.eye(3)],
    }
    header |= {"kinds": ["vector", *["domain"] * 3], "Segment0_Name": "a", "Segment1_Name": "b"}
    nrrd.write(str(tmp_path / "masks/a.seg.nrrd"), layers.T, header)
    assert_allclose(run(), [volume[BOX].mean(), volume[:4].mean()])


def save_two_forms(path, volume, sform, code):
    image = nibabel.Nifti1Image(volume.T, None)
    image.set_qform(np.eye(4), "scanner")
    image.set_sform(sform, code)
    nibabel.save(image, path)
    return path


def test_a_registration_to_a_template_is_no_spacing(tmp_path, run, volume):
    save_two_forms(tmp_path / "in/a.nii", volume, np.diag([1.1, 1.25, 1.45, 1]), "mni")
    assert_allclose(run(), [volume.mean()])


@pytest.mark.parametrize(("kind", "suffix"), [("microns", ".nrrd"), ("forms", ".nrrd"), ("forms", ".nii")])
def test_maps_lie_on_their_images_in_simpleitk(tmp_path, volume, kind, suffix):
    sitk = pytest.importorskip("SimpleITK")
    if kind == "microns":
        path = save_nrrd(tmp_path / "a.nrrd", volume, ras((0.38,) * 3), **{"space units": ["microns"] * 3})
    else:
        path = save_two_forms(
            tmp_path / "a.nii", volume, nibabel.affines.from_matvec(np.eye(3), [30, -20, 10]), "aligned"
        )
    api.map_image(
        path, output := tmp_path / f"map{suffix}", api.Recipe("intensity", 5), stride=3, full_size=True
    )
    image = sitk.ReadImage(path)
    mapped = sitk.ReadImage(output)
    assert_allclose(
        [mapped.GetOrigin()[:3], mapped.GetSpacing()[:3]], [image.GetOrigin(), image.GetSpacing()]
    )
    if suffix == ".nii":
        assert_allclose(nibabel.load(output).affine, nibabel.load(path).affine)


def nrrd_bytes(*fields, sizes="16 14 12", data=b""):
    lines = ["NRRD0004", "type: short", f"dimension: {len(sizes.split())}", f"sizes: {sizes}"]
    return "\n".join([*lines, "endian: little", *fields, "", ""]).encode() + data


def test_skipped_and_trailing_bytes(tmp_path, run, volume):
    (tmp_path / "in/a.nhdr").write_bytes(
        nrrd_bytes("encoding: gzip", "byte skip: 352", "data file: a.raw.gz")
    )
    (tmp_path / "in/a.raw.gz").write_bytes(gzip.compress(bytes(352) + volume.tobytes()))
    (tmp_path / "in/b.nrrd").write_bytes(nrrd_bytes("encoding: raw", data=volume.tobytes() + b"\r\n"))
    assert_allclose(run(), [volume.mean()] * 2)


def test_no_file_leads_outside_its_folder(tmp_path, run, volume):
    (tmp_path / "secret").write_bytes(volume.tobytes())
    (tmp_path / "in/a.nrrd").write_bytes(nrrd_bytes("encoding: raw", "data file: ../secret"))
    (tmp_path / "in/b.nrrd").write_bytes(nrrd_bytes("encoding: raw", f"data file: {tmp_path / 'secret'}"))
    assert run(status=2).count("outside its own folder") == 2
    save_raster(tmp_path / "in/c.tif", volume[0])
    (tmp_path / "in/c.tif.msk").write_text('<VRTDataset rasterXSize="16" rasterYSize="14"></VRTDataset>')
    assert "c.tif.msk is no TIFF" in run("--include", "*.tif", status=2)


def test_a_pipe_is_never_opened(tmp_path, run, volume):
    save_raster(tmp_path / "in/a.tif", volume[0])
    (tmp_path / "in/b.nhdr").write_bytes(nrrd_bytes("encoding: raw", "data file: b.raw"))
    for name in ("a.tif.aux.xml", "b.raw"):
        os.mkfifo(tmp_path / "in" / name)
    for pattern in ("*.tif", "*.nhdr"):
        assert "is no regular file" in run("--include", pattern, status=2)


def test_absurd_files_are_refused_and_the_others_go_on(tmp_path, run, volume):
    good = save_nifti(tmp_path / "in/good.nii", volume).read_bytes()
    endless = bytearray(nibabel.Nifti2Image(volume.T[..., None], ras()).to_bytes())
    struct.pack_into("<q", endless, 48, 1 << 40)
    files = {
        "endless.nii": endless,
        "inflating.nii.gz": gzip.compress(good + bytes(1 << 24)),
        "bomb.nrrd": nrrd_bytes("encoding: gzip", "spacings: 1 1 1", data=gzip.compress(bytes(1 << 24))),
        "nothing.nrrd": nrrd_bytes("encoding: raw", sizes="16 0 12"),
        "skipping.nrrd": nrrd_bytes("encoding: raw", "spacings: 1 1 1", "line skip: 999999999999"),
    }
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)
    save_nifti(tmp_path / "in/coarse.nii", volume, ras((40, 40, 40)))
    said = run("--spacing", 1, status=1)
    causes = (
        "enlarge it 64,000 times",
        "time points",
        "inflates past",
        "no pixels",
        "lines that it says to skip",
    )
    assert all(cause in said for cause in causes) and "6 of the inputs failed" in said


def test_a_deflated_file_may_not_inflate_past_its_size(tmp_path, run, volume, monkeypatch):
    monkeypatch.setattr("gputex.io.images.dicom.datasets._BESIDE_PIXELS", 2000)
    dataset = pydicom.dcmread(path := save_dicom(tmp_path / "in/a.dcm", volume))
    dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    dataset.save_as(path)
    assert_allclose(run(), volume.mean(axis=(1, 2)))
    dataset.PixelData += bytes(100_000)
    dataset.save_as(path)
    assert "inflate past" in run(status=2)


def test_soft_masks_are_cut_at_a_value_or_a_share(tmp_path, run, volume):
    from scipy.ndimage import gaussian_filter

    save(tmp_path / "in/a.png", plane := np.kron(volume[0], np.ones((4, 4))).astype(np.uint16))
    disc = np.hypot(*(np.indices(plane.shape) - 30)) < 20
    save(tmp_path / "masks/a.png", soft := gaussian_filter(255 * disc.astype(np.uint8), 0.7))
    assert "--mask-threshold" in run(status=2)
    for threshold in (128, 0.5):
        assert_allclose(run("--mask-threshold", threshold), [plane[soft >= 128].mean()])


def test_a_rerun_removes_a_killed_runs_temporary_file(tmp_path, run, volume):
    save(tmp_path / "in/a.png", volume[0].astype(np.uint8))
    (left := tmp_path / f".gputex-{zlib.crc32(b'files.csv'):08x}-0123.tmp").touch()
    api.inspect(tmp_path / "in", tmp_path / "files.csv")
    assert not left.exists()
