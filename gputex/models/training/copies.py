"""Finding copies and near-copies of images, which would let a model be tested on what it was trained on."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import connected, linked, numbered
from gputex.core.messages import some, warn
from gputex.core.places import BOX_COLUMNS
from gputex.estimators.folds import members_of
from gputex.estimators.kernels import row_blocks
from gputex.estimators.preferences import family_weights, scaling_blocks
from gputex.estimators.scaling import fit_scaling
from gputex.estimators.steps import steps
from gputex.features.sets import FeatureSet
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Part
from gputex.pipeline.inputs.scene import open_scenes
from gputex.pipeline.inputs.view import View
from gputex.pipeline.tables.digests import BLANK, Header, miniature_in_strips, normalised
from gputex.pipeline.tables.rows import ReadingNotes, Rows

from .near_copies import near_copies_among


class Copies(NamedTuple):
    pictures: np.ndarray
    """Each sample has a number, which is shared by the samples of all pages with identical pixels."""

    files: list[list[str]]
    """Each of these lists holds files that are joined by pages which they have in common."""

    @property
    def repeats(self) -> int:
        """Return how many files repeat another."""
        return sum(len(files) - 1 for files in self.files)


def page_digests(rows: Rows) -> list[tuple[int, ...] | None]:
    """Return the digests of each sample's page; or None for a blank page, which is no copy of another."""
    strips: dict[tuple[str, int], tuple[int, ...]] = defaultdict(tuple)
    for file, page, digest in rows.strips:
        strips[file, page] += (digest,)
    pages = zip(rows.files.tolist(), rows.places["page"].tolist(), strict=True)
    return [strips[page] if set(strips[page]) - {BLANK} else None for page in pages]


def find_copies(rows: Rows) -> Copies:
    pages = zip(page_digests(rows), rows.files.tolist(), rows.places["page"].tolist(), strict=True)
    pictures = numbered(pixels or (file, page) for pixels, file, page in pages)
    names, files = np.unique(rows.files, return_inverse=True)
    sets = defaultdict(list)
    for file, joined in sorted(set(zip(files.tolist(), connected(files, pictures).tolist(), strict=True))):
        sets[joined].append(names[file])
    return Copies(pictures, [members for members in sets.values() if len(members) > 1])


def twins(rows: Rows, copies: Copies) -> np.ndarray:
    """Return a number for each sample, which is shared by the samples at the same place of identical pages."""
    places = rows.places[["object", "slice", *BOX_COLUMNS]].tolist()
    return numbered(zip(copies.pictures.tolist(), places, strict=True))


def warn_of_contradictions(rows: Rows, copies: Copies, y: np.ndarray) -> None:
    """Warn of identical images with different labels."""
    first: dict[int, int] = {}
    pairs: dict[str, None] = {}
    for k, twin in enumerate(twins(rows, copies).tolist()):
        other = first.setdefault(twin, k)
        if other != k and rows.digests[k] == rows.digests[other] and not np.array_equal(y[k], y[other]):
            pairs[f"{rows.files[other]} = {rows.files[k]}"] = None
    if pairs:
        warn(f"{len(pairs)} pairs of identical images have different labels: {some(pairs, 10)}.")


def overlapping_boxes(rows: Rows, pictures: np.ndarray) -> np.ndarray:
    """Return a number for each box, shared by those that overlap on one of the ``pictures``, also through others."""
    top, left = rows.places["row"], rows.places["col"]
    bottom, right = top + rows.places["height"], left + rows.places["width"]
    pairs = [np.empty((0, 2), int)]
    for members in members_of(pictures):
        for some_boxes in (members[block, None] for block in row_blocks(len(members), len(members))):
            share_rows = (top[members] < bottom[some_boxes]) & (top[some_boxes] < bottom[members])
            first, second = np.nonzero(
                share_rows & (left[members] < right[some_boxes]) & (left[some_boxes] < right[members])
            )
            pairs.append(np.column_stack([some_boxes[first, 0], members[second]]))
    return linked(len(rows), np.concatenate(pairs))


class NearCopies(NamedTuple):
    pictures: np.ndarray
    """Each sample has a number, which is shared by the samples of all pages that show one thing."""

    pairs: Sequence[tuple[int, int]] = ()
    """These are the first samples of the matched pages, which are in different files and have different pixels."""

    repeats: int = 0
    """This many files are near-copies of an earlier one."""


def read_miniatures(pages: Sequence[tuple[Case, int]], view: View) -> ReadingNotes:
    """Return the miniatures and the headers of those of some flat pages that can be read."""
    found = ReadingNotes()

    def read(page: tuple[Case, int]) -> None:
        case, number = page
        with (
            suppress(ValueError, OSError),
            open_scenes(
                case._replace(masks=(), boxes=None), view._replace(coarsest=math.inf), Part(number, 1)
            ) as scenes,
        ):
            for scene in scenes:
                found.miniatures[case.name, number] = normalised([miniature_in_strips(scene)])[0]
                found.headers[case.name] = Header(
                    (scene.source.full_size or scene.source).shape, scene.source.depth, scene.source.samples
                )

    list(steps(read, pages))
    return found


def find_near_copies(rows: Rows, features: FeatureSet, copies: Copies) -> NearCopies:
    """Find the pages that show one thing. Its samples' mean features describe each; identical ones count once."""
    pages = list(zip(rows.files.tolist(), rows.places["page"].tolist(), strict=True))
    members = [of_page for of_page in members_of(copies.pictures) if pages[of_page[0]] in rows.miniatures]
    if len(members) < 2:
        return NearCopies(copies.pictures)
    firsts = np.array([of_page[0] for of_page in members])
    Z = rows.features[firsts].astype(np.float32, copy=False)
    for k, of_page in enumerate(members):
        if len(of_page) > 1:
            Z[k] = rows.features[of_page].mean(axis=0)
    offset, scale = fit_scaling(Z, "standard", scaling_blocks(features), family_weights(features))
    Z -= offset
    Z /= scale
    shapes = np.array([rows.headers[file].shape for file in rows.files[firsts]])
    pairs = firsts[near_copies_among([rows.miniatures[pages[k]] for k in firsts], shapes, Z)]
    pairs = pairs[rows.files[pairs[:, 0]] != rows.files[pairs[:, 1]]]
    ties = np.r_[np.arange(len(rows)), pairs[:, 0]], np.r_[copies.pictures, copies.pictures[pairs[:, 1]]]
    pictures = connected(*ties)[: len(rows)]
    files = numbered(rows.files)
    count = int(connected(files, copies.pictures).max() - connected(files, pictures).max())
    return NearCopies(pictures, list(map(tuple, pairs.tolist())), count)
