"""Model files: a ZIP archive of one JSON header and NumPy arrays, with no pickle. docs/formats.md has the layout."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex import __version__
from gputex.core.arrays import Array
from gputex.core.checks import whole_number
from gputex.features.sets import FeatureSet
from gputex.models.fitted import FittedNPLS, FittedSVM
from gputex.models.settings import check_settings
from gputex.models.trained import Model

FORMAT, VERSION = "gputex model", 1
_HEADER = "model.json"


def write_model(file: BinaryIO, model: Model) -> None:
    """The same model always gives the same bytes."""
    settings = {name: np.asarray(value).tolist() for name, value in model.fitted.settings.items()}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"gputex {__version__}",
        "features": model.features.description(),
        **{
            name: np.asarray(getattr(model, name)).tolist()
            for name in ("tile", "channel", "depths", "targets")
        },
        "classes": list(model.classes),
        "estimator": settings,
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for name in (field.name for field in fields(model.fitted) if field.name != "settings"):
            array = io.BytesIO()
            np.save(array, np.ascontiguousarray(getattr(model.fitted, name)), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), array.getvalue(), zipfile.ZIP_DEFLATED)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a model that ``gputex train`` wrote. Nothing in the file is ever run.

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
        except (
            zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, TypeError, ValueError, RuntimeError
        ) as error:  # fmt: skip
            raise ValueError(f"{os.fspath(path)} is damaged, or is no gputex model ({error})") from error
    raise ValueError(
        f"{os.fspath(path)} has the model format {header['version']}, from a newer gputex; "
        f"this one reads up to {VERSION}, so upgrade it"
    )


def _model(header: dict[str, Any], archive: zipfile.ZipFile) -> Model:
    features = FeatureSet.from_description(header["features"])
    targets, classes, count = header["targets"], header["classes"], features.count
    if not all(isinstance(text, str) for text in [*targets, *classes, *header["depths"]]):
        raise ValueError("its classes and targets are not all text")

    def array(name: str, *shape: int) -> Array:
        values = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
        if values.shape != shape or values.dtype.kind not in "if" or not np.isfinite(values).all():
            raise ValueError(f"its array {name} does not fit its header")
        return values

    settings, k, shape = dict(header["estimator"]), len(classes), features.shape
    check_settings(settings)
    fitted: FittedSVM | FittedNPLS
    if targets:
        coef, rotation = (
            array("coef", len(targets), *shape),
            array("rotation", count, settings["n_components"]),
        )
        fitted = FittedNPLS(
            settings, array("mean", *shape), coef, array("target_mean", len(targets)), rotation
        )
    else:
        members, scale = array("n_support", k), array("scale", count)
        if k < 2 or scale.min() <= 0 or members.min() < 0 or not isinstance(settings["gamma"], float):
            raise ValueError("its classes, scales or gamma are impossible")
        vectors, dual = array("support_vectors", members.sum(), count), array("dual_coef", k, members.sum())
        fitted = FittedSVM(
            settings,
            array("offset", count),
            scale,
            vectors,
            members,
            dual,
            array("intercept", k * (k - 1) // 2),
        )
    tile = None if header["tile"] is None else whole_number(header["tile"], "its tile size", 1)
    return Model(features, fitted, classes, tile, header["channel"], tuple(header["depths"]), tuple(targets))
