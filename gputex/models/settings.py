"""Checking an estimator's settings, which a job does before it spends hours on features."""

import math
from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Real
from typing import Any

from gputex.backends.registry import problem
from gputex.core.checks import one_of, whole_number
from gputex.core.errors import BackendError

from .scaling import SCALINGS


def cuml_problem() -> str | None:
    """Why cuML cannot train here, found without importing it: that takes seconds and swaps CuPy's allocator."""
    if find_spec("cuml") is None:
        return 'cuML is not installed; install the extra for your driver, such as pip install ".[cuml13]"'
    return problem("cupy")


def check_settings(settings: Mapping[str, Any]) -> None:
    """Check those that are given of the settings of `TextureSVC` and `NPLS`."""
    for name, value in settings.items():
        automatic = isinstance(value, str) and value == "auto"
        if name == "C" or (name == "gamma" and not automatic):
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise ValueError(f"{name} must be a positive number, not {value!r}")
        elif name == "n_components" and not automatic:
            whole_number(value, 'n_components, if not "auto",', 1)
        elif name == "scaling":
            one_of(value, name, SCALINGS)
        elif name == "solver":
            one_of(value, name, ("auto", "sklearn", "cuml"))
            if value == "cuml" and (why := cuml_problem()):
                raise BackendError(f"the cuml solver cannot run: {why}")
