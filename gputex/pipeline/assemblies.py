"""Whether a job takes flat images or volumes, which files make each volume, and which belong to one patient."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from gputex.core.checks import truth_value
from gputex.core.errors import InputError
from gputex.core.messages import argument, some, warn
from gputex.io.images import nrrd
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.dicom.series import fill_space
from gputex.io.images.formats import open_sources
from gputex.io.images.source import Assembly
from gputex.io.images.suffixes import DICOM, NIFTI, NRRD, is_dicom_file, suffix_of

from .settings import Images


@dataclass(frozen=True)
class Assemblies:
    mode: Literal["auto", "volume", "slices"] = "auto"
    ndim: int = 2
    series: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """All the files of those that have several, by the first."""

    patients: Mapping[str, object] = field(default_factory=dict)
    """What each file's patient is known by, for those that have one. It is only ever compared."""

    @property
    def is_medical(self) -> bool:
        """Whether the files are volumes, be they taken whole or as slices."""
        return self.ndim == 3 or self.mode == "slices"

    def of(self, folder: Path, name: str) -> Assembly:
        return Assembly(self.mode, self.ndim, tuple(folder / own for own in self.series.get(name, ())))

    def patient_groups(self, files: Iterable[str]) -> list[str] | None:
        """For each of these, the first file of its patient, or its own name. None if no patient has several."""
        firsts: dict[object, str] = {}
        listed = list(files)
        groups = [
            firsts.setdefault(self.patients[file], file) if file in self.patients else file for file in listed
        ]
        return None if groups == listed else groups

    def stored(self) -> dict[str, Any]:
        """For a table's footer. Patients are numbered in the order in which they come."""
        numbers: dict[object, int] = {}
        patients = {file: numbers.setdefault(own, len(numbers)) for file, own in self.patients.items()}
        return {name: own for name, own in [("series", self.series), ("patients", patients)] if own}

    def aliases(self, names: Sequence[str]) -> dict[str, str]:
        """Each of a table's files by its own name, by those of its slices, and by the folders that it has to itself."""
        folders = [
            (str(folder), name)
            for name in {*self.series, *self.patients}
            for folder in PurePosixPath(name).parents
        ]
        uses = Counter(folder for folder, _ in folders)
        known = {folder: name for folder, name in folders if uses[folder] == 1}
        return known | {own: name for name in names for own in (name, *self.series.get(name, ()))}


def mode_of(images: Images, ndim: int | None) -> Literal["auto", "volume", "slices"]:
    """``ndim`` is that of a model or of the features, if they have a say."""
    volume, slices = (truth_value(getattr(images, name), argument(name)) for name in ("volume", "slices"))
    if slices and (volume or ndim == 3):
        other = argument("volume", True) if volume else "a model or features for volumes"
        raise InputError(f"{argument('slices', True)} gives flat images, so it cannot go with {other}")
    if volume and ndim == 2:
        raise InputError(f"the model takes flat images; leave out {argument('volume', True)}")
    return "volume" if volume or ndim == 3 else "slices" if slices else "auto"


def _slices_of(files: DicomFiles, name: str, series: Sequence[str]) -> int | None:
    """1 for a flat medical image, 0 for a damaged one, and None for any other format."""
    if header := files.header(name):
        return len(series) or (len(header.frames) if fill_space(header.frames) else 1)
    if (suffix := suffix_of(name)) in (*NIFTI, *NRRD):
        with (
            suppress(ValueError, OSError),
            open_sources(files.folder / name, assembly=Assembly(ndim=None)) as sources,
        ):
            shape = next(sources).shape
            return shape[0] if len(shape) == 3 else 1
        return 0
    return 0 if suffix in DICOM or is_dicom_file(files.folder, name) else None


def _usual_ndim(slices: Sequence[int | None]) -> int:
    """A scout does not outweigh its scan, and a stray volume not a folder of photographs."""
    volumes = [count for count in slices if count and count > 1]
    return 3 if len(volumes) > slices.count(None) and sum(volumes) > slices.count(1) else 2


def assemble(
    files: DicomFiles, names: Sequence[str], images: Images, ndim: int | None, alone: Collection[str] = ()
) -> Assemblies:
    """The slices that are ``alone`` stand for themselves, and not for their series."""
    mode = mode_of(images, ndim)
    # A slice that is named on its own is a picture, unless its volume is asked for.
    whole = mode == "volume" or images.labels is not None or Path(images.path).is_dir()
    series = {name: own for name in names if whole and name not in alone and (own := files.series_of(name))}
    if mode == "auto" and ndim is None:
        ndim = _usual_ndim([_slices_of(files, name, series.get(name, ())) for name in names])
    for name in names:
        if suffix_of(name) == ".nhdr" and (data := nrrd.data_file(files.folder / name)):
            series[name] = (name, os.path.relpath(data, files.folder))
    # Without an ID, the slices that stand alone still belong together.
    patients: dict[str, object] = {
        name: (files.folder / files.first_slice(name)).absolute() for name in alone
    }
    patients |= {name: header.patient for name in names if (header := files.header(name)) and header.patient}
    ndim = 3 if mode == "volume" else ndim or 2
    if ndim == 3 and (parted := files.parted(names)):
        warn(
            f"{len(parted)} DICOM series lie in several folders or files of frames, and each part counts as a volume: "
            f"{some(parted[0])}. If that is not meant, gather each one's slices in one folder."
        )
    return Assemblies(mode, ndim, series, patients)
