"""gputex beside a frozen DINOv2 with logistic regression, and both sets of features together.

It needs ``pip install torch transformers``, and downloads facebook/dinov2-small.
Usage: python -m benchmarks.pretrained
"""

import logging
from collections.abc import Sequence
from functools import partial
from timeit import repeat

import numpy as np
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

import gputex

from .common import duration, processor, table
from .few_labels import draws, labelled_sets

_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


@torch.inference_mode()
def dinov2_vectors(network: torch.nn.Module, images: Sequence[np.ndarray]) -> np.ndarray:
    """The class token and the mean patch token of each image, brought to 224×224."""

    def prepared(image: np.ndarray) -> torch.Tensor:
        planes = torch.tensor(np.atleast_3d(image) / 255, dtype=torch.float32).permute(2, 0, 1)
        return (
            torch.nn.functional.interpolate(planes[None], (224, 224), mode="bicubic") - _MEAN
        ) / _DEVIATION

    vectors = []
    for start in range(0, len(images), 16):
        tokens = network(torch.cat(list(map(prepared, images[start : start + 16])))).last_hidden_state
        vectors.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).numpy())
    return np.concatenate(vectors)


def times(network: torch.nn.Module) -> None:
    """Time all of `predict` for a model of five labels a class, and the network alone on 64 images."""
    rows = []
    for data in labelled_sets():
        classifier = data.fitted(next(draws(data, 5))[0])
        some = data.images[:64]
        ours = min(repeat(partial(classifier.predict, data.images), number=1, repeat=3)) / len(data.images)
        theirs = min(repeat(partial(dinov2_vectors, network, some), number=1, repeat=3)) / len(some)
        rows.append([data.name, duration(ours), duration(theirs), f"{theirs / ours:,.0f}×"])
    table(["the time for an image", "gputex", "DINOv2", "ratio"], rows)


def accuracies(network: torch.nn.Module) -> None:
    rows = []
    for data in labelled_sets():
        in_colour, y = data.images[0].ndim == 3, data.classes
        pipeline = gputex.make_classifier(
            ["ordinal", "intensity"] if in_colour else "ordinal", channel_axis=-1 if in_colour else None
        )
        ours = pipeline.fit(data.images[::20], y[::20])[0].transform(data.images)
        theirs = dinov2_vectors(network, data.images)
        blocks = np.r_[np.zeros(ours.shape[1]), np.ones(theirs.shape[1])]
        contestants = [
            (theirs, make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))),
            (np.hstack([ours, theirs]), gputex.TextureSVC(blocks=blocks, whiten=0.2)),
        ]
        rows.append([data.name])
        for splits in (list(draws(data, 5)), data.splits):
            right = [
                data.fitted(some).score([data.images[k] for k in test], y[test]) for some, test in splits
            ]
            rows[-1].append(f"{100 * np.mean(right):.1f}")
            for X, model in contestants:
                right = [clone(model).fit(X[some], y[some]).score(X[test], y[test]) for some, test in splits]
                rows[-1].append(f"{100 * np.mean(right):.1f}")
    scores = [
        f"{labels}: {name}" for labels in ("five labels", "all") for name in ("gputex", "DINOv2", "both")
    ]
    table(["right, %", *scores], rows)


if __name__ == "__main__":
    logging.getLogger("gputex").setLevel(logging.ERROR)
    print(f"{processor()}\n")
    dinov2 = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    times(dinov2)
    accuracies(dinov2)
