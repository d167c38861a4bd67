"""Medical files with the habits of other programs, and headers that are damaged."""

import traceback
import warnings

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import gputex
from tests.medical import (
    SECRETS,
    ras,
    save_dicom,
    save_nifti,
    save_nrrd,
    save_series,
    save_structure_set,
    tissue,
)


@pytest.fixture
def inside():
    mask = np.zeros((12, 14, 16), np.uint8)
    mask[4:8, 2:9, 3:10] = 1
    return mask


def test_no_damage_to_a_header_makes_it_quoted(tmp_path, random):
    extra = {"PatientID": "PID7731", "ImageType": ["ORIGINAL"], "SpecificCharacterSet": "ISO_IR 100"}
    path = save_series(tmp_path, tissue(random, shape=(1, 32, 32)), **extra)[0]
    data = path.read_bytes()
    said = []
    for at in range(132, len(data) - 2048):
        for value in (2, 120):
            path.write_bytes(data[:at] + bytes([value]) + data[at + 1 :])
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    gputex.read_image(path)
                except ValueError as error:
                    said += traceback.format_exception(error, limit=0)
            said += [str(own.message) for own in caught]
    assert len(said) > 100
    assert not [text for text in said if any(secret in text for secret in [*SECRETS.values(), "PID7731"])]


@pytest.mark.parametrize("shape", [(17, 19), (21, 23), (25, 25)])
def test_frames_of_single_bits_may_start_within_a_byte(tmp_path, random, shape):
    frames = random.integers(2, size=(9, *shape), dtype=np.uint8)
    packed = np.packbits(frames, bitorder="little").tobytes()
    path = save_dicom(tmp_path / "a.dcm", frames, BitsAllocated=1, BitsStored=1, HighBit=0, PixelData=packed)
    assert_array_equal(gputex.read_image(path), frames)


def test_contours_that_are_traced_through_edge_voxels_keep_them(tmp_path, random):
    save_series(tmp_path / "ct", tissue(random), SeriesInstanceUID="1.2")
    y, x = np.indices((14, 16))
    distance = np.abs(y - 7) + np.abs(x - 8)
    diamonds = [[8 - r, 7, 3, 8, 7 - r, 3, 8 + r, 7, 3, 8, 7 + r, 3] for r in (6, 3)]
    path = save_structure_set(tmp_path / "rs.dcm", "1.2", {"ring": [*diamonds, [1.001, 2, 5]]})
    found = gputex.read_mask(path, like=gputex.read_volume(tmp_path / "ct"))
    assert_array_equal(found[3], (distance >= 3) & (distance <= 6))
    assert np.argwhere(np.delete(found, 3, axis=0)).tolist() == [[4, 2, 1]]


@pytest.mark.parametrize("shift", [2.0, 2.5])
def test_a_mask_may_follow_either_form_of_its_image(tmp_path, random, inside, shift):
    moved = ras()
    image = nibabel.Nifti1Image(tissue(random).T, ras())
    moved[2, 3] = shift
    image.set_qform(moved, 1)
    nibabel.save(image, tmp_path / "a.nii")
    volume = gputex.read_volume(tmp_path / "a.nii")
    for affine in (ras(), moved):
        assert_array_equal(
            gputex.read_mask(save_nrrd(tmp_path / "m.nrrd", inside, affine), like=volume), inside
        )
    cropped = save_nrrd(tmp_path / "m.nrrd", inside[:9], moved)
    if shift % 1:
        assert_array_equal(gputex.read_mask(cropped, like=volume), inside)
    else:
        with pytest.raises(ValueError, match="qform and sform differ"):
            gputex.read_mask(cropped, like=volume)


def test_labels_that_nibabel_scaled_are_whole_again(tmp_path, random, inside):
    image = nibabel.load(path := save_nifti(tmp_path / "a.nii", tissue(random)))
    inside[9] = 2
    inside[10] = 7
    for values, name in [
        (inside.astype(float), "m.nii"),
        (ndimage.gaussian_filter(inside * 1.0, 1), "soft.nii"),
    ]:
        nibabel.save(nibabel.Nifti1Image(values.T, image.affine, image.header), tmp_path / name)
    assert (nibabel.load(tmp_path / "m.nii").get_fdata() % 1).any()
    assert_array_equal(
        gputex.read_mask(tmp_path / "m.nii", like=(volume := gputex.read_volume(path))), inside
    )
    with pytest.raises(ValueError, match="threshold it"):
        gputex.read_mask(tmp_path / "soft.nii", like=volume)


def test_an_nrrd_header_is_utf8_and_may_have_spaces_in_its_vectors(tmp_path, inside):
    path = save_nrrd(tmp_path / "m.seg.nrrd", inside, Segment0_Name="NAME", Segment0_LabelValue="1")
    header, _, voxels = path.read_bytes().partition(b"\n\n")
    path.write_bytes(header.replace(b"NAME", "Läsion 肝".encode()).replace(b",", b", ") + b"\n\n" + voxels)
    assert_array_equal(gputex.read_mask(path, like=gputex.read_volume(path), structure="läsion 肝"), inside)


@pytest.mark.parametrize("mark", ["EchoNumbers", "AcquisitionTime"])
def test_volumes_are_told_apart_at_positions_that_are_rounded_either_way(tmp_path, random, mark):
    volumes = [tissue(random), tissue(random)]
    first = []
    for number, (volume, error) in enumerate(zip(volumes, (-1e-5, 1e-5), strict=True), 1):

        def place(k, error=error):
            return {"ImagePositionPatient": [0, 0, round(k + 0.05 + error, 6)]}

        shared = {"SeriesInstanceUID": "1.2", mark: f"{number:02}"}
        first.append(save_series(tmp_path, volume, prefix=f"{number}-", each=place, **shared)[0])
    found = [gputex.read_volume(path).data for path in first]
    assert_array_equal(found if mark == "EchoNumbers" else found[0], volumes)
