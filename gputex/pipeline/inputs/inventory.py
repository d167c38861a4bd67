"""A job's cases with their labels, and what became of every other file."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from gputex.core.errors import Failure, InputError, NothingDone
from gputex.core.messages import argument, inform, some, warn
from gputex.io.images.suffixes import FORMATS, suffix_of
from gputex.io.labels.entries import Entry, Labels
from gputex.io.masks.volumes import names_its_structures

from .case import Case
from .images import PathLike
from .shapes import shape_ties
from .specimens import specimens_of

SEE_INSPECT = "gputex inspect shows what each file is taken for"


class Reason(Enum):
    """Why files are passed over. Each reason is worded for one file, and for several if a job warns of them."""

    NOT_PICKED = f"{argument('include')} or {argument('exclude')} leaves it out", None
    NO_IMAGE = "it is no image", None
    SIDE_CAR = "it describes the raster beside it", None
    LINK = "it links to another part of the same folder", "links to other parts of the same folder"
    OWN_OUTPUT = "it is a map or an overlay of gputex's own", "maps and overlays of gputex's own"
    MASK = "it is named as a mask", f"files that are named as masks; {argument('masks')} uses masks"
    BY_PRODUCT = "it is named as a thumbnail or an export of ilastik", "thumbnails and exports of ilastik"
    IDLE_MASK = "it is a mask that no image took", "masks that no image took"
    STRUCTURES = (
        "it holds DICOM structures",
        f"DICOM segmentations and structure sets; {argument('masks')} uses them",
    )
    NO_PIXELS = (
        "it is a DICOM file without pixels",
        "DICOM files without pixels, such as reports and directories",
    )
    SCOUT = "it is a DICOM scout or screen capture", "DICOM scouts and screen captures beside the volumes"

    def __init__(self, for_one: str, for_several: str | None) -> None:
        self.for_one = for_one
        self.for_several = for_several


class Ambiguity(NamedTuple):
    """Some files whose names and headers leave open what they are."""

    files: Collection[str]
    message: str
    """The error's text, which names the options that settle it."""


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """The cases of a job, whether they are read from images or were stored in a table of features."""

    path: Path
    """The folder of the images, or the table of their features."""

    cases: Mapping[str, Case]
    """The cases in order, keyed by their names."""

    ndim: int
    table: Labels | None = None
    failures: Sequence[Failure] = ()
    has_separate_files: bool = False
    """Whether the user has said that each file stands alone, whatever its path or its patient."""

    shapes_are_labelled: bool = False
    """Whether the labels are those of the shapes of outlines."""

    given_targets: tuple[str, ...] = ()
    """The names of the numbers to predict, if the cases got those without a table."""

    @property
    def targets(self) -> tuple[str, ...]:
        return self.table.targets if self.table else self.given_targets

    @property
    def place_columns(self) -> tuple[str, ...]:
        """The columns by which the labels tell a file's samples apart."""
        return self.table.places if self.table else ("object",) * self.shapes_are_labelled

    @property
    def is_labelled(self) -> bool:
        return self.table.labelled if self.table else any(case.labels for case in self.cases.values())

    def entries(self) -> Iterator[Entry]:
        return (entry for case in self.cases.values() for entry in (case.labels or {}).values())

    def patient_groups(self, names: Iterable[str]) -> list[str] | None:
        """Return for each case the first one of its patient, or else itself; or None if no patient has several."""
        if self.has_separate_files:
            return None
        firsts: dict[object, str] = {None: ""}
        listed = list(names)
        groups = []
        for name in listed:
            patient = self.cases[name].patient if name in self.cases else None
            groups.append(firsts.setdefault(patient, name) or name)
        return None if groups == listed else groups

    def shape_ties(self) -> Mapping[str, Mapping[int, int]]:
        """Return the `shapes.shape_ties` of its outlines, by file and object."""
        return shape_ties(list(self.cases.values()))

    def specimens(self) -> dict[str, str]:
        """Return the specimens that the paths name, by file, unless the user has given groups."""
        if self.has_separate_files or any(entry.group for entry in self.entries()):
            return {}
        files = (case for case in self.cases.values() if case.labels and not case.source)
        return specimens_of(
            {
                case.name: None if self.targets else next(iter((case.labels or {}).values())).value
                for case in files
            }
        )

    def inputs(self) -> Iterator[PathLike]:
        """Yield every file that the job reads, or lists as a failure. No output may replace one."""
        yield from [self.path, self.table.path] if self.table else [self.path]


@dataclass(frozen=True, kw_only=True)
class Inventory(Cohort):
    """The cases that `discover` finds, and what became of every other file."""

    passed_over: Mapping[str, Reason] = field(default_factory=dict)
    ambiguities: Sequence[Ambiguity] = ()
    structures_asked: frozenset[str] = frozenset()
    dicom_headers: Sequence[object] = field(default=(), repr=False)
    """The headers that were parsed, which are held so that the job need not parse them again."""

    @property
    def has_boxes(self) -> bool:
        return bool(self.table and self.table.has_boxes)

    @property
    def has_regions(self) -> bool:
        return any(case.has_regions for case in self.cases.values())

    @cached_property
    def names_structures(self) -> bool:
        """Whether any mask gives its objects names."""
        masks = (path for case in self.cases.values() for mask in case.masks for path in mask.candidates)
        return any(map(names_its_structures, masks))

    def inputs(self) -> Iterator[PathLike]:
        yield from super().inputs()
        yield from (path for case in self.cases.values() for path in case.files())
        yield from (self.path / failure.file for failure in self.failures)

    def checked(self) -> Self:
        """Tell the user what is passed over, and return the inventory. Raise if it has an ambiguity or no cases."""
        if self.ambiguities:
            raise InputError(f"{self.ambiguities[0].message}. {SEE_INSPECT}")
        self._report_passed_over()
        if not self.cases:
            what = "picked" if Reason.NOT_PICKED in self.passed_over.values() else FORMATS
            raise NothingDone(self.failures, f"there are no {what} images in {self.path}. {SEE_INSPECT}")
        return self

    def _report_passed_over(self) -> None:
        by_reason = defaultdict(list)
        for name, reason in sorted(self.passed_over.items()):
            by_reason[reason].append(name)
        for reason in Reason:
            if reason.for_several and (names := by_reason[reason]):
                warn(f"Passed over {len(names)} {reason.for_several}: {some(names)}.")
        if names := by_reason[Reason.NOT_PICKED]:
            options = f"{argument('include')} or {argument('exclude')}"
            inform(f"Passed over {len(names)} files that {options} leaves out.")
        if names := by_reason[Reason.NO_IMAGE]:
            suffixes = Counter(
                suffix if suffix[1:].isalnum() and not suffix[1:].isdigit() else ""
                for suffix in map(suffix_of, names)
            )
            counts = (f"{count} {suffix or 'without a suffix'}" for suffix, count in suffixes.most_common())
            inform(f"Passed over {len(names)} other files: {some(counts, 12)}.")
