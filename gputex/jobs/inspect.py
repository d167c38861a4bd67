"""A dry run: what each file is taken for."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.core.errors import InputError, cause_of
from gputex.core.messages import Message, dimensions, some
from gputex.core.spacing import spacing_in_words
from gputex.io import tables
from gputex.io.files import replacing
from gputex.io.images.formats import first_and_all
from gputex.io.images.grey import channel_names
from gputex.io.masks.reading import open_mask
from gputex.io.tables import Columns
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import discover
from gputex.pipeline.inputs.images import Images, PathLike, Paths
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.inputs.scene import open_pages
from gputex.pipeline.running.outputs import checked_output
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.workers import Workers


class Inspected(NamedTuple):
    """One file or DICOM series. What does not apply to it is empty."""

    file: str
    role: str
    """One of "image", "mask", "passed over", "failure", or "ambiguous" if a job would stop at it."""

    detail: str = ""
    """For a mask, this lists its images. For an image it names any data bar; for other files, the reason."""

    size: str = ""
    pages: str = ""
    depth: str = ""
    channels: str = ""
    spacing: str = ""
    label: str = ""
    group: str = ""


COLUMNS = tuple("class" if name == "label" else name for name in Inspected._fields)


def _label_of(case: Case) -> str:
    values = dict.fromkeys(entry.value for entry in (case.labels or {}).values())
    return some(value if isinstance(value, str) else " ".join(map(str, value)) for value in values)


def _image_row(case: Case) -> Inspected:
    """Describe a case from its headers alone. A fault in the pixels shows only in a job."""
    try:
        with open_pages(case) as sources:
            first, pages = first_and_all(sources)
            channels = channel_names(first)
            spacing = first.spacing()
            detail = f"its lowest {rows} rows are a data bar" if (rows := first.data_bar()) else ""
            count = sum(1 for _ in pages)
            for mask in case.masks:
                with open_mask(mask, first, partial(int, count)) as objects_on_page:
                    if first.lattice is None:  # a volume's structures would have to be read
                        objects_on_page(0, first)
    except (ValueError, OSError) as error:
        return Inspected(case.name, "failure", cause_of(error))
    size = dimensions(first.shape)
    names = some(channels.values(), 12)
    steps = spacing_in_words(spacing) if spacing else ""
    return Inspected(case.name, "image", detail, size, str(count), first.depth, names, steps)


def _groups(inventory: Inventory) -> list[str]:
    """Return each case's groups. A patient goes by the name of their first file, so that no ID is shown."""
    patients = inventory.patient_groups(inventory.cases) or [""] * len(inventory.cases)
    given = (
        dict.fromkeys(entry.group for entry in (case.labels or {}).values() if entry.group)
        for case in inventory.cases.values()
    )
    specimens = inventory.specimens()
    return [
        some(groups) or specimens.get(name) or patient
        for name, groups, patient in zip(inventory.cases, given, patients, strict=True)
    ]


def _rows(inventory: Inventory, workers: Workers) -> Iterator[Inspected]:
    doubts = {file: Message(doubt.message) for doubt in inventory.ambiguities for file in doubt.files}
    found = workers.counted("headers", map(_image_row, inventory.cases.values()), [1] * len(inventory.cases))
    images_of = defaultdict(list)
    for case, row, group in zip(inventory.cases.values(), found, _groups(inventory), strict=True):
        row = row._replace(label=_label_of(case), group=group)
        yield row._replace(role="ambiguous", detail=doubts[case.name]) if case.name in doubts else row
        for path in (path for mask in case.masks for path in mask.candidates):
            images_of[Path(os.path.relpath(path, inventory.path)).as_posix()].append(case.name)
    yield from (Inspected(mask, "mask", some(images)) for mask, images in images_of.items())
    for file, reason in inventory.passed_over.items():
        yield Inspected(file, "passed over", Message(reason.for_one))
    yield from (Inspected(file, "failure", cause) for file, cause in inventory.failures)


def inspect(
    images: Images | Paths, output: PathLike | None = None, *, resources: Resources = Resources()
) -> list[Inspected]:
    """Find out what each file is taken for, from names and headers alone.

    Parameters
    ----------
    images : path, list of paths, or Images
        A file or a folder, and perhaps its masks and its label table.
    output : path, optional
        A .csv or .parquet file to write the rows to.
    resources : Resources
        Only its progress counts.

    Returns
    -------
    list of named tuples
        One for each file or DICOM series, in order, with ``file``, ``role``, ``detail``, ``size``, ``pages``,
        ``depth``, ``channels``, ``spacing``, ``label`` and ``group``.
    """
    inventory = discover(images, need="optional")
    target = None if output is None else checked_output(output, tables.SUFFIXES, inventory.inputs())
    rows = sorted(_rows(inventory, Workers(resources)))
    if not rows:
        raise InputError(f"there are no files in {inventory.path}")
    if target:
        with replacing(target) as file:
            tables.write(file, target.suffix, [[Columns(COLUMNS, np.array(rows, object))]], {})
    return rows
