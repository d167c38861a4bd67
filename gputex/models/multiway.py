"""What Tucker and N-PLS share: checking arrays with any number of axes, and calling TensorLy."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorly
from sklearn.utils.validation import validate_data

from gputex.core.arrays import Array, to_host


def training_samples(estimator: Any, X: Any) -> Array:
    """X as finite float64, which TensorLy needs: it gives other results for integers."""
    return validate_data(estimator, to_host(X), dtype=np.float64, allow_nd=True, ensure_min_samples=2)


def numpy_tensorly() -> AbstractContextManager[None]:
    """TensorLy on NumPy in this thread, whatever the program has chosen for itself."""
    context: AbstractContextManager[None] = tensorly.backend_context("numpy", local_threadsafe=True)
    return context


def signs_of_largest(vectors: Array) -> Array:
    """For each column, the sign that makes its largest entry positive."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)
