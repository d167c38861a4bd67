"""A small perceptron: training it with Adam, and applying it on any array module."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputex.backends.backend import resident
from gputex.core.arrays import Array, array_module

from .steps import reached

_HIDDEN = (48, 24)
_BATCH = 256
_RATE = 0.01
_DECAY = 0.02


class Perceptron(NamedTuple):
    weights: Sequence[np.ndarray]
    """Each layer has (outputs, inputs) weights, in float32."""

    biases: Sequence[np.ndarray]
    """Each layer has (outputs, 1) biases."""

    def layers(self, X: Array) -> list[Array]:
        """Return the (features, n) inputs, then each hidden layer's values, and last the classes' scores."""
        xp = array_module(X)
        zero = (
            np.zeros(X.shape[1], X.dtype) if xp is np else 0
        )  # NumPy's maximum is five times slower with a scalar
        found = [X]
        for weights, biases in zip(self.weights, self.biases, strict=True):
            found.append(values := resident(xp, weights) @ found[-1])
            values += resident(xp, biases)
            if len(found) <= len(self.weights):
                xp.maximum(values, zero, out=values)
        return found

    def scores(self, X: Array) -> Array:
        return self.layers(X)[-1]


def averaged(networks: Sequence[Perceptron]) -> Perceptron:
    """Return one network whose scores are the mean of those of several, which lie side by side in it."""
    from scipy.linalg import block_diag

    first, *middle, last = zip(*(network.weights for network in networks), strict=True)
    *hidden, final = zip(*(network.biases for network in networks), strict=True)
    weights = [np.vstack(first), *(block_diag(*layer) for layer in middle), np.hstack(last) / len(networks)]
    return Perceptron(weights, [*map(np.vstack, hidden), np.mean(final, axis=0)])


def softmax(scores: Array) -> Array:
    xp = array_module(scores)
    odds = xp.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def _gradients(network: Perceptron, X: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """Return the gradients of the mean cross-entropy, by the weights and then by the biases."""
    *inputs, scores = network.layers(X)
    error = (softmax(scores) - truth) / X.shape[1]
    of_weights: list[np.ndarray] = []
    of_biases: list[np.ndarray] = []
    for k in reversed(range(len(inputs))):
        of_weights.insert(0, error @ inputs[k].T)
        of_biases.insert(0, error.sum(axis=1, keepdims=True))
        error = (network.weights[k].T @ error) * (inputs[k] > 0) if k else error
    return of_weights + of_biases


def fit_perceptron(
    X: np.ndarray, y: Array, classes: int, chances: np.ndarray, steps: int, noise: float, seed: int = 0
) -> Perceptron:
    """Train on (n, features) host samples, drawn with these chances, and with ``noise`` added in their deviations."""
    random = np.random.default_rng(seed)
    sizes = (X.shape[1], *_HIDDEN, classes)
    offset, scale = X.mean(axis=0), X.std(axis=0) + 1e-4
    X = (X - offset) / scale
    truth = np.eye(classes, dtype=np.float32)
    shapes = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
    shapes += [(outputs, 1) for outputs in sizes[1:]]
    starts = [random.normal(0, (2 / n_in) ** 0.5 * (n_in > 1), n_out * n_in) for n_out, n_in in shapes]
    values = np.concatenate(starts, dtype=np.float32)
    views = np.split(values, np.cumsum(list(map(len, starts)))[:-1])
    parts = [view.reshape(shape) for view, shape in zip(views, shapes, strict=True)]
    network = Perceptron(parts[: len(sizes) - 1], parts[len(sizes) - 1 :])

    mean, square = np.zeros((2, len(values)), np.float32)
    jitter = noise * random.standard_normal((16 * _BATCH, X.shape[1]), np.float32)
    for step, drawn in enumerate(random.choice(len(X), (steps, _BATCH), p=chances / chances.sum()), 1):
        reached(step, steps)
        batch = X[drawn] + jitter[step * 97 % (15 * _BATCH) :][:_BATCH]
        gradient = np.concatenate([part.ravel() for part in _gradients(network, batch.T, truth[:, y[drawn]])])
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient * gradient - square)
        rate = _RATE * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        values -= rate * (mean / (np.sqrt(square) + 1e-8) + _DECAY * values)

    first = network.weights[0] / scale
    first_bias = network.biases[0] - first @ offset[:, None]
    return Perceptron([first, *network.weights[1:]], [first_bias, *network.biases[1:]])
