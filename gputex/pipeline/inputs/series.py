"""Which files make each case, and whether a job takes flat images or volumes."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gputex.core.checks import truth_value
from gputex.core.errors import InputError
from gputex.core.messages import argument, some, warn
from gputex.io.images import nrrd
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.dicom.series import fill_space
from gputex.io.images.formats import open_sources
from gputex.io.images.numbering import numbered_runs
from gputex.io.images.source import Assembly
from gputex.io.images.suffixes import DICOM, NIFTI, NRRD, is_dicom_file, suffix_of
from gputex.io.masks.volumes import is_one_picture, may_be_flat
from gputex.io.text import bare, folder_of

from .case import Case, Mode
from .images import Images
from .inventory import Ambiguity


def mode_of(images: Images, ndim: int | None) -> Mode:
    """Return how a job takes stacks. ``ndim`` is that of a model or of the features, if they have a say."""
    volume, slices = (truth_value(getattr(images, name), argument(name)) for name in ("volume", "slices"))
    if slices and (volume or ndim == 3):
        other = argument("volume", True) if volume else "a model or features for volumes"
        raise InputError(f"{argument('slices', True)} gives flat images, so it cannot go with {other}")
    if volume and ndim == 2:
        raise InputError(f"the model takes flat images; leave out {argument('volume', True)}")
    return "volume" if volume or ndim == 3 else "slices" if slices else "auto"


class _FilesWithSlices(DicomFiles):
    """The files of a job on volumes, in which a run of numbered pictures is a series too."""

    def _series_in(self, directory: str) -> dict[str, tuple[str, ...]]:
        if directory not in self._series:
            found = super()._series_in(directory)
            pictures = [bare(name) for name in self._names_in(directory) if may_be_flat(name)]
            for run in numbered_runs(pictures):
                names = tuple(posixpath.join(directory, name) for name in run)
                if is_one_picture(self.folder / names[0]):
                    found |= dict.fromkeys(names, names)
        return self._series[directory]

    def series_of(self, name: str) -> tuple[str, ...]:
        if may_be_flat(name) and (self.folder / name).is_file():
            return self._series_in(folder_of(name)).get(name, ())
        return super().series_of(name)


def files_in(folder: Path, mode: Mode) -> DicomFiles:
    """Return what knows the series of a job's folder."""
    return _FilesWithSlices(folder) if mode == "volume" else DicomFiles(folder)


def stored_ndim(dicom: DicomFiles, case: Case) -> int | None:
    """Return 3 for a volume and 2 for a flat image, as its headers say; or None if they are damaged."""
    if header := dicom.header(case.name):
        return None if header.refusal else 3 if case.is_series or fill_space(header.frames) else 2
    if (suffix := suffix_of(case.name)) in (*NIFTI, *NRRD):
        with suppress(ValueError, OSError), open_sources(case.path, assembly=Assembly(ndim=None)) as sources:
            return len(next(sources).shape)
        return None
    return None if suffix in DICOM or is_dicom_file(dicom.folder, case.name) else 2


def new_case(dicom: DicomFiles, name: str, mode: Mode, with_series: bool) -> Case:
    """Make a case. Without ``with_series``, a DICOM slice is a picture, whose patient is at least its series."""
    series = dicom.series_of(name) if with_series else ()
    patient = None
    if header := dicom.header(name):
        patient = header.patient or (None if with_series else dicom.folder / dicom.first_slice(name))
    elif suffix_of(name) == ".nhdr" and (data := nrrd.data_file(dicom.folder / name)):
        series = (name, os.path.relpath(data, dicom.folder))
    return Case(name, dicom.folder, series, mode, patient=patient)


def scouts_among(dicom: DicomFiles, cases: Sequence[Case]) -> set[str]:
    """Return the scouts and screen captures, if volumes lie beside them. Otherwise they are the job's pictures."""
    headers = {case.name: header for case in cases if not case.series and (header := dicom.header(case.name))}
    scouts = {name for name, header in headers.items() if header.is_localiser or header.is_screen_capture}
    has_volumes = scouts and any(stored_ndim(dicom, case) == 3 for case in cases if case.name not in scouts)
    return scouts if has_volumes else set()


def mixed_ndims(ndims: Mapping[str, int | None]) -> Iterator[Ambiguity]:
    """Yield an ambiguity if there are both flat images and volumes, since a job takes only one kind."""
    flat, volumes = ([name for name, ndim in ndims.items() if ndim == wanted] for wanted in (2, 3))
    if not (flat and volumes):
        return
    yield Ambiguity(
        {*flat, *volumes},
        f"there are {len(flat)} flat images, such as {flat[0]}, and {len(volumes)} volumes, such as {volumes[0]}; "
        f"a job takes one kind. Pick it with {argument('include')} or {argument('exclude')}, or give "
        f"{argument('volume', True)} for the volumes, or {argument('slices', True)} to take all as flat pages",
    )


def mixed_units(dicom: DicomFiles, names: Iterable[str]) -> Iterator[Ambiguity]:
    """Yield an ambiguity for each modality whose files have several units, since their values cannot be compared."""
    by_modality: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        if (header := dicom.header(name)) and " " in header.quantity:
            modality, unit = header.quantity.split(" ", 1)
            by_modality[modality][unit].append(name)
    for modality, by_unit in by_modality.items():
        if len(by_unit) > 1:
            examples = some(f"{files[0]} in {unit}" for unit, files in by_unit.items())
            yield Ambiguity(
                {name for files in by_unit.values() for name in files},
                f"the {modality} files have values in different units: {examples}. "
                f"Convert them to one, or pick some with {argument('include')}",
            )


def warn_of_parted_series(dicom: DicomFiles, names: Iterable[str]) -> None:
    if parted := dicom.parted(names):
        warn(
            f"{len(parted)} DICOM series lie in several folders or files of frames, and each part counts as a volume: "
            f"{some(parted[0])}. If that is not meant, gather each one's slices in one folder."
        )
