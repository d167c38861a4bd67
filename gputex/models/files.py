"""Model files: a ZIP archive of one JSON header and NumPy arrays, with no pickle. docs/formats.md has the layout."""

import hashlib
import json
import math
import os
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex import __version__
from gputex.core.arrays import Array, in_native_order
from gputex.core.channels import checked_channel
from gputex.core.checks import LONGEST, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.origin import Origin
from gputex.core.spacing import Resampling
from gputex.estimators.fitted import Fitted, FittedNPLS, FittedRidge
from gputex.estimators.fitted_svm import FittedSVM
from gputex.estimators.guard import Guard
from gputex.estimators.settings import share
from gputex.features.sets import FeatureSet
from gputex.models.pixels.model import PixelModel

from .conditions import Conditions
from .model import Model

KINDS: dict[str, type[Fitted]] = {kind.kind: kind for kind in (FittedSVM, FittedRidge, FittedNPLS)}


FORMAT, VERSION = "gputex model", 3
_HEADER = "model.json"


def _contents(model: Model | PixelModel) -> tuple[str, dict[str, Array]]:
    """The header, and the arrays."""
    particular, arrays = (
        (model.header(), model.arrays()) if isinstance(model, PixelModel) else _of_samples(model)
    )
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"gputex {__version__}",
        **particular,
        "channel": model.channel,
        **model.origin.description(),
        **(model.resampling.description() if model.resampling else {}),
    }
    return json.dumps(header, indent=1), arrays


def _of_samples(model: Model) -> tuple[dict[str, Any], dict[str, Array]]:
    """What is particular to a model that describes samples by their features."""
    settings = {name: np.asarray(value).tolist() for name, value in model.fitted.settings.items()}
    header = {
        "kind": model.kind,
        "features": model.features.description(),
        "tile": model.tile and int(model.tile),
        "targets": list(model.targets),
        "classes": list(model.classes),
        "estimator": settings,
        "guard": model.guard and model.guard.header(model.space),
        **({"smoothing": model.smoothing} if model.smoothing else {}),
        **({"learnt_from": model.learnt_from} if model.learnt_from else {}),
        **({"conditions": model.conditions.header()} if model.conditions else {}),
    }
    guarding = (
        {f"guard_{name}": values for name, values in model.guard.arrays(model.space).items()}
        if model.guard
        else {}
    )
    degraded = (
        {f"conditions_{name}": values for name, values in model.conditions.arrays().items()}
        if model.conditions
        else {}
    )
    return header, model.fitted.arrays() | guarding | degraded


def model_digest(model: Model | PixelModel) -> str:
    """A name that changes with any part of it."""
    header, arrays = _contents(model)
    hashed = hashlib.sha256(header.encode())
    for values in arrays.values():
        hashed.update(np.ravel(values).data)
    return hashed.hexdigest()


def write_model(file: BinaryIO, model: Model | PixelModel) -> None:
    """The same model always gives the same bytes."""
    header, arrays = _contents(model)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for name, values in arrays.items():
            with archive.open(
                zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=values.nbytes > 1 << 30
            ) as entry:
                np.save(entry, np.ascontiguousarray(values), allow_pickle=False)


def load_model(path: str | os.PathLike[str]) -> Model | PixelModel:
    """Open a model that ``gputex train`` or ``gputex segment`` wrote. Nothing in the file is ever run.

    Parameters
    ----------
    path : path
        The model file.

    Returns
    -------
    Model
        With ``predict(images)``, ``predict_columns(images)``, ``kind``, ``classes``, ``targets``, ``tile`` and
        ``spacing``. One of the kind "pixels" only segments: give it to `segment_image` or `segment_folder`.

    Raises
    ------
    ValueError
        If the file is no model, is damaged, or comes from a newer gputex.
    """
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(_HEADER))
                if header["format"] != FORMAT:
                    raise ValueError("its header names another format")
                if whole_number(header["version"], "its version", 1) <= VERSION:
                    return _model(header, archive)
        except Exception as error:  # ZIP, JSON and NumPy each have their own for a damaged file
            raise ValueError(f"{os.fspath(path)} is damaged, or is no gputex model ({error})") from error
    raise ValueError(
        f"{os.fspath(path)} has the model format {header['version']}, from a newer gputex; "
        f"this one reads up to {VERSION}, so upgrade it"
    )


def _array(
    archive: zipfile.ZipFile, prefix: str, name: str, *shape: int | None, whole: bool = False
) -> Array:
    """Its header is checked before any memory is taken for it."""
    name = prefix + name
    with archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        found, _, dtype = np.lib.format.read_array_header_1_0(file)
        size = archive.getinfo(f"{name}.npy").file_size - file.tell()
        right_type = dtype.kind in "iu" if whole else dtype.kind == "f" and dtype.itemsize in (4, 8)
        fits = len(found) == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, found, strict=True)
        )
        if not fits or not right_type or size != math.prod(found) * dtype.itemsize:
            raise ValueError(f"its array {name} does not fit its header")
    with archive.open(f"{name}.npy") as file:
        values = np.lib.format.read_array(file, allow_pickle=False)
    if not np.isfinite(values).all():
        raise ValueError(f"its array {name} is not finite")
    return values.astype(np.int64, copy=False) if whole else in_native_order(values)


def _model(header: dict[str, Any], archive: zipfile.ZipFile) -> Model | PixelModel:
    texts = [header.get("targets", []), header["classes"], header.get("learnt_from", [])]
    if not all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in texts):
        raise ValueError("its classes and targets are not all text")
    if header.get("kind") == PixelModel.kind:
        return replace(
            PixelModel.restored(header, partial(_array, archive, "")),
            channel=checked_channel(header["channel"]),
            origin=Origin.described_in(header),
            resampling=Resampling.described_in(header),
        )
    features, channel = FeatureSet.from_description(header["features"]), checked_channel(header["channel"])
    if len(features.channels) != (len(channel) if isinstance(channel, tuple) else 0):
        raise ValueError("its channels are not those of its features")
    if header["version"] == 1:  # it has two kinds, which it does not name
        header |= {"kind": "npls" if header["targets"] else "svm", "guard": None}
    tile = None if header["tile"] is None else whole_number(header["tile"], "its tile size", 1, LONGEST)
    share(header.get("smoothing", 0), "its smoothing")
    if header["kind"] not in KINDS:
        raise ValueError(f"its kind, {header['kind']!r}, is unknown here, and may need a newer gputex")
    fitted = KINDS[header["kind"]].restored(header, features.shape, partial(_array, archive, ""))
    guard = header["guard"] and Guard.restored(
        header["guard"], features.count, partial(_array, archive, "guard_"), getattr(fitted, "space", None)
    )
    origin, resampling = Origin.described_in(header), Resampling.described_in(header)
    if (resampling is None and features.ndim == 3) or len(origin.spacings) not in (0, features.ndim):
        raise ValueError("its spacing does not go with its features")
    conditions = header.get("conditions") and Conditions.restored(
        header, features.count, partial(_array, archive, "conditions_")
    )
    return Model(
        features,
        fitted,
        tile,
        channel,
        origin,
        guard or None,
        header.get("smoothing"),
        resampling,
        conditions,
        header.get("learnt_from", ()),
    )


def as_model(model: Model | PixelModel | str | os.PathLike[str]) -> Model:
    """For a job that answers for samples or tiles."""
    found = model if isinstance(model, Model | PixelModel) else load_model(model)
    if isinstance(found, PixelModel):
        raise InputError(
            f"this model labels pixels, which is done by segment with {argument('model')}; for a model that answers "
            f"for tiles, give {argument('tile')} when segment learns it"
        )
    return found


def file_of(model: Model | PixelModel | str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """The file that a job's model comes from, if it was given as one."""
    return None if isinstance(model, Model | PixelModel) else model
