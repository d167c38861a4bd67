"""How well predictions meet the truth."""

import numpy as np

from gputex.core.arrays import Array


def confusion(truth: Array, predicted: Array) -> tuple[list[str], Array]:
    """The classes, and the counts by true (row) and predicted class (column)."""
    classes, codes = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    matrix = np.zeros((len(classes),) * 2, int)
    np.add.at(matrix, tuple(codes.reshape(2, -1)), 1)
    return [str(name) for name in classes], matrix


def regression_scores(truth: Array, predicted: Array) -> dict[str, Array]:
    """Pearson's r, the RMSE, R², and the mean absolute and relative errors for each column; not finite if undefined."""
    x, y = predicted - predicted.mean(axis=0), truth - truth.mean(axis=0)
    errors = ((predicted - truth) ** 2).mean(axis=0)
    with np.errstate(all="ignore"):
        r = (x * y).mean(axis=0) / (x.std(axis=0) * y.std(axis=0))
        sizes = {
            "mae": np.abs(predicted - truth).mean(axis=0),
            "mape": np.abs(predicted / truth - 1).mean(axis=0),
        }
        return {"r": r, "rmse": np.sqrt(errors), "r2": 1 - errors / y.var(axis=0), **sizes}
