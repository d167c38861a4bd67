"""DICOM, NIfTI, NRRD and TIFF volumes, their masks, and resampling."""

import shutil

import imagecodecs
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_color_lut, apply_modality_lut
from scipy import ndimage

import gputex
from gputex import Volume, read_image, read_mask, read_volume
from gputex.core import regridding
from gputex.io.images import source
from gputex.io.images.dicom import headers
from tests.medical import (
    AXIAL,
    item,
    ras,
    save_dicom,
    save_nifti,
    save_nrrd,
    save_series,
    save_structure_set,
    square,
    tissue,
)


@pytest.fixture
def medical(shared):
    return shared / "data" / "medical"


def test_the_ct_phantom_is_the_same_as_dicom_and_as_nifti(medical, tmp_path, random):
    phantom = medical / "ibsi" / "ct_phantom"
    slices = sorted((phantom / "dicom" / "image").iterdir())
    for path, name in zip(slices, random.permutation(len(slices)), strict=True):
        shutil.copy(path, tmp_path / str(name))
    series = read_volume(tmp_path)
    nifti = read_volume(phantom / "nifti" / "image" / "phantom.nii.gz")
    assert_array_equal(series.data, nifti.data)
    assert series.spacing == nifti.spacing == (3, 0.977, 0.977)
    assert_allclose(series.affine, nifti.affine, atol=1e-6)
    contoured = read_mask(phantom / "dicom" / "mask" / "DCM_RS_00060.dcm", like=series, structure="gtv-1")
    assert_array_equal(contoured, read_mask(phantom / "nifti" / "mask" / "mask.nii.gz", like=series))
    # The standard's own count of the voxels in this mask at 2 mm.
    assert read_mask(phantom / "nifti" / "mask" / "mask.nii.gz", like=series.resampled(2)).sum() == 45985


def test_a_segmentation_equals_its_nrrd_twin(medical):
    folder = medical / "dicom" / "seg_ct3"
    volume = read_volume(folder / "image" / "02.dcm")
    found = read_mask(folder / "liver.dcm", like=volume)
    assert found.any()
    assert_array_equal(found, nrrd.read(str(folder / "liver_seg.nrrd"), index_order="C")[0])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_single_files_equal_pydicom_or_their_uncompressed_twins(medical):
    folder = medical / "dicom" / "single"
    compared = 0
    for path in sorted(folder.iterdir()):
        dataset = pydicom.dcmread(folder / path.name.replace("_jpeg_ls_lossless", ""))
        try:
            expected = dataset.pixel_array
        except (RuntimeError, AttributeError):  # it needs a plug-in, or has no pixels
            continue
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            expected = apply_color_lut(expected, dataset)
        elif (
            path.stem == "eCT_Supplemental"
        ):  # its frames run downwards, and a functional group has its rescale
            expected = expected[::-1].astype(int) - 1024
        elif dataset.PhotometricInterpretation == "MONOCHROME1":
            expected = 2**dataset.BitsStored - 1 - expected
        else:
            expected = apply_modality_lut(expected, dataset) * dataset.get("DoseGridScaling", 1)
        found = np.ma.getdata(read_image(path, channel="all")).reshape(expected.shape)
        assert_allclose(found, expected, rtol=1e-15, err_msg=path.name)
        compared += 1
    assert compared >= 24
    with pytest.raises(ValueError, match="without pixels"):
        read_image(folder / "reportsi.dcm")


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        ("80", imagecodecs.jpegls_encode),
        ("70", lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12)),
        ("90", lambda pixels: imagecodecs.jpeg2k_encode(pixels, reversible=True, codecformat="j2k")),
    ],
)
def test_signed_values_survive_codecs_without_a_sign(tmp_path, random, syntax, encode):
    pixels = random.integers(-2048, 2048, (20, 24), np.int16)
    dataset = pydicom.dcmread(path := save_dicom(tmp_path / "a.dcm", pixels, BitsStored=12, HighBit=11))
    dataset.PixelData = encapsulate([bytes(encode(pixels.view(np.uint16) & 0xFFF))])
    dataset.file_meta.TransferSyntaxUID = f"1.2.840.10008.1.2.4.{syntax}"
    dataset.save_as(path)
    assert_array_equal(read_image(path), pixels)


def test_rescale_padding_and_monochrome1_apply_but_no_window(tmp_path):
    pixels = np.array([[0, 10, 4095, 7, 8]], np.uint16)
    shown = {"WindowCenter": 5, "WindowWidth": 2, "BitsStored": 12, "HighBit": 11}
    dataset = pydicom.dcmread(
        path := save_dicom(tmp_path / "a", pixels, RescaleSlope=2, RescaleIntercept=-100, **shown)
    )
    dataset.add_new("PixelPaddingValue", "US", 7)
    dataset.add_new("PixelPaddingRangeLimit", "US", 8)
    dataset.save_as(path)
    assert read_image(path).tolist() == [[-100, -80, 8090, None, None]]
    inverted = save_dicom(tmp_path / "b", pixels, PhotometricInterpretation="MONOCHROME1", **shown)
    assert read_image(inverted).tolist() == [[4095, 4085, 0, 4088, 4087]]


def test_a_file_without_a_preamble_is_read(tmp_path, random):
    dataset = pydicom.dcmread(save_dicom(tmp_path / "a", pixels := tissue(random)[0]))
    del dataset.file_meta
    dataset.preamble = None
    dataset.save_as(tmp_path / "old", implicit_vr=True, little_endian=True)
    assert_array_equal(read_image(tmp_path / "old"), pixels)


def test_each_slice_has_its_own_rescale(tmp_path, random):
    volume = tissue(random)
    slices = save_series(
        tmp_path, volume, (2, 0.5, 0.7), each=lambda k: {"RescaleSlope": 1 + k / 4, "RescaleIntercept": -k}
    )
    shutil.copy(slices[3], tmp_path / "a copy")
    found = read_volume(slices[5])
    k = np.arange(12)[:, None, None]
    assert_array_equal(found.data, volume * (1 + k / 4) - k)
    assert found.spacing == (2, 0.5, 0.7)
    assert_allclose(found.affine[:, [2, 1, 0, 3]], ras((2, 0.5, 0.7)))


def test_an_enhanced_file_is_sorted_and_a_cine_loop_is_pages(tmp_path, random):
    volume = tissue(random, shape=(4, 6, 7))
    order = [2, 0, 3, 1]
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 3 * k])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=k)],
        )
        for k in order
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)],
        PixelMeasuresSequence=[item(PixelSpacing=[1, 2])],
    )
    path = save_dicom(
        tmp_path / "a",
        volume[order],
        PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=[shared],
    )
    assert_array_equal(read_volume(path).data, volume + np.arange(4)[:, None, None])
    assert read_volume(path).spacing == (3, 1, 2)
    assert_array_equal(read_image(loop := save_dicom(tmp_path / "b", volume)), volume)
    with pytest.raises(ValueError, match="flat pictures"):
        read_volume(loop)


@pytest.mark.parametrize(
    ("mark", "values"),
    [
        ("EchoNumbers", [1, 2]),
        ("EchoTime", [10, 20]),
        ("TriggerTime", [0, 40]),
        ("AcquisitionNumber", [1, 2]),
        ("ImageType", [["ORIGINAL", "M"], ["ORIGINAL", "P"]]),
        ("SeriesInstanceUID", ["1.2.3", "1.2.4"]),
    ],
)
def test_volumes_in_one_folder_are_told_apart(tmp_path, random, mark, values):
    volumes = [tissue(random) for _ in values]
    for volume, value, prefix in zip(volumes, values, "ab", strict=True):
        save_series(tmp_path, volume, prefix=prefix, **{"SeriesInstanceUID": "1.2.3", mark: value})
    assert_array_equal([read_volume(tmp_path / name).data for name in ("a3", "b7")], volumes)
    with pytest.raises(ValueError, match="holds 2 DICOM series"):
        read_volume(tmp_path)


@pytest.mark.parametrize("numbered", [True, False])
def test_time_points_are_pages(tmp_path, random, numbered):
    volumes = [tissue(random) for _ in range(3)]
    for t, prefix in enumerate("cab"):
        marks = {"TemporalPositionIdentifier": t + 1, "TriggerTime": t} if numbered else {}
        save_series(
            tmp_path,
            volumes[t],
            prefix=prefix,
            each=lambda k, t=t: {"InstanceNumber": 3 * k + t},
            SeriesInstanceUID="1.2.3",
            **marks,
        )
    assert_array_equal(read_volume(tmp_path).data, volumes)


@pytest.mark.parametrize(
    ("each", "cause"),
    [
        (lambda k: {"ImagePositionPatient": [0, 0, k + (k > 6)]}, "1 to 2 mm apart, so it has a gap"),
        (lambda k: {"ImagePositionPatient": [0, 0.3 * k, k]}, "tilted by 17°"),
        (lambda k: {"ImageOrientationPatient": AXIAL if k else [0, 1, 0, 0, 0, -1]}, "2 orientations"),
        (lambda k: {"PixelSpacing": [1 + (k == 2), 1]}, "pixels of several sizes"),
        (lambda k: {"ImagePositionPatient": [0, 0, max(k, 1)]}, "lie at one position"),
    ],
)
def test_an_irregular_series_fails_with_its_cause(tmp_path, random, each, cause):
    save_series(tmp_path, tissue(random), each=each)
    with pytest.raises(ValueError, match=cause):
        read_volume(tmp_path)


def test_a_job_parses_each_header_once_and_sees_a_change(tmp_path, random, calls_of):
    slices = save_series(tmp_path / "in", tissue(random))
    parsed = calls_of(headers, "_parsed_header")
    gputex.extract(tmp_path / "in", tmp_path / "t.csv", gputex.Recipe("glcm"))
    assert len(parsed) == len(slices)
    held = headers.read_header(slices[0])
    save_series(tmp_path / "in", tissue(random, shape=(12, 9, 16)))
    assert (held.shape, headers.read_header(slices[0]).shape) == ((14, 16), (9, 16))


def test_a_truncated_slice_is_named(tmp_path, random):
    path = save_series(tmp_path, tissue(random))[4]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"its slice {path.name}: .*truncated"):
        read_volume(tmp_path)


def test_nifti_files_equal_nibabel(medical):
    for path in (medical / "volumes" / "nibabel").iterdir():
        found = read_volume(path)
        expected = nibabel.load(path)
        assert_allclose(found.data, expected.get_fdata().T, rtol=1e-15)
        assert_allclose(found.affine[:, [2, 1, 0, 3]], expected.affine)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr"])
def test_a_volume_comes_back_and_a_cut_one_fails(tmp_path, random, name, monkeypatch):
    affine = ras((3, 2, 1))[:, [1, 2, 0, 3]] + np.outer([5, 6, 7, 0], [0, 0, 0, 1])
    volume = tissue(random)
    path = (save_nifti if "nii" in name else save_nrrd)(tmp_path / name, volume, affine)
    assert_array_equal(read_volume(path).data, volume)
    assert_allclose(read_volume(path).affine[:, [2, 1, 0, 3]], affine)
    voxels = max(tmp_path.iterdir(), key=lambda own: own.stat().st_size)
    voxels.write_bytes(voxels.read_bytes()[:-200])
    with pytest.raises(ValueError, match="truncated"):
        read_volume(path)
    monkeypatch.setattr(source, "MOST_PIXELS", 1000)
    with pytest.raises(ValueError, match="16×14×12 pixels are more than the limit"):
        read_volume(path)


def test_tiff_stacks_bring_their_spacing_and_time_points(tmp_path, random):
    stack = random.integers(99, size=(2, 5, 2, 8, 9), dtype=np.uint16)
    described = {"axes": "TZCYX", "spacing": 3, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(2, 4), metadata=described)
    sizes = {"PhysicalSizeZ": 3, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm", "PhysicalSizeX": 0.5}
    tifffile.imwrite(
        tmp_path / "b.ome.tif", stack.transpose(1, 0, 2, 3, 4), metadata={"axes": "ZTCYX", **sizes}
    )
    for name in ("a.tif", "b.ome.tif"):
        found = read_volume(tmp_path / name, channel=1)
        assert_array_equal(found.data, stack[:, :, 1])
        assert found.spacing == (0.003, 0.00025, 0.0005)
    tifffile.imwrite(tmp_path / "c.tif", stack[:, :, 0], photometric="minisblack")
    assert_array_equal(read_volume(tmp_path / "c.tif").data, stack[:, :, 0])


@pytest.fixture
def labels():
    labels = np.zeros((12, 14, 16), np.uint8)
    labels[2:5, 3:9, 4:6] = 1
    labels[6, 7:11, 8:15] = 5
    return labels


@pytest.fixture
def volume(tmp_path, random):
    return read_volume(save_nifti(tmp_path / "image.nii", tissue(random), ras((3, 2, 1))))


@pytest.mark.parametrize("seed", range(8))
def test_a_flipped_permuted_or_cropped_mask_is_the_same(tmp_path, volume, labels, seed):
    random = np.random.default_rng(seed)
    dtype = ["f4", "u1", "i2"][seed % 3]
    image = nibabel.Nifti1Image(labels.T.astype(dtype), ras((3, 2, 1))).slicer[3:, 1:12, 2:8]
    image = image.as_reoriented(np.column_stack([random.permutation(3), random.choice([-1, 1], 3)]))
    affine = image.affine + np.outer([0.04, -0.04, 0.1, 0], [0, 0, 0, 1])
    save = [
        lambda *args: save_nifti(tmp_path / "m.nii.gz", *args),
        lambda *args: save_nrrd(tmp_path / "m.nrrd", *args),
    ]
    assert_array_equal(read_mask(save[seed % 2](np.asarray(image.dataobj).T, affine), like=volume), labels)


@pytest.mark.parametrize(
    ("shift", "spacing", "cause"),
    [
        (500, (3, 2, 1), "misses its image"),
        (0.5, (3, 2, 1), "shifted or turned"),
        (0, (3, 2, 2), "measure 3×2×2 mm"),
        (6, (3, 2, 1), "objects lie outside"),
    ],
)
def test_a_mask_on_other_voxels_fails(tmp_path, volume, labels, shift, spacing, cause):
    affine = ras(spacing) + np.outer([shift, 0, 0, 0], [0, 0, 0, 1])
    with pytest.raises(ValueError, match=cause):
        read_mask(save_nifti(tmp_path / "m.nii", labels, affine), like=volume)


def test_tiff_masks_go_by_their_shape(tmp_path, volume, labels):
    for name, pages in [("a.tif", labels), ("b.tif", labels[6]), ("c.tif", labels[:5])]:
        tifffile.imwrite(tmp_path / name, pages)
    assert_array_equal(read_mask(tmp_path / "a.tif", like=volume), labels)
    assert_array_equal(read_mask(tmp_path / "b.tif", like=volume), [labels[6]] * 12)
    assert_array_equal(read_mask(tmp_path / "b.tif"), labels[6])
    with pytest.raises(ValueError, match="5 pages, but its image has 12 slices"):
        read_mask(tmp_path / "c.tif", like=volume)
    with pytest.raises(ValueError, match="pass that volume as like"):
        read_mask(save_nifti(tmp_path / "m.nii", labels))


def test_contours_keep_their_holes_and_names(tmp_path, random, caplog):
    save_series(tmp_path / "ct", tissue(random))
    ring = [square(low, high, z) for z in (2, 3) for low, high in [(1.5, 9.5), (3.5, 6.5)]]
    path = save_structure_set(
        tmp_path / "rs", "1.2", {"Ring": ring, "Cap": [square(0.5, 4.5, 3)], "Far": [square(1, 4, 40)]}
    )
    expected = np.zeros((12, 14, 16), int)
    volume = read_volume(tmp_path / "ct")
    expected[2:4, 2:10, 2:10] = 1
    expected[2:4, 4:7, 4:7] = 0
    assert_array_equal(read_mask(path, like=volume, structure="ring"), expected)
    assert read_mask(path, like=volume, structure=2).sum() == 2 * 16
    for structure, cause in [
        (None, "Far misses its image"),
        ("GTV", "no structure GTV; it has Ring, Cap, Far"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read_mask(path, like=volume, structure=structure)


def test_the_layers_of_a_slicer_segmentation_may_overlap(tmp_path, volume, labels, caplog):
    fields = {
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.vstack([[np.nan] * 3, np.diag([1.0, 2, 3])]),
    }
    for k, (name, layer, value) in enumerate([("a", 0, 1), ("b", 0, 5), ("all", 1, 1)]):
        fields |= {f"Segment{k}_Name": name, f"Segment{k}_Layer": layer, f"Segment{k}_LabelValue": value}
    path = save_nrrd(tmp_path / "m.seg.nrrd", np.stack([labels, np.sign(labels)], axis=-1), **fields)
    assert_array_equal(read_mask(path, like=volume, structure="b"), 2 * (labels == 5))
    assert_array_equal(read_mask(path, like=volume), 3 * np.sign(labels))
    assert "overlap" in caplog.text


@pytest.mark.parametrize("order", [1, 3])
def test_resampling_equals_scipy_on_the_standards_grid(random, order, monkeypatch, calls_of):
    monkeypatch.setattr(regridding, "_SLAB_VOXELS", 100)
    volume = Volume(random.random((70, 9, 10)), (3, 1, 0.5), np.diag([3, 1, 0.5, 1]))
    slabs = calls_of(regridding.Regridding, "_interpolated")
    found = volume.resampled(2, order)
    assert len(slabs) > 1
    assert found.data.shape == (105, 5, 3)
    world = (
        np.tensordot(found.affine[:3, :3], np.indices((105, 5, 3)), 1) + found.affine[:3, 3, None, None, None]
    )
    assert_allclose(world.mean(axis=(1, 2, 3)), [103.5, 4, 2.25])
    places = [
        np.clip(axis / step, 0, length - 1)
        for axis, step, length in zip(world, (3, 1, 0.5), (70, 9, 10), strict=True)
    ]
    assert_allclose(
        found.data, ndimage.map_coordinates(volume.data, places, order=order, mode="nearest"), atol=1e-7
    )


@pytest.mark.parametrize("order", [1, 3])
def test_whole_numbers_are_rounded_again_and_padding_does_not_bleed(random, order):
    data = tissue(random)
    exact = Volume(data + 0.5, (2, 1, 1)).resampled(0.7, order).data - 0.5
    for dtype in (np.int16, np.float32):
        rounded = Volume(data.astype(dtype), (2, 1, 1)).resampled(0.7, order).data
        assert np.abs(rounded - exact).max() <= 0.5 + 1e-9
        assert (rounded % 1 == 0).all()
    padded = np.ma.masked_less(np.where(np.indices(data.shape)[2] < 3, -3000, 40), 0)
    assert set(Volume(padded, (1, 1, 1)).resampled(0.7, order).data.ravel().tolist()) == {None, 40}


def test_too_fine_a_spacing_is_refused_at_once():
    with pytest.raises(ValueError, match="more than the limit"):
        Volume(np.zeros((9, 9, 9)), (1, 1, 1)).resampled(0.001)
