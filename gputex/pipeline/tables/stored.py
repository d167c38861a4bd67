"""The Parquet tables of ``extract``: what their footers keep, and reading one as the input of a job that learns."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gputex.core.arrays import EIGHT_BITS, numbered
from gputex.core.channels import ALL, checked_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument, marked, warn
from gputex.core.omission import Omission
from gputex.core.origin import Traits, traits_from
from gputex.core.places import Place, are_boxes, as_columns, place_columns
from gputex.core.spacing import NATIVE, Resampling
from gputex.features.coverage import COVERAGE_DTYPE, blank_for, mostly_outside
from gputex.features.family import Family
from gputex.features.requests import as_feature_set
from gputex.features.sets import FeatureSet
from gputex.io.tables import read_parquet
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.inventory import Cohort, Inventory
from gputex.pipeline.plan.plan import Plan
from gputex.pipeline.plan.recipe import Recipe

from .digests import BLANK, StripDigest
from .rows import Rows


def feature_digests(features: FeatureSet, X: np.ndarray) -> np.ndarray:
    """Return a digest of each row. Where the pixels are unknown, samples with identical features count as copies."""
    hashes = b"".join(hashlib.sha256(row.tobytes()).digest()[:8] for row in X)
    return np.where(blank_for(features).matches(X), BLANK, np.frombuffer(hashes, np.int64))


@dataclass(frozen=True, kw_only=True)
class FeatureTable(Cohort):
    """A table that `extract` wrote. Its cases have names, labels and patients, but no files to read."""

    plan: Plan
    rows: Rows
    folder: Path
    """Where its images were, if its footer says; otherwise its own folder."""

    stored_ties: Mapping[str, Mapping[str, int]]

    def shape_ties(self) -> Mapping[str, Mapping[int, int]]:
        return {
            file: {int(number): tie for number, tie in own.items()} for file, own in self.stored_ties.items()
        }

    def _reduced(self, octaves: Sequence[int]) -> "FeatureTable":
        plan, X = self.plan.reduced(octaves, self.rows.features)
        return replace(self, plan=plan, rows=replace(self.rows, features=X))

    def known_names(self) -> dict[str, str]:
        """Map every name of a case to its main one. Its slices count, and the folders that it has to itself."""
        medical = (case.name for case in self.cases.values() if case.series or case.patient is not None)
        folders = [(str(folder), name) for name in medical for folder in PurePosixPath(name).parents]
        uses = Counter(folder for folder, _ in folders)
        known = {folder: name for folder, name in folders if uses[folder] == 1}
        return known | {file: case.name for case in self.cases.values() for file in (case.name, *case.series)}

    def for_recipe(self, recipe: Recipe) -> "FeatureTable":
        """Return the table with the families and octaves that a recipe asks for. No other setting can change now."""
        stored = self.plan.features
        fixed: dict[str, list[Any]] = {
            "tile": [self.plan.tile],
            "channel": [self.plan.channel, *([ALL] if stored.channels else [])],
            "value_range": stored.ranges,
            "spacing": [self.plan.description().get("spacing", NATIVE)],
            "interpolation": [self.plan.description().get("interpolation")],
            **{name: [value] for name, value in self.plan.omission._asdict().items()},
        }
        recipe = recipe.omitting(Omission())
        for name, in_table in fixed.items():
            if getattr(recipe, name) not in (None, *in_table):
                raise InputError(
                    f"{self.path} was made with another {argument(name)}; leave that out, or extract again"
                )
        octaves = [recipe.octaves or family.octaves for family in stored.families]
        if recipe.features is not None:
            octaves = [0] * len(octaves)
            asked = recipe.features if isinstance(recipe.features, list | tuple) else [recipe.features]
            for family in as_feature_set(recipe.features).with_ndim(stored.ndim).families:
                first = self._index_of(family, by_name=family.family in asked)
                for k in range(first, len(octaves), len(stored.by_channel[0].families)):
                    default = family.octaves if family.octaves > 1 else stored.families[k].octaves
                    octaves[k] = recipe.octaves or default
        if any(count > family.octaves for count, family in zip(octaves, stored.families, strict=True)):
            raise InputError(f"{self.path} has fewer {argument('octaves')} than that")
        return self._reduced(octaves)

    def matching(self, plan: Plan) -> "FeatureTable":
        """Return the table with exactly the features of a plan, as a test set must have."""
        stored = self.plan.features
        octaves = [0] * len(stored.families)
        held = stored.at_full_size.description()
        described = plan.features.at_full_size.description()
        for family, wanted in zip(plan.features.families, described, strict=True):
            if wanted in held:
                k = held.index(wanted)
                octaves[k] = min(family.octaves, stored.families[k].octaves)
        reduced = self._reduced(octaves)
        features = reduced.plan.features
        is_alike = (self.plan.tile, self.plan.channel) == (plan.tile, plan.channel)
        if not is_alike or features.description() != plan.features.description():
            raise InputError(
                f"{self.path} was made with other settings than the training set; extract both with the same "
                f"features, {argument('tile')}, {argument('channel')} and {argument('value_range')}"
            )
        if not (wanted_grid := plan.resampling or Resampling()).is_like(self.plan.resampling or Resampling()):
            spacing = argument("spacing", repr(wanted_grid.size or NATIVE))
            raise InputError(f"{self.path} has other voxels than the training set; extract it with {spacing}")
        axes = {either.resampling.axes for either in (plan, self.plan) if either.resampling} - {None}
        if features.has_directions and len(axes) > 1:
            raise InputError(
                f"the volumes of {self.path} were stored along other axes than the training set's, so its directions "
                "are others; test on its images, which are then turned"
            )
        return replace(reduced, plan=plan)

    def _index_of(self, wanted: Family, by_name: bool) -> int:
        """Return the index of a family in the table. One that is only named stands for the table's of that kind."""
        ignored = {"octaves": None}
        if not getattr(wanted, "value_range", None):
            ignored["value_range"] = None
        families = self.plan.features.by_channel[0].families
        described = [family.description() | ignored for family in families]
        if (asked := wanted.description() | ignored) in described:
            return described.index(asked)
        kinds = [family.family for family in families]
        if kinds.count(wanted.family) != 1:
            raise InputError(
                f"{self.path} holds no {wanted.family} features with these settings; it has {', '.join(kinds)}"
            )
        if not by_name:
            held = described[kinds.index(wanted.family)]
            others = [f"{key} {held.get(key)}" for key in held | asked if held.get(key) != asked.get(key)]
            raise InputError(
                f"{self.path} holds no {wanted.family} features with these settings, but with {', '.join(others)}; "
                "name only the family, or extract again"
            )
        return kinds.index(wanted.family)


def _place_columns(features: FeatureSet, footer: Mapping[str, Any]) -> tuple[str, ...]:
    return place_columns(bool(footer.get("boxes")), features.ndim == 3)


def _rows(table: Any, features: FeatureSet, least_pixels: int, footer: Mapping[str, Any]) -> Rows:
    head = table.read(["file", *_place_columns(features, footer)]).to_pydict()
    files = np.array(head.pop("file"), object)
    places = as_columns([Place()] * len(files))
    for name, column in (head | {"mask": footer.get("masks", 0)}).items():
        places[name] = column
    X = np.empty((len(files), features.count))
    start = 0
    for batch in table.iter_batches(4096, columns=features.names):
        columns = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
        X[start : start + len(batch)] = np.array(columns).T
        start += len(batch)
    coverage = np.zeros(len(X), COVERAGE_DTYPE)
    coverage["valid"] = least_pixels
    coverage["outside"][np.isin(np.arange(len(X)), footer.get("rows_outside_range", []))] = least_pixels
    coverage["sliver"] = np.isin(np.arange(len(X)), footer.get("rows_of_slivers", []))
    digests = feature_digests(features, X)
    strips = list(map(StripDigest, files, head["page"], digests.tolist()))
    names = table.read(["structure"])["structure"].to_pylist() if footer.get("structures") else []
    keys = zip(files, places["mask"].tolist(), head["object"], strict=True)
    return Rows(
        strips=strips,
        structures=dict(zip(keys, names, strict=False)),
        traits=traits_from(footer.get("traits", ())),
        files=files,
        places=places,
        features=X,
        findings=X[:, :0],
        digests=digests,
        coverage=coverage,
    )


def _depths(features: FeatureSet, footer: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the depths of the table's files. Without a footer, only a range of 8 bits tells them."""
    if footer or not any(isinstance(span, tuple) for span in features.ranges):
        return tuple(footer.get("depths", ()))
    if (0, 255) in features.ranges:
        return (EIGHT_BITS,)
    warn("The table lacks its files' depth, so a model will not notice files of another; extract it again.")
    return ()


def _plan_and_rows(table: Any, settings: dict[str, Any], footer: Mapping[str, Any]) -> tuple[Plan, Rows]:
    if not settings:
        raise ValueError("it lacks the settings, which some programs drop when they save a table again")
    features = FeatureSet.from_description(settings["features"])
    columns = set(table.schema_arrow.names)
    for name in ("file", *_place_columns(features, footer), *features.names):
        if name not in columns:
            raise ValueError(f"it has no column {name}")
    least_pixels = footer.get("least_pixels")
    if not least_pixels:  # a table without a footer still tells the size of tiles that have no masks
        least_pixels = 0 if "note" in columns else (settings["tile"] or 0) ** features.ndim
    rows = _rows(table, features, least_pixels, footer)
    channel = checked_channel(settings["channel"])
    depths = _depths(features, footer)
    resampling = Resampling.described_in(settings)
    plan = Plan(features, settings["tile"], channel, settings["backend"], depths, False, resampling)
    return replace(plan, omission=Omission.described_in(settings)), rows


def read_feature_table(path: Path) -> FeatureTable:
    try:
        table, settings, footer = read_parquet(path)
        with table:
            plan, rows = _plan_and_rows(table, settings, footer)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is no table of features as extract writes them: {marked(error)}") from error
    series = footer.get("series", {})
    patients = footer.get("patients", {})
    folder = Path(os.path.normpath(path.resolve().parent / str(footer.get("folder", ""))))
    cases = {
        name: Case(name, folder, series=tuple(series.get(name, ())), patient=patients.get(name))
        for name in dict.fromkeys(rows.files)
    }
    return FeatureTable(
        path=path,
        cases=cases,
        ndim=plan.features.ndim,
        plan=plan,
        rows=rows,
        folder=folder,
        stored_ties=footer.get("shapes", {}),
    )


def _way_to(folder: Path, table: Path) -> str:
    """Return the path from a table's folder to its images', or "" if they lie on different drives."""
    with suppress(ValueError):
        return Path(os.path.relpath(folder.resolve(), table.resolve().parent)).as_posix()
    return ""


@dataclass
class CoverageSummary:
    """What a guard needs to know of a table's samples besides their features. Its footer holds this."""

    rows: int = 0
    complete: int = 0
    outside: list[int] = field(default_factory=list)
    """The rows that lie mostly outside the intensity range."""

    slivers: list[int] = field(default_factory=list)
    least_pixels: int | None = None
    boxes: bool = False
    masks: list[int] = field(default_factory=list)
    """Each row's `Place.mask`, if a label table named the masks."""

    traits: set[Traits] = field(default_factory=set)

    def add(self, rows: Rows) -> None:
        self.traits |= rows.traits
        complete = np.isfinite(rows.features).all(axis=1)
        self.outside += (self.rows + np.flatnonzero(complete & mostly_outside(rows.coverage))).tolist()
        self.slivers += (self.rows + np.flatnonzero(rows.coverage["sliver"])).tolist()
        self.boxes |= are_boxes(rows.places)
        self.masks += rows.places["mask"].tolist() if rows.places["mask"].any() else []
        self.rows += len(rows)
        self.complete += int(complete.sum())
        if (usable := complete & ~rows.coverage["sliver"]).any():
            least = int(rows.coverage["valid"][usable].min())
            self.least_pixels = min(least, self.least_pixels or least)

    def stored(self, plan: Plan, inventory: Inventory, output: Path) -> dict[str, Any]:
        """Return the table's footer, for JSON. Patients are numbered in the order in which they come."""
        cases = inventory.cases.values()
        with_patient = [case for case in cases if case.patient is not None]
        numbers = numbered(case.patient for case in with_patient).tolist()
        where_they_apply = {
            "folder": _way_to(inventory.path, output),
            "masks": self.masks,
            "traits": sorted(self.traits) if any(map(any, self.traits)) else [],
            "structures": inventory.names_structures,
            "shapes": inventory.shape_ties() if output.suffix.lower() == ".parquet" else {},
            "series": {case.name: case.series for case in cases if case.series},
            "patients": {case.name: number for case, number in zip(with_patient, numbers, strict=True)},
        }
        return {
            "depths": plan.depths,
            "least_pixels": self.least_pixels,
            "boxes": self.boxes,
            "rows_outside_range": self.outside,
            "rows_of_slivers": self.slivers,
            **{name: value for name, value in where_they_apply.items() if value},
        }
