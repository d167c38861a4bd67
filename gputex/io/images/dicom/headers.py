"""What a DICOM header says about its pictures.

Identifiers are taken as raw bytes, and only ever compared. No message may quote a value: with a wrong length, any
element runs on into the patient's name.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gputex.core.arrays import MEDICAL
from gputex.io.images.source import Colours, ImageError, explained
from gputex.io.images.stacking import medical_depth

from .datasets import FrameValues, first_of, frame_count, pixel_bytes, raw, read_dataset

_STORAGE = "1.2.840.10008.5.1.4.1.1."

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

_UNDERSTOOD = {_STORAGE + number for numbers in _CLASSES.values() for number in numbers.split()}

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

_OTHER_MARKS = (
    *(0x00180082, 0x00181314),  # inversion time and flip angle
    *(0x0019100C, 0x0019100E),  # Siemens
    *(0x001910BB, 0x001910BC, 0x001910BD, 0x00431039),  # GE
    *(0x20011003, 0x20011008, 0x200510B0, 0x200510B1, 0x200510B2),  # Philips
)
"""Further tags that tell volumes apart. The makers' private ones hold b-values, gradients and phases."""

_DIMENSIONS_OF_PLACE = (0x00200032, 0x00209057, 0x00209128)
"""The tags of the position, the number in the stack, and the time point."""

_SLICE_CLASSES = {b"1.2.840.10008.5.1.4.1.1." + number for number in (b"2", b"4", b"128")}
"""The storage classes of CT, MR and PET images, for which the standard demands a position."""

_SECONDARY_CAPTURE = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.7(\.\d)?")
_MOST_FRAMES = 1 << 20
_GREY = Colours.plain(1)
_CENTIMETRES = 3
"""The code of centimetres among the units of an ultrasound region."""


def _is_tomogram(dataset: Any) -> bool:
    """Return whether a file is a tomogram of nuclear medicine, whose frames have no positions of their own."""
    return "DetectorInformationSequence" in dataset and "RECON" in str(dataset.get("ImageType"))


def _numbers(value: Any) -> list[int]:
    return [] if value is None else [value] if isinstance(value, int) else list(value)


def _why_refused(dataset: Any, kind: str) -> str:
    """Return why a file is not read, or "" if it is. ``kind`` is its storage class, which old files lack."""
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
    if _is_tomogram(dataset):
        for keyword, name in _BESIDE_SLICES.items():
            if len(set(_numbers(dataset.get(keyword)))) > 1:
                return f"its frames hold several {name}; save a volume for each"
        if (slices := _numbers(dataset.get("SliceVector"))) != list(range(1, len(slices) + 1)):
            return "its frames are not in the order of its slices; convert it to NIfTI"
    return ""


class Frame(NamedTuple):
    file: Path
    number: int
    position: np.ndarray | None
    """The position of its first pixel's centre, in DICOM's world."""

    orientation: np.ndarray | None
    """The (2, 3) directions along a row, and along a column."""

    spacing: np.ndarray | None
    """The mm between rows, and between columns."""

    thickness: float
    marks: tuple[object, ...]
    """What may tell a series' volumes apart: echo, kind of image, diffusion, stack, phase, acquisition, others."""

    time: int
    order: int
    """Its instance's number, or its own in a file of several."""

    clock: str
    """When it was acquired, as text that sorts in time."""


@dataclass(frozen=True)
class Header:
    path: Path
    kind: Literal["pictures", "structures", "other"]
    patient: bytes = b""
    series: bytes = b""
    instance: bytes = b""
    world: bytes = b""
    """The identifier of its frame of reference."""

    drawn_on: frozenset[bytes] = frozenset()
    drawn_in: frozenset[bytes] = frozenset()
    """For structures, the series and the frames of reference that they refer to."""

    shape: tuple[int, int] = (0, 0)
    depth: str = ""
    colours: Colours = _GREY
    frames: Sequence[Frame] = ()
    flat_spacing: tuple[float, ...] = ()
    """The mm between rows and between columns, for frames that do not state their own."""

    quantity: str = ""
    """What its values measure: the modality, and for PET and doses the unit."""

    refusal: str = ""
    """Why gputex does not read it, if so."""

    is_localiser: bool = False
    is_screen_capture: bool = False
    needs_position: bool = False

    @property
    def may_be_slice(self) -> bool:
        """Whether the file may be one slice of a series of several files."""
        if len(self.frames) != 1 or self.is_localiser:
            return False
        return self.needs_position or self.frames[0].position is not None


def _place(dataset: Any, values: FrameValues, number: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return a frame's position and orientation. Doses and nuclear medicine count from those of their first frame."""
    if _is_tomogram(dataset):
        values = FrameValues(first_of(dataset, "DetectorInformationSequence"), 0)
    position = values.numbers("PlanePositionSequence", "ImagePositionPatient", 3)
    orientation = values.numbers("PlaneOrientationSequence", "ImageOrientationPatient", 2, 3)
    if position is None or orientation is None or not np.cross(*orientation).any():
        return None, None
    if number and (offsets := dataset.get("GridFrameOffsetVector")):
        return position + (offsets[number] - offsets[0]) * np.cross(*orientation), orientation
    step = (dataset.get("SpacingBetweenSlices") or 0) if _is_tomogram(dataset) else 0
    return position + number * step * np.cross(*orientation), orientation


def _gradient(values: FrameValues) -> list[float]:
    holder = first_of((values.items("MRDiffusionSequence") or [{}])[0], "DiffusionGradientDirectionSequence")
    keyword = "DiffusionGradientOrientation"
    direction = holder.get(keyword) or values.get("", keyword, ())
    return [round(part, 2) + 0.0 for part in direction]


def _other_dimensions(dataset: Any, values: FrameValues) -> list[int]:
    """Return an enhanced file's own indices for a frame, along its dimensions other than space and time."""
    pointers = [item.get("DimensionIndexPointer") for item in dataset.get("DimensionIndexSequence") or ()]
    if not pointers:
        return []
    indices = np.ravel(values.get("FrameContentSequence", "DimensionIndexValues", ())).tolist()
    return [k for pointer, k in zip(pointers, indices, strict=False) if pointer not in _DIMENSIONS_OF_PLACE]


def _frame(path: Path, dataset: Any, number: int, alone: bool) -> Frame:
    values = FrameValues(dataset, number)
    measures = "PixelMeasuresSequence"
    marks = (
        (
            values.get("", "EchoNumbers"),
            values.get("", "EchoTime"),
            values.get("MREchoSequence", "EffectiveEchoTime"),
        ),
        (values.get("", "ImageType"), values.get("MRImageFrameTypeSequence", "ComplexImageComponent")),
        (values.get("MRDiffusionSequence", "DiffusionBValue"), _gradient(values)),
        values.get("FrameContentSequence", "StackID"),
        values.get("", "TriggerTime")
        or values.get("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
        values.get("", "AcquisitionNumber"),
        [raw(dataset, tag) for tag in _OTHER_MARKS if tag in dataset],
        _other_dimensions(dataset, values),
    )
    place = _place(dataset, values, number)
    spacing = values.numbers(measures, "PixelSpacing", 2)
    stated = values.get(measures, "SpacingBetweenSlices") or values.get(measures, "SliceThickness")
    thickness = abs(float(stated or 1))
    time_index = values.get("FrameContentSequence", "TemporalPositionIndex")
    time = int(time_index or dataset.get("TemporalPositionIdentifier") or 0)
    order = int(dataset.get("InstanceNumber") or 0) if alone else number
    day = str(values.get("", "AcquisitionDate", "") or "")
    clock = (
        f"{day}{hour}"
        if (hour := values.get("", "AcquisitionTime", ""))
        else str(values.get("", "AcquisitionDateTime", "") or "")
    )
    return Frame(path, number, *place, spacing, thickness, tuple(map(str, marks)), time, order, clock)


def frames_of(path: Path, dataset: Any) -> list[Frame]:
    if not 0 < (count := frame_count(dataset)) <= _MOST_FRAMES:
        raise ImageError(f"it claims {count:,} frames; the limit is {_MOST_FRAMES:,}")
    syntax = dataset.file_meta.TransferSyntaxUID
    is_plain = syntax in ("1.2.840.10008.1.2", "1.2.840.10008.1.2.1", "1.2.840.10008.1.2.2")
    if count > 1 and count * max(is_plain * pixel_bytes(dataset), 8) > path.stat().st_size:
        raise ImageError(f"the file is truncated: it is too short for the {count:,} frames that it claims")
    if (described := len(dataset.get("PerFrameFunctionalGroupsSequence") or ())) not in (0, count):
        raise ImageError(f"it claims {count:,} frames, but describes {described:,}")
    return [_frame(path, dataset, number, count == 1) for number in range(count)]


def _quantity(dataset: Any) -> str:
    """Return the modality and the unit. Only the standard's terms are kept, as a damaged value could hold anything."""
    terms = (raw(dataset, keyword).decode("latin-1") for keyword in ("Modality", "Units", "DoseUnits"))
    standard = (term for term in terms if re.fullmatch(r"[A-Z0-9]{2,10}", term))
    return " ".join(term for term in standard if term not in ("OT", "SC"))


def _series_drawn_on(dataset: Any) -> frozenset[bytes]:
    items = list(dataset.get("ReferencedSeriesSequence") or ())
    for world in dataset.get("ReferencedFrameOfReferenceSequence") or ():
        for study in world.get("RTReferencedStudySequence") or ():
            items += study.get("RTReferencedSeriesSequence") or ()
    return frozenset(raw(item, "SeriesInstanceUID") for item in items) - {b""}


def _colours_and_depth(dataset: Any) -> tuple[Colours, str]:
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        dtype = np.dtype(f"u{dataset.RedPaletteColorLookupTableDescriptor[2] // 8}")
        return Colours.plain(3), medical_depth(dtype, False)
    is_byte = dataset.get("BitsAllocated") == 8 and not dataset.get("PixelRepresentation")
    changed = is_byte and (FrameValues(dataset, 0).rescale() != (1, 0) or "ModalityLUTSequence" in dataset)
    if (samples := dataset.get("SamplesPerPixel", 1)) not in (1, 3):
        raise ImageError(f"its {samples} samples a pixel are neither grey nor colour")
    return Colours.plain(samples), medical_depth(np.dtype(np.uint8), changed) if is_byte else MEDICAL


def _flat_spacing(dataset: Any) -> tuple[float, ...]:
    """Return the spacing at a radiograph's detector, or that of the ultrasound regions of tissue if all agree."""
    if (at_detector := FrameValues(dataset, 0).numbers("", "ImagerPixelSpacing", 2)) is not None:
        return tuple(at_detector.tolist())
    spacings = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in dataset.get("SequenceOfUltrasoundRegions") or ()
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    return spacings.pop() if len(spacings) == 1 else ()


def _storage_class(dataset: Any) -> str:
    uid = raw(dataset, "SOPClassUID") or raw(dataset.file_meta, "MediaStorageSOPClassUID")
    return uid.decode("latin-1")


def _is_meant_to_hold_pictures(dataset: Any) -> bool:
    from pydicom.uid import UID

    name = UID(_storage_class(dataset), validation_mode=0).name
    return not name or "Image Storage" in name or name in ("RT Structure Set Storage", "Segmentation Storage")


_in_use: WeakValueDictionary[tuple[object, ...], Header] = WeakValueDictionary()


def read_header(path: Path) -> Header:
    """Return the header, which is not parsed again while its file is unchanged and something still holds it.

    Parsing takes longer than decoding a slice, and a job opens each series up to four times.
    """
    with explained(quoting=False):
        status = path.stat()
    key = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if (header := _in_use.get(key)) is None:
        header = _in_use[key] = _parsed_header(path)
    return header


def _parsed_header(path: Path) -> Header:
    with explained(quoting=False):
        dataset = read_dataset(path, pixels=False)
        world = raw(dataset, "FrameOfReferenceUID")
        if "StructureSetROISequence" in dataset or "SegmentSequence" in dataset:
            referenced = dataset.get("ReferencedFrameOfReferenceSequence", ())
            worlds = (raw(item, "FrameOfReferenceUID") for item in referenced)
            named = frozenset([world, *worlds]) - {b""}
            patient = raw(dataset, "PatientID")
            return Header(path, "structures", patient, drawn_on=_series_drawn_on(dataset), drawn_in=named)
        if not (dataset.get("Rows") and dataset.get("Columns")) or "SpectroscopyData" in dataset:
            if _is_meant_to_hold_pictures(dataset):
                raise ImageError("the DICOM file is truncated: it ends before its picture")
            return Header(path, "other")
        if refusal := _why_refused(dataset, _storage_class(dataset)):
            return Header(path, "pictures", series=raw(dataset, "SeriesInstanceUID"), refusal=refusal)
        colours, depth = _colours_and_depth(dataset)
        return Header(
            path,
            "pictures",
            patient=raw(dataset, "PatientID"),
            series=raw(dataset, "SeriesInstanceUID"),
            instance=raw(dataset, "SOPInstanceUID"),
            world=world,
            shape=(dataset.Rows, dataset.Columns),
            depth=depth,
            colours=colours,
            quantity=_quantity(dataset),
            flat_spacing=_flat_spacing(dataset),
            is_screen_capture=bool(_SECONDARY_CAPTURE.fullmatch(raw(dataset, "SOPClassUID")))
            or "SCREEN" in str(dataset.get("ImageType")),
            is_localiser="LOCALIZER" in str(dataset.get("ImageType")),
            needs_position=raw(dataset, "SOPClassUID") in _SLICE_CLASSES,
            frames=frames_of(path, dataset),
        )
