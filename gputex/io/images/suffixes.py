"""What a file's name says that it is, and which small files beside an image belong to it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

TIFF = (
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".gtif", ".gtiff", ".geotiff", ".lsm", ".stk"),
    *(".svs", ".ndpi", ".scn", ".qptiff", ".bif", ".ptif", ".ptiff"),  # slides
)
JPEG = (".jpg", ".jpeg", ".jpe", ".jfif")
NIFTI = (".nii", ".nii.gz")
NRRD = (".nrrd", ".nhdr")
DICOM = (".dcm", ".dicom", ".dic", ".ima")
READABLE = frozenset(
    (
        *NIFTI,
        *NRRD,
        *DICOM,
        *TIFF,
        *JPEG,
        *(
            ".png",
            ".apng",
            ".bmp",
            ".gif",
            ".webp",
            ".avif",
            ".heic",
            ".heif",
            ".hif",
            ".ras",
            ".sun",
            ".npy",
        ),
        *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
        *(".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    )
)
WITH_HEADER = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".flt", ".raw", ".bin", ".envi")
"""The suffixes of files of bare samples, which a ``.hdr`` file beside them describes."""

FORMATS = "PNG, TIFF, JPEG, JPEG 2000, AVIF, HEIC, BMP, GIF, PNM, WebP, Sun raster, ENVI, NumPy, DICOM, NIfTI or NRRD"

_UNREADABLE = {
    "MetaImage": ".mha .mhd",
    "Analyze or ERDAS": ".img",
    "Zarr": ".zarr",
    "NetCDF": ".nc .nc4",
    "VRT": ".vrt",
    "bare-voxel": ".raw .vol",
    "JPEG XL": ".jxl",
    "JPEG XR": ".jxr .wdp",
    "JPEG-LS": ".jls",
    "camera raw": ".dng .cr2 .cr3 .crw .nef .nrw .arw .orf .raf .rw2 .pef .srw",
    "proprietary microscope": ".czi .zvi .nd2 .lif .oib .oif .oir .vsi .ims .dv .mrxs .vms .isyntax .dm3 .dm4 .mrc",
    "layered painting": ".psd .psb .xcf .kra",
    "FITS": ".fits .fit .fts",
    "ECW, MrSID or NITF": ".ecw .sid .ntf .nitf",
    "OpenEXR": ".exr",
    "TGA": ".tga",
    "PCX": ".pcx",
    "PAM": ".pam",
    "QOI": ".qoi",
    "SGI": ".sgi",
}
_CONVERSIONS = {
    "MetaImage": "convert it to NIfTI or NRRD",
    "Analyze or ERDAS": "convert it to NIfTI or NRRD",
    "Zarr": "save the level that you need as OME-TIFF, as raw2ometiff does",
    "NetCDF": "save a variable as GeoTIFF, as with gdal_translate NETCDF:in.nc:NAME out.tif",
    "VRT": "it only points to other files, so make one GeoTIFF of them, as with gdal_translate in.vrt out.tif",
    "bare-voxel": "a header with its size and type is missing, and a .nhdr file beside it will do",
}
_UNREADABLE_BY_SUFFIX = {
    suffix: name for name, suffixes in _UNREADABLE.items() for suffix in suffixes.split()
}
_SIDE_CAR_ENDINGS = (
    *(".aux.xml", ".msk", ".ovr", ".rpb", "_rpc.txt", ".hdr", ".prj"),
    *(".wld", ".tfw", ".pgw", ".jgw", ".j2w"),  # world files
)
SIGNATURE_BYTES = 132


def suffix_of(name: str) -> str:
    """Return a name's suffix in lower case. A name that only starts with a dot has none."""
    stem, _, ending = name.rpartition(".")
    if not stem or stem[-1] == "/" or "/" in ending:
        return ""
    suffix = "." + ending.lower()
    return ".nii.gz" if suffix == ".gz" and stem[-4:].lower() == ".nii" else suffix


def names_an_image(name: str) -> bool:
    suffix = suffix_of(name)
    return suffix in READABLE or suffix in _UNREADABLE_BY_SUFFIX or suffix in WITH_HEADER[1:]


def why_unreadable(name: str, start: bytes) -> str | None:
    """Return advice if a file's name or first `SIGNATURE_BYTES` show an image format that gputex does not read."""
    kind = "VRT" if start.lstrip().startswith(b"<VRTDataset") else _UNREADABLE_BY_SUFFIX.get(suffix_of(name))
    return (
        kind and f"gputex does not read {kind} files; {_CONVERSIONS.get(kind, 'convert it to TIFF or PNG')}"
    )


def why_no_folder(folder: str | Path) -> str | None:
    """Return advice if a folder is an image in a format that gputex does not read."""
    marks = (os.access(f"{folder}/{name}", os.F_OK) for name in (".zgroup", ".zarray", "zarr.json"))
    return why_unreadable("a.zarr", b"") if any(marks) else None


def start_of(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(SIGNATURE_BYTES)
    return b""


def is_dicom(name: str, start: bytes) -> bool:
    """Return whether a file is DICOM, by its name and its first bytes.

    Such files often have no suffix. Some are TIFF files as well, and old ones begin with their first group.
    """
    suffix = suffix_of(name)
    if start[128:132] == b"DICM":
        return suffix not in TIFF
    return (
        start[:2] in (b"\x08\0", b"\x02\0")
        and start[3:4] == b"\0"
        and (suffix in DICOM or not suffix.strip(".0123456789"))
    )


def is_dicom_file(folder: Path, name: str) -> bool:
    """Return whether a file is DICOM. One with the suffix of another format is not opened for the answer."""
    suffix = suffix_of(name)
    if suffix in READABLE and suffix not in DICOM:
        return False
    return (folder / name).is_file() and is_dicom(name, start_of(folder / name))


def stem_of(name: str) -> str:
    """Return a name without its suffix, but with its folders."""
    return name[: len(name) - len(suffix_of(name))]


def is_side_car(name: str) -> bool:
    return name.lower().endswith(_SIDE_CAR_ENDINGS)


def _existing(stem: str, endings: Iterable[str]) -> list[Path]:
    """Return the files with this stem and one of these endings. That is quicker than listing a large folder."""
    names = (stem + spelling for ending in endings for spelling in (ending, ending.upper()))
    return [Path(name) for name in names if os.access(name, os.F_OK)]


def geo_side_cars(path: Path) -> list[Path]:
    """Return the side-car files of an image that GDAL reads: masks, placement, world files and RPCs."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122
    world = [f"{suffix[:2]}{suffix[-1]}w".lower(), f"{suffix}w".lower()] if suffix else []
    after_suffix = _existing(stem + suffix, (".aux.xml", ".msk"))
    return after_suffix + _existing(stem, (*world, ".wld", ".rpb", "_rpc.txt"))


def header_of(path: Path) -> Path | None:
    """Return the ``.hdr`` file that describes a file of bare samples, if there is one."""
    if suffix_of(path.name) not in WITH_HEADER:
        return None
    return next(iter(_existing(str(path.with_suffix("")), [".hdr"]) + _existing(str(path), [".hdr"])), None)


def is_note(name: str, start: bytes) -> bool:
    """Return whether a file is a text in which a microscope of JEOL or Hitachi describes a picture."""
    return suffix_of(name) == ".txt" and bool(
        re.search(rb"\[SemImageFile]|\$(CM|SEM)_[A-Z]", start.replace(b"\0", b""))
    )


def note_of(path: Path) -> Path | None:
    """Return the side-car file of a microscope's picture: Tescan's ``a-tif.hdr``, or ``a.txt``."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122
    texts = (
        text for text in _existing(stem, [".txt"]) if text.is_file() and is_note(text.name, start_of(text))
    )
    return next(iter(_existing(f"{stem}-{suffix[1:]}", [".hdr"])), None) or next(texts, None)


def files_of(path: Path) -> list[Path]:
    """Return all the files that determine an image's pixels and its place, the image itself first."""
    return [path, *geo_side_cars(path), *filter(None, [header_of(path), note_of(path)])]


def has_side_cars(folder: Path) -> bool:
    """Return whether any file in a folder might be a side-car. If none is, a job saves a dozen lookups per image."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
        texts = (folder / name for name in names if name.endswith((".txt", ".TXT")))
        return any(is_side_car(name) or name[-1] in "wW" for name in names) or any(
            text.is_file() and is_note(text.name, start_of(text)) for text in texts
        )
    except OSError:
        return True
