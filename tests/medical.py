"""Medical files written from scratch, with the libraries alone."""

import nibabel
import nrrd
import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy import ndimage

AXIAL = [1, 0, 0, 0, 1, 0]
SECRETS = {"PatientName": "Zzyzx^Quentin", "PatientBirthDate": "19310507", "StudyDate": "20190203"}


def tissue(random, blur=1.0, shape=(12, 14, 16)):
    field = ndimage.gaussian_filter(random.normal(size=shape), blur)
    return (500 + 100 * field / field.std()).astype(np.int16)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def save_dicom(path, pixels=None, **attributes):
    """(rows, columns) or (frames, rows, columns) pixels."""
    dataset = item(**{"SOPClassUID": CTImageStorage, "SOPInstanceUID": generate_uid(), **SECRETS})
    if pixels is not None:
        bits = 8 * pixels.dtype.itemsize
        dataset.update({"Rows": pixels.shape[-2], "Columns": pixels.shape[-1], "SamplesPerPixel": 1})
        dataset.update({"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1})
        dataset.update({"PixelRepresentation": int(pixels.dtype.kind == "i"), "PixelData": pixels.tobytes()})
        dataset.PhotometricInterpretation = "MONOCHROME2"
        if pixels.ndim == 3:
            dataset.NumberOfFrames = len(pixels)
    dataset.update(attributes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, volume, spacing=(1, 1, 1), prefix="", each=lambda k: {}, **attributes):
    """Under names and instance numbers that do not follow the positions. Gives the slices in order."""
    shared = {
        "SeriesInstanceUID": generate_uid(),
        "ImageOrientationPatient": AXIAL,
        "PixelSpacing": list(spacing[1:]),
    }
    numbers = np.random.default_rng(1).permutation(len(volume)).tolist()
    return [
        save_dicom(
            folder / f"{prefix}{numbers[k]}",
            pixels,
            **{"ImagePositionPatient": [0, 0, k * spacing[0]], "InstanceNumber": numbers[-k], **shared}
            | attributes
            | each(k),
        )
        for k, pixels in enumerate(volume)
    ]


def ras(spacing=(1, 1, 1)):
    """NIfTI's affine for the voxels of `save_series`."""
    return np.diag([-spacing[2], -spacing[1], spacing[0], 1.0])


def save_nifti(path, volume, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(volume.T, ras() if affine is None else affine), path)
    return path


def save_nrrd(path, volume, affine=None, **fields):
    lps = np.diag([-1, -1, 1, 1]) @ (ras() if affine is None else affine)
    header = {
        "space": "left-posterior-superior",
        "space directions": lps[:3, :3].T,
        "space origin": lps[:3, 3],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    nrrd.write(str(path), volume.T, header | fields)
    return path


def square(low, high, z):
    return [value for x, y in [(low, low), (high, low), (high, high), (low, high)] for value in (x, y, z)]


def save_structure_set(path, series, structures, **attributes):
    """``structures`` has each one's contours by its name."""
    drawn_on = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
    return save_dicom(
        path,
        SOPClassUID="1.2.840.10008.5.1.4.1.1.481.3",
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[drawn_on])],
        StructureSetROISequence=[item(ROINumber=k, ROIName=name) for k, name in enumerate(structures, 1)],
        ROIContourSequence=[
            item(
                ReferencedROINumber=k,
                ContourSequence=[
                    item(ContourGeometricType="CLOSED_PLANAR", ContourData=own) for own in contours
                ],
            )
            for k, contours in enumerate(structures.values(), 1)
        ],
        **attributes,
    )
