"""Opening model files: a ZIP archive of one JSON header and NumPy arrays, with no pickle. See docs/formats.md."""

import json
import math
import os
import zipfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gputex.core.arrays import in_native_order
from gputex.core.channels import checked_channel
from gputex.core.checks import truth_value, whole_number
from gputex.core.errors import InputError
from gputex.core.omission import NO_MARGINS, Omission
from gputex.core.origin import Origin
from gputex.core.spacing import Resampling
from gputex.pipeline.inputs.images import PathLike

from .image_model import ImageModel
from .model import ESTIMATORS, Model
from .pixels.features import COARSEST
from .pixels.model import PixelModel
from .predictors import ImageClassifier, ImageRegressor
from .stored import FORMAT, HEADER_NAME, VERSION, StoredModel

if TYPE_CHECKING:
    from .segmenter import ImageSegmenter

KINDS: dict[str, type[StoredModel]] = {**dict.fromkeys(ESTIMATORS, Model), PixelModel.kind: PixelModel}

ModelOrPath: TypeAlias = ImageModel | PathLike


def load_model(path: PathLike) -> "ImageClassifier | ImageRegressor | ImageSegmenter":
    """Open a model that ``train``, ``segment`` or a model's ``save`` wrote. Nothing in the file is ever run.

    Parameters
    ----------
    path : path
        The model file.

    Returns
    -------
    ImageClassifier, ImageRegressor or ImageSegmenter
        It is fitted. Its ``features``, ``tile``, ``channel`` and ``spacing`` are those that training settled on.

    Raises
    ------
    ValueError
        If the file is no model, is damaged, or comes from a newer gputex.
    """
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(HEADER_NAME))
                if header["format"] != FORMAT:
                    raise ValueError("its header names another format")
                if whole_number(header["version"], "its version", 1) <= VERSION:
                    return as_public(_model(_migrated(header), archive))
        except Exception as error:  # ZIP, JSON and NumPy each have their own for a damaged file
            raise ValueError(f"{os.fspath(path)} is damaged, or is no gputex model ({error})") from error
    raise ValueError(
        f"{os.fspath(path)} has the model format {header['version']}, from a newer gputex; "
        f"this one reads up to {VERSION}, so upgrade it"
    )


def _array(archive: zipfile.ZipFile, name: str, *shape: int | None, whole: bool = False) -> np.ndarray:
    """Read an array. Its header is checked before any memory is taken for it."""
    with archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        found, _, dtype = np.lib.format.read_array_header_1_0(file)
        size = archive.getinfo(f"{name}.npy").file_size - file.tell()
        right_type = dtype.kind in "iu" if whole else dtype.kind == "f" and dtype.itemsize in (4, 8)
        lengths = zip(shape, found, strict=False)
        fits = len(found) == len(shape) and all(wanted in (None, length) for wanted, length in lengths)
        if not fits or not right_type or size != math.prod(found) * dtype.itemsize:
            raise ValueError(f"its array {name} does not fit its header")
    with archive.open(f"{name}.npy") as file:
        values = np.lib.format.read_array(file, allow_pickle=False)
    if not np.isfinite(values).all():
        raise ValueError(f"its array {name} is not finite")
    return values.astype(np.int64, copy=False) if whole else np.asarray(in_native_order(values))


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Return the header with what older formats left unsaid."""
    if header["version"] == 1:
        header |= {"kind": "npls" if header["targets"] else "svm", "guard": None}
    if header["version"] < 4:  # it learnt from whatever data bars its pictures had
        header |= {"crop": NO_MARGINS}
    if header["kind"] == PixelModel.kind:
        return {"segmenter": True, "reach": COARSEST, "finds_scale": False, "has_floors": False, **header}
    return header


def _model(header: dict[str, Any], archive: zipfile.ZipFile) -> StoredModel:
    texts = [header.get("targets", []), header["classes"], header.get("learnt_from", [])]
    if not all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in texts):
        raise ValueError("its classes and targets are not all text")
    if header["kind"] not in KINDS:
        raise ValueError(f"its kind, {header['kind']!r}, is unknown here, and may need a newer gputex")
    return KINDS[header["kind"]].restored(
        header,
        partial(_array, archive),
        channel=checked_channel(header["channel"]),
        origin=Origin.described_in(header),
        resampling=Resampling.described_in(header),
        omission=Omission.described_in(header),
        learnt_from=header.get("learnt_from", ()),
        is_segmenter=truth_value(header.get("segmenter", False), "its mark of a segmenter"),
        leaves_bars_out=truth_value(header.get("leaves_bars_out", False), "its rule for bars"),
    )


def as_public(model: StoredModel) -> "ImageClassifier | ImageRegressor | ImageSegmenter":
    """Return the public model that holds a stored one."""
    if model.is_segmenter:
        from .segmenter import ImageSegmenter  # it loads the writers of maps, which predict need not wait for

        return ImageSegmenter.holding(model)
    return ImageClassifier.holding(model) if model.classes else ImageRegressor.holding(model)


def as_stored(model: ModelOrPath) -> StoredModel:
    """Return the stored model that a job was given, as a public one or as a file."""
    if not isinstance(model, ImageModel | str | os.PathLike):
        raise TypeError(
            f"a model must be an ImageClassifier, an ImageRegressor, an ImageSegmenter or a path, not {model!r}"
        )
    return (model if isinstance(model, ImageModel) else load_model(model)).stored()


def check_order(model: ModelOrPath | None, images: object) -> None:
    """Refuse a model's file that was given in place of the images, as when the two are swapped."""
    path = getattr(images, "path", images)
    if not (isinstance(model, str | os.PathLike) and isinstance(path, str | os.PathLike)):
        return
    if Path(path).is_file() and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if HEADER_NAME in archive.namelist():
                raise InputError(
                    f"the model and the input are in the wrong order: {os.fspath(path)} is the model, "
                    f"so it goes where {os.fspath(model)} is now"
                )


def file_of(model: ModelOrPath | None) -> PathLike | None:
    """Return the file that a job's model comes from, if it was given as one."""
    return None if isinstance(model, ImageModel) else model
