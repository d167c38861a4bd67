"""The kinds of DICOM picture that gputex understands. Any other is refused by its name."""

from typing import Any

STORAGE = "1.2.840.10008.5.1.4.1.1."

_CLASSES = {
    "radiographs and mammograms": "1 1.1 1.1.1 1.2 1.2.1 1.3 1.3.1",
    "CT": "2 2.1 2.2",
    "ultrasound pictures and loops": "3 3.1 6 6.1",
    "MR": "4 4.1 4.3 4.4",
    "nuclear medicine and PET": "5 20 128 128.1 130",
    "secondary captures": "7 7.1 7.2 7.3 7.4",
    "angiography and fluoroscopy": "12.1 12.1.1 12.2 12.2.1",
    "3-D X-ray and tomosynthesis": "13.1.1 13.1.2 13.1.3 13.1.4 13.1.5",
    "parametric maps": "30",
    "visible light": "77.1.1 77.1.1.1 77.1.2 77.1.2.1 77.1.3 77.1.4 77.1.4.1 77.1.7 77.1.8",
    "the eye": "77.1.5.1 77.1.5.2 77.1.5.4 77.1.5.7",
    "radiotherapy images and doses": "481.1 481.2",
}
"""The storage classes of PS3.4, table B.5-1, whose frames are plain pictures."""

_UNDERSTOOD = {STORAGE + number for numbers in _CLASSES.values() for number in numbers.split()}

_BESIDE_SLICES = {
    "EnergyWindowVector": "energy windows",
    "DetectorVector": "detectors",
    "PhaseVector": "phases",
    "RotationVector": "rotations",
    "RRIntervalVector": "gated intervals",
    "TimeSlotVector": "gated time slots",
    "TimeSliceVector": "time points",
}
"""The other dimensions that PS3.3 C.8.4.8 allows the frames of nuclear medicine."""


def is_tomogram(dataset: Any) -> bool:
    """Of nuclear medicine, whose frames have no positions of their own."""
    return "DetectorInformationSequence" in dataset and "RECON" in str(dataset.get("ImageType"))


def _numbers(value: Any) -> list[int]:
    return [] if value is None else [value] if isinstance(value, int) else list(value)


def why_refused(dataset: Any, kind: str) -> str:
    """Empty for a file that is understood. ``kind`` is its storage class, which old files lack."""
    from pydicom.uid import UID

    if kind and kind not in _UNDERSTOOD:
        uid = UID(kind, validation_mode=0)
        name = uid.name if uid.keyword else "a private one"
        return f"its DICOM class is {name}, which gputex does not read; convert it to TIFF or NIfTI"
    if (
        dataset.get("TotalPixelMatrixRows", 0) > dataset.Rows
        or dataset.get("TotalPixelMatrixColumns", 0) > dataset.Columns
    ):
        return "its frames are the tiles of a slide; convert it to TIFF"
    if "MOSAIC" in str(dataset.get("ImageType")):
        return "it is a mosaic of slices; convert it to NIfTI"
    if is_tomogram(dataset):
        for keyword, name in _BESIDE_SLICES.items():
            if len(set(_numbers(dataset.get(keyword)))) > 1:
                return f"its frames hold several {name}; save a volume for each"
        if (slices := _numbers(dataset.get("SliceVector"))) != list(range(1, len(slices) + 1)):
            return "its frames are not in the order of its slices; convert it to NIfTI"
    return ""
