"""Reading a DICOM file's attributes, also those that an enhanced file keeps for each frame."""

import io
import re
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex.io.images.source import ImageError

_DEFLATED = b"1.2.840.10008.1.2.1.99"
_BESIDE_PIXELS = 1 << 26
"""The most bytes that a deflated file may hold besides its pixels."""

_PHILIPS_SCALE = (0x2005, 0x0E, "Philips MR Imaging DD 001")


def _check_inflation(file: BinaryIO) -> None:
    """Refuse a deflated file that inflates past its stated size. pydicom would inflate it whole, however large."""
    from pydicom.filereader import read_dataset as parse

    if _DEFLATED not in (start := file.read(1024)) or start[128:132] != b"DICM":
        return
    file.seek(144 + int.from_bytes(start[140:144], "little"))
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    inflated = inflater.decompress(file.read(), _BESIDE_PIXELS)
    if len(inflated) < _BESIDE_PIXELS:
        return
    header = parse(io.BytesIO(inflated), False, True, stop_when=lambda tag, *_: not 0 < tag >> 16 < 0x7FE0)
    left = pixel_bytes(header) * frame_count(header)
    while left >= 0 and (inflated := inflater.decompress(inflater.unconsumed_tail, _BESIDE_PIXELS)):
        left -= len(inflated)
    if left < 0:
        raise ImageError("its compressed data inflate past the size that its header gives")


def frame_count(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def pixel_bytes(dataset: Any) -> float:
    """Return the bytes that one frame takes without compression."""
    is_subsampled = dataset.get("PhotometricInterpretation") == "YBR_FULL_422"
    samples = 2 if is_subsampled else dataset.get("SamplesPerPixel", 1)
    pixels = dataset.get("Rows", 0) * dataset.get("Columns", 0)
    return float(pixels * samples * dataset.get("BitsAllocated", 0) / 8)


def read_dataset(path: Path, *, pixels: bool) -> Any:
    import pydicom

    warnings.filterwarnings("ignore", module=r"pydicom\.(valuerep|charset)")  # these quote faulty values
    with path.open("rb") as file:
        _check_inflation(file)
        file.seek(0)
        dataset = pydicom.dcmread(file, force=True, stop_before_pixels=not pixels)
    if not dataset.file_meta.get("TransferSyntaxUID"):  # old files begin with their first group
        implicit, little = dataset.original_encoding
        variant = "" if implicit else ".1" if little else ".2"
        dataset.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" + variant
    if not re.fullmatch(r"[\d.]{1,64}", str(dataset.file_meta.TransferSyntaxUID)):
        raise ImageError("its DICOM header is damaged")
    return dataset


def raw(dataset: Any, keyword: str | int) -> bytes:
    """Return an attribute's bytes, which costs no parsing."""
    element = dataset.get_item(keyword)
    value = (element and element.value) or b""
    return (value if isinstance(value, bytes) else str(value).encode()).strip(b" \0")


def first_of(dataset: Any, keyword: str) -> Any:
    """Return the first item of a sequence; an empty one if there is none."""
    return (dataset.get(keyword) or [{}])[0]


class FrameValues:
    """The attributes of one frame. An enhanced file keeps them in the frame's functional groups, or in shared ones."""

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

    def numbers(self, group: str, keyword: str, *shape: int) -> np.ndarray | None:
        values = np.array(self.get(group, keyword, ()), float)
        return values.reshape(shape) if values.size == np.prod(shape) and np.isfinite(values).all() else None

    def items(self, group: str) -> list[Any]:
        """Return all the items of a sequence, from the first place that has it."""
        holders = [*self._groups, self._dataset]
        return next((list(found) for holder in holders if (found := holder.get(group))), [])

    def rescale(self) -> tuple[float, float]:
        """Return the slope and the intercept that lead from stored values to the measured ones."""
        group = "PixelValueTransformationSequence"
        dose = float(self._dataset.get("DoseGridScaling") or 1)
        slope = float(self.get(group, "RescaleSlope") or 1)
        intercept = float(self.get(group, "RescaleIntercept", 0))
        has_no_unit = self.get(group, "RescaleType", "US").upper() in ("US", "NORMALIZED")
        if has_no_unit and (scale := self._philips_scale()):
            return 1 / scale, intercept / (slope * scale)
        lines = [
            (item.get("RealWorldValueSlope"), item.get("RealWorldValueIntercept"))
            for item in self.items("RealWorldValueMappingSequence")
        ]
        straight = [line for line in lines if None not in line]
        if not lines or any(np.allclose(line, (slope, intercept), rtol=1e-4, atol=0) for line in straight):
            return slope * dose, intercept * dose
        if len(lines) == len(straight) == 1 and (slope, intercept) == (1, 0):
            return float(lines[0][0]), float(lines[0][1])
        raise ImageError("it has a real-world value map that gputex does not apply; convert it to NIfTI")

    def _philips_scale(self) -> float | None:
        """Return the factor, from a private field, that undoes how Philips scales an MR series for display."""
        private = self._groups[0].get(0x2005140F)
        for holder in [*(private.value[:1] if private and private.VR == "SQ" else ()), self._dataset]:
            if 0x2005100E in holder:
                with suppress(KeyError):
                    value = holder.get_private_item(*_PHILIPS_SCALE).value
                    return float(np.frombuffer(value, "<f4")[0] if isinstance(value, bytes) else value or 0)
        return None
