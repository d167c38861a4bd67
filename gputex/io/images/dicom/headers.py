"""What a DICOM header says about its pictures.

Identifiers are taken as raw bytes, and only ever compared. No message may quote a value: with a wrong length, any
element runs on into the patient's name.
"""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.depths import MEDICAL
from gputex.io.images.colours import Colours
from gputex.io.images.source import ImageError, explained
from gputex.io.images.stacking import medical_depth

_MOST_FRAMES = 1 << 20

_SLICE_CLASSES = {b"1.2.840.10008.5.1.4.1.1." + number for number in (b"2", b"4", b"128")}
"""CT, MR and PET images, for which the standard demands a position."""

_SECONDARY_CAPTURE = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.7(\.\d)?")

_CENTIMETRES = 3
"""The number of that unit in an ultrasound region."""


class Frame(NamedTuple):
    file: Path
    number: int
    position: Array | None
    """Of its first pixel's centre, in DICOM's world."""

    orientation: Array | None
    """(2, 3): the directions along a row, and along a column."""

    spacing: Array | None
    """Between rows, and between columns."""

    thickness: float
    marks: tuple[object, ...]
    """What may tell apart the volumes of a series: echo, kind of image, stack, b-value, trigger time, acquisition."""

    time: int
    order: int
    """Its instance's number, or its own in a file of several."""

    clock: str
    """The time of day of its acquisition, for time points that nothing else tells apart."""


class Header(NamedTuple):
    path: Path
    kind: Literal["pictures", "structures", "other"]
    patient: bytes = b""
    series: bytes = b""
    instance: bytes = b""
    world: bytes = b""
    """Its frame of reference."""

    drawn_on: frozenset[bytes] = frozenset()
    """For structures, the series that they refer to."""

    shape: tuple[int, int] = (0, 0)
    depth: str = ""
    colours: Colours = Colours.plain(1)
    frames: Sequence[Frame] = ()
    flat_spacing: tuple[float, ...] = ()
    """The mm between rows and between columns, for frames that do not state their own."""

    is_localiser: bool = False
    is_screen_capture: bool = False
    needs_position: bool = False

    @property
    def may_be_slice(self) -> bool:
        """Of a series of several files."""
        if len(self.frames) != 1 or self.is_localiser:
            return False
        return self.needs_position or self.frames[0].position is not None


def read_dataset(path: Path, *, pixels: bool) -> Any:
    import pydicom

    warnings.filterwarnings("ignore", module=r"pydicom\.(valuerep|charset)")  # these quote faulty values
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)
    if not dataset.file_meta.get("TransferSyntaxUID"):  # old files begin with their first group
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" + (
            "" if implicit else ".1" if little else ".2"
        )
    if not re.fullmatch(r"[\d.]{1,64}", str(dataset.file_meta.TransferSyntaxUID)):
        raise ImageError("its DICOM header is damaged")
    return dataset


def _raw(dataset: Any, keyword: str) -> bytes:
    element = dataset.get_item(keyword)
    value = (element and element.value) or b""
    return (value if isinstance(value, bytes) else str(value).encode()).strip(b" \0")


def first_of(dataset: Any, keyword: str) -> Any:
    """The first item of a sequence, or nothing."""
    return (dataset.get(keyword) or [{}])[0]


class FrameValues:
    """An enhanced file keeps a frame's attributes in its own functional groups, or in the shared ones."""

    def __init__(self, dataset: Any, number: int) -> None:
        per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or ()
        self._dataset = dataset
        self._groups: list[Any] = [
            per_frame[number] if number < len(per_frame) else {},
            first_of(dataset, "SharedFunctionalGroupsSequence"),
        ]

    def get(self, group: str, keyword: str, default: Any = None) -> Any:
        for holder in [*(first_of(groups, group) for groups in self._groups if groups), self._dataset]:
            if (value := holder.get(keyword)) is not None and value != "":
                return value
        return default

    def numbers(self, group: str, keyword: str, *shape: int) -> Array | None:
        values = np.array(self.get(group, keyword, ()), float)
        return values.reshape(shape) if values.size == np.prod(shape) and np.isfinite(values).all() else None

    def rescale(self) -> tuple[float, float]:
        group = "PixelValueTransformationSequence"
        slope = self.get(group, "RescaleSlope") or self.get(group, "DoseGridScaling") or 1
        return float(slope), float(self.get(group, "RescaleIntercept", 0))


def _place(dataset: Any, values: FrameValues, number: int) -> tuple[Array | None, Array | None]:
    """Doses and nuclear medicine place their first frame, and give the others' distances from it."""
    is_tomogram = "DetectorInformationSequence" in dataset and "RECON" in str(dataset.get("ImageType"))
    values = FrameValues(first_of(dataset, "DetectorInformationSequence"), 0) if is_tomogram else values
    position = values.numbers("PlanePositionSequence", "ImagePositionPatient", 3)
    orientation = values.numbers("PlaneOrientationSequence", "ImageOrientationPatient", 2, 3)
    if position is None or orientation is None or not np.cross(*orientation).any():
        return None, None
    if number and (offsets := dataset.get("GridFrameOffsetVector")):
        return position + (offsets[number] - offsets[0]) * np.cross(*orientation), orientation
    step = (dataset.get("SpacingBetweenSlices") or 0) if is_tomogram else 0
    return position + number * step * np.cross(*orientation), orientation


def _frame(path: Path, dataset: Any, number: int, alone: bool) -> Frame:
    values, measures = FrameValues(dataset, number), "PixelMeasuresSequence"
    marks = (
        (
            values.get("", "EchoNumbers"),
            values.get("", "EchoTime"),
            values.get("MREchoSequence", "EffectiveEchoTime"),
        ),
        (values.get("", "ImageType"), values.get("MRImageFrameTypeSequence", "ComplexImageComponent")),
        values.get("FrameContentSequence", "StackID"),
        values.get("MRDiffusionSequence", "DiffusionBValue"),
        values.get("", "TriggerTime")
        or values.get("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
        values.get("", "AcquisitionNumber"),
    )
    return Frame(
        path,
        number,
        *_place(dataset, values, number),
        values.numbers(measures, "PixelSpacing", 2),
        abs(
            float(values.get(measures, "SpacingBetweenSlices") or values.get(measures, "SliceThickness") or 1)
        ),
        tuple(map(str, marks)),
        int(
            values.get("FrameContentSequence", "TemporalPositionIndex")
            or dataset.get("TemporalPositionIdentifier")
            or 0
        ),
        int(dataset.get("InstanceNumber") or 0) if alone else number,
        str(values.get("", "AcquisitionTime", "")),
    )


def frames_of(path: Path, dataset: Any) -> list[Frame]:
    if not 0 < (count := int(dataset.get("NumberOfFrames") or 1)) <= _MOST_FRAMES:
        raise ImageError(f"it claims {count:,} frames; the limit is {_MOST_FRAMES:,}")
    return [_frame(path, dataset, number, count == 1) for number in range(count)]


def _series_drawn_on(dataset: Any) -> frozenset[bytes]:
    items = list(dataset.get("ReferencedSeriesSequence") or ())
    for world in dataset.get("ReferencedFrameOfReferenceSequence") or ():
        for study in world.get("RTReferencedStudySequence") or ():
            items += study.get("RTReferencedSeriesSequence") or ()
    return frozenset(_raw(item, "SeriesInstanceUID") for item in items) - {b""}


def _colours_and_depth(dataset: Any) -> tuple[Colours, str]:
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        return Colours.plain(3), medical_depth(
            np.dtype(f"u{dataset.RedPaletteColorLookupTableDescriptor[2] // 8}"), False
        )
    is_byte = dataset.get("BitsAllocated") == 8 and not dataset.get("PixelRepresentation")
    changed = FrameValues(dataset, 0).rescale() != (1, 0) or "ModalityLUTSequence" in dataset
    if (samples := dataset.get("SamplesPerPixel", 1)) not in (1, 3):
        raise ImageError(f"its {samples} samples a pixel are neither grey nor colour")
    return Colours.plain(samples), medical_depth(np.dtype(np.uint8), changed) if is_byte else MEDICAL


def _flat_spacing(dataset: Any) -> tuple[float, ...]:
    """That of a radiograph's detector, or of the ultrasound regions that show tissue, if these all agree."""
    if (at_detector := FrameValues(dataset, 0).numbers("", "ImagerPixelSpacing", 2)) is not None:
        return tuple(at_detector.tolist())
    spacings = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in dataset.get("SequenceOfUltrasoundRegions") or ()
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    return spacings.pop() if len(spacings) == 1 else ()


def _is_meant_to_hold_pictures(dataset: Any) -> bool:
    from pydicom.uid import UID

    kind = _raw(dataset, "SOPClassUID") or _raw(dataset.file_meta, "MediaStorageSOPClassUID")
    return not kind or "Image Storage" in UID(kind.decode("latin-1"), validation_mode=0).name


def read_header(path: Path) -> Header:
    with explained(quoting=False):
        dataset = read_dataset(path, pixels=False)
        world = _raw(dataset, "FrameOfReferenceUID")
        if "StructureSetROISequence" in dataset or "SegmentSequence" in dataset:
            worlds = (
                _raw(item, "FrameOfReferenceUID")
                for item in dataset.get("ReferencedFrameOfReferenceSequence", ())
            )
            world, drawn_on = world or next(worlds, b""), _series_drawn_on(dataset)
            return Header(path, "structures", _raw(dataset, "PatientID"), world=world, drawn_on=drawn_on)
        if not (dataset.get("Rows") and dataset.get("Columns")) or "SpectroscopyData" in dataset:
            if _is_meant_to_hold_pictures(dataset):
                raise ImageError("the DICOM file is truncated: it ends before its picture")
            return Header(path, "other")
        colours, depth = _colours_and_depth(dataset)
        return Header(
            path,
            "pictures",
            patient=_raw(dataset, "PatientID"),
            series=_raw(dataset, "SeriesInstanceUID"),
            instance=_raw(dataset, "SOPInstanceUID"),
            world=world,
            shape=(dataset.Rows, dataset.Columns),
            depth=depth,
            colours=colours,
            flat_spacing=_flat_spacing(dataset),
            is_screen_capture=bool(_SECONDARY_CAPTURE.fullmatch(_raw(dataset, "SOPClassUID")))
            or "SCREEN" in str(dataset.get("ImageType")),
            is_localiser="LOCALIZER" in str(dataset.get("ImageType")),
            needs_position=_raw(dataset, "SOPClassUID") in _SLICE_CLASSES,
            frames=frames_of(path, dataset),
        )
