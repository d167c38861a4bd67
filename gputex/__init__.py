"""Exact, fast image texture analysis on CPUs and CUDA GPUs.

Every name is imported at its first use, so that ``import gputex`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "AMTFeatures": "features.amt",
    "GLCMFeatures": "features.glcm",
    "NPLS": "models.npls",
    "Tucker": "models.tucker",
    "amt": "features.amt",
    "glcm_features": "features.glcm",
    "BackendError": "backends.errors",
    "RankletFeatures": "features.ranklet",
    "TextureSVC": "models.svm",
    "cooccurrence": "features.cooccurrence",
    "make_classifier": "models.pipeline",
    "ranklet_features": "features.ranklet",
    "ranklet_transform": "features.ranklet",
    "read_image": "io.images",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from .backends.errors import BackendError as BackendError
    from .features.amt import AMTFeatures as AMTFeatures
    from .features.amt import amt as amt
    from .features.cooccurrence import cooccurrence as cooccurrence
    from .features.glcm import GLCMFeatures as GLCMFeatures
    from .features.glcm import glcm_features as glcm_features
    from .features.ranklet import RankletFeatures as RankletFeatures
    from .features.ranklet import ranklet_features as ranklet_features
    from .features.ranklet import ranklet_transform as ranklet_transform
    from .io.images import read_image as read_image
    from .models.npls import NPLS as NPLS
    from .models.pipeline import make_classifier as make_classifier
    from .models.svm import TextureSVC as TextureSVC
    from .models.tucker import Tucker as Tucker


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gputex' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
