"""Model files: a ZIP archive of one JSON header and NumPy arrays, with no pickle. docs/formats.md has the layout."""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .. import __version__
from ..backends.types import Array
from ..features.families import describe, from_description
from ..features.inputs import whole_number
from ..models.svm import TextureSVC
from ..models.trained import Model

FORMAT, VERSION = "gputex model", 1
_HEADER = "model.json"
_SVM_ARRAYS = ("offset", "scale", "support_vectors", "n_support", "dual_coef", "intercept")
_NPLS_ARRAYS = ("mean", "coef", "target_mean", "rotation")


def write_model(file: BinaryIO, model: Model) -> None:
    """The same model always gives the same bytes."""
    fitted = model.estimator
    names = ("scale",) if model.targets else ("C", "scaling")
    settings = {
        name: np.asarray(getattr(fitted, name)).tolist() for name in (*names, "blocks", "feature_weights")
    }
    settings |= {"n_components": fitted.n_components_} if model.targets else {"gamma": fitted.gamma_}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"gputex {__version__}",
        "features": describe(model.features),
        **{
            name: np.asarray(getattr(model, name)).tolist()
            for name in ("tile", "channel", "depths", "targets")
        },
        "classes": model.classes,
        "estimator": settings,
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for name in _NPLS_ARRAYS if model.targets else _SVM_ARRAYS:
            array = io.BytesIO()
            np.save(array, np.ascontiguousarray(getattr(fitted, f"{name}_")), allow_pickle=False)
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
    features = from_description(header["features"])
    targets, classes, count = header["targets"], header["classes"], len(features.feature_names())
    if not all(isinstance(text, str) for text in [*targets, *classes, *header["depths"]]):
        raise ValueError("its classes and targets are not all text")

    def restore(name: str, *shape: int) -> Array:
        array = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
        if array.shape != shape or array.dtype.kind not in "if" or not np.isfinite(array).all():
            raise ValueError(f"its array {name} does not fit its header")
        setattr(fitted, f"{name}_", array)
        return array

    if targets:
        from ..models.npls import NPLS

        fitted: Any = NPLS(**header["estimator"])
        shape, fitted.n_components_ = features.feature_shape(), int(fitted.n_components)
        fitted.n_features_in_ = len(restore("mean", *shape))
        restore("coef", len(targets), *shape)
        restore("target_mean", len(targets))
        restore("rotation", count, fitted.n_components_)
    else:
        fitted = TextureSVC(**header["estimator"])
        fitted.classes_, fitted.gamma_, fitted.n_features_in_ = np.array(classes), float(fitted.gamma), count
        members = restore("n_support", len(classes))
        restore("offset", count)
        restore("support_vectors", members.sum(), count)
        restore("dual_coef", len(classes), members.sum())
        restore("intercept", len(classes) * (len(classes) - 1) // 2)
        if len(classes) < 2 or min(restore("scale", count).min(), fitted.gamma_) <= 0 or members.min() < 0:
            raise ValueError("its classes, scales or gamma are impossible")
    tile = None if header["tile"] is None else whole_number(header["tile"], "its tile size", 1)
    return Model(features, fitted, tile, header["channel"], tuple(header["depths"]), tuple(targets))
