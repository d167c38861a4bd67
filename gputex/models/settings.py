"""Checking an estimator's settings, which a job does before it spends hours on features."""

import math
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gputex.core.errors import InputError
from gputex.core.messages import argument

Check: TypeAlias = Callable[[Any, str], object]
"""Takes a value and what to call it, and raises if it is wrong."""


def check_settings(settings: Mapping[str, Any], checks: Mapping[str, Check], estimator: str) -> None:
    for name, value in settings.items():
        if name not in checks:
            near = get_close_matches(str(name), list(checks), 1)
            advice = f"did you mean {near[0]!r}?" if near else f"it takes {', '.join(checks)}"
            raise InputError(f"{estimator} has no setting {name!r}; {advice}")
        checks[name](value, argument(name))


def positive(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")


def share(value: Any, name: str) -> None:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")


def or_word(check: Check, *words: str) -> Check:
    return lambda value, name: (isinstance(value, str) and value in words) or check(value, name)


def one_for_each_feature(value: Any, name: str) -> None:
    if value is not None and np.ndim(value) != 1:
        raise InputError(f"{name} needs one entry for each feature, not {value!r}")
