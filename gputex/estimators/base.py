"""Input checks and mixins that let the estimators predict, and learn large problems, where the samples lie."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_array, validate_data

from gputex.core.arrays import Array, array_module, as_float64, on_device_of, to_host

from .kernels import gaps_in_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def where_the_samples_are(method: Method) -> Method:
    """Decorate a method that takes ``X``, so that it runs with the GPU that holds ``X`` as the current one."""

    @wraps(method)
    def there(self: Any, X: Any, *args: Any, **keywords: Any) -> Any:
        with on_device_of(X):
            return method(self, X, *args, **keywords)

    return cast(Method, there)


def checked_weights(sample_weight: Any, y: np.ndarray) -> Array:
    weights = to_host(sample_weight)
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (len(y),) or weights.min() < 0 or not weights.any():
        raise ValueError(f"sample_weight needs {len(y)} weights, none negative and not all zero")
    return weights


def _is_finite(X: Array) -> bool:
    return bool(to_host(gaps_in_rows.where_first_lies(X.reshape(len(X), math.prod(X.shape[1:]))))[:, 0].all())


def checked_samples(estimator: Any, X: Any, y: Any, **demands: Any) -> tuple[Array, Array]:
    """Return the training samples as finite floats, which stay on their GPU, and ``y`` on the host."""
    if array_module(X) is np or X.ndim != 2 or X.dtype not in (np.float32, np.float64):
        X, y = validate_data(estimator, to_host(X), to_host(y), dtype=(np.float64, np.float32), **demands)
        return X, y
    if not _is_finite(X):
        raise ValueError("X must be finite")
    return X, validate_data(estimator, np.broadcast_to(0.0, X.shape), to_host(y), **demands)[1]


def checked_rows(estimator: Any, X: Any, shape: tuple[int, ...]) -> Array:
    """Return new samples as float64, after checking that each is finite and has this shape."""
    xp = array_module(X)
    if xp is np:
        X = validate_data(estimator, X, dtype=np.float64, allow_nd=len(shape) > 1, reset=False)
    else:
        X = as_float64(X)
    if X.shape[1:] != shape:
        raise ValueError(f"each sample must have the shape {shape}, as in training, not {X.shape[1:]}")
    if xp is not np and not _is_finite(X):
        raise ValueError("X must be finite")
    return X


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the samples that get their own class."""
        accuracy = accuracy_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))
        return float(accuracy)


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets."""
        return float(r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight)))
