"""Exact, fast image texture analysis on CPUs and CUDA GPUs.

Every name is imported at its first use, so that ``import gputex`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "AMTFeatures": "features.transformers",
    "BackendError": "backends.errors",
    "GLCMFeatures": "features.transformers",
    "Images": "jobs.settings",
    "NPLS": "models.npls",
    "OrdinalFeatures": "features.transformers",
    "RankletFeatures": "features.transformers",
    "Recipe": "jobs.settings",
    "Resources": "jobs.settings",
    "TextureSVC": "models.svm",
    "Tucker": "models.tucker",
    "amt": "features.amt",
    "cooccurrence": "features.cooccurrence",
    "evaluate": "jobs.evaluate",
    "explore": "jobs.explore",
    "extract": "jobs.tables",
    "feature_map": "features.maps",
    "glcm_features": "features.glcm",
    "load_model": "io.model_file",
    "make_classifier": "models.pipeline",
    "map_image": "jobs.maps",
    "ordinal_features": "features.ordinal",
    "plot_amt": "reports.plots",
    "plot_confusion": "reports.plots",
    "plot_loadings": "reports.plots",
    "plot_map": "reports.plots",
    "plot_ranklets": "reports.plots",
    "plot_regression": "reports.plots",
    "plot_scores": "reports.plots",
    "predict": "jobs.tables",
    "ranklet_features": "features.ranklet",
    "ranklet_transform": "features.ranklet",
    "read_image": "io.images",
    "region_features": "features.regions",
    "train": "jobs.train",
    "write_report": "reports.html",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from .backends.errors import BackendError as BackendError
    from .features.amt import amt as amt
    from .features.cooccurrence import cooccurrence as cooccurrence
    from .features.glcm import glcm_features as glcm_features
    from .features.maps import feature_map as feature_map
    from .features.ordinal import ordinal_features as ordinal_features
    from .features.ranklet import ranklet_features as ranklet_features
    from .features.ranklet import ranklet_transform as ranklet_transform
    from .features.regions import region_features as region_features
    from .features.transformers import AMTFeatures as AMTFeatures
    from .features.transformers import GLCMFeatures as GLCMFeatures
    from .features.transformers import OrdinalFeatures as OrdinalFeatures
    from .features.transformers import RankletFeatures as RankletFeatures
    from .io.images import read_image as read_image
    from .io.model_file import load_model as load_model
    from .jobs.evaluate import evaluate as evaluate
    from .jobs.explore import explore as explore
    from .jobs.maps import map_image as map_image
    from .jobs.settings import Images as Images
    from .jobs.settings import Recipe as Recipe
    from .jobs.settings import Resources as Resources
    from .jobs.tables import extract as extract
    from .jobs.tables import predict as predict
    from .jobs.train import train as train
    from .models.npls import NPLS as NPLS
    from .models.pipeline import make_classifier as make_classifier
    from .models.svm import TextureSVC as TextureSVC
    from .models.tucker import Tucker as Tucker
    from .reports.html import write_report as write_report
    from .reports.plots import plot_amt as plot_amt
    from .reports.plots import plot_confusion as plot_confusion
    from .reports.plots import plot_loadings as plot_loadings
    from .reports.plots import plot_map as plot_map
    from .reports.plots import plot_ranklets as plot_ranklets
    from .reports.plots import plot_regression as plot_regression
    from .reports.plots import plot_scores as plot_scores


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gputex' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
