"""gputex beside a frozen DINOv2 with logistic regression, and both sets of features together.

It needs ``pip install torch transformers``, and downloads facebook/dinov2-small.
Usage: python -m benchmarks.pretrained
"""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

import gputex

from .albums import data_folder, kth_tips, tiles_of
from .common import duration, processor, table
from .trust import labelled

_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Labelled(NamedTuple):
    name: str
    images: Sequence[np.ndarray]
    classes: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]


def _in_folds(name: str, images: Sequence[np.ndarray], classes: np.ndarray) -> Labelled:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(classes, classes)
    return Labelled(name, [image.round().astype(np.uint8) for image in images], classes, list(folds))


def _sets() -> Iterator[Labelled]:
    yield _in_folds("steel", *labelled("steel", "defect")[1:])
    yield _in_folds("KTH-TIPS", *kth_tips())
    paths = sorted(data_folder().glob("eurosat/*/*.*"))
    patches = [gputex.read_image(path, channel="all") for path in paths]
    yield _in_folds("EuroSAT, in colour", patches, np.array([path.parent.name for path in paths]))
    album = [gputex.read_image(path) for path in sorted(data_folder().glob("brodatz/*.gif"))]
    tiles = np.array([[tiles_of(half, 64) for half in np.hsplit(image, 2)] for image in album])
    classes, halves, _ = np.indices(tiles.shape[:3]).reshape(3, -1)
    split = np.flatnonzero(halves == 0), np.flatnonzero(halves == 1)
    yield Labelled("Brodatz tiles", list(tiles.reshape(-1, 64, 64)), classes, [split])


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


def _five_of_each(data: Labelled) -> list[tuple[np.ndarray, np.ndarray]]:
    """Ten draws from the training parts."""
    random, splits = np.random.default_rng(0), []
    for training, test in (data.splits * 10)[:10]:
        members = (training[data.classes[training] == name] for name in np.unique(data.classes))
        splits.append((np.concatenate([random.choice(some, 5, replace=False) for some in members]), test))
    return splits


def main() -> None:
    network, rows = AutoModel.from_pretrained("facebook/dinov2-small").eval(), []
    for data in _sets():
        in_colour, y = data.images[0].ndim == 3, data.classes
        pipeline = gputex.make_classifier(
            ["ordinal", "intensity"] if in_colour else "ordinal", channel_axis=-1 if in_colour else None
        )
        features, svm = pipeline.fit(data.images[::20], y[::20])  # which also compiles the kernels
        start, ours, middle = perf_counter(), features.transform(data.images), perf_counter()
        theirs, end = dinov2_vectors(network, data.images), perf_counter()
        blocks = np.r_[np.zeros(ours.shape[1]), np.ones(theirs.shape[1])]
        contestants = [
            (ours, svm),
            (theirs, make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))),
            (np.hstack([ours, theirs]), gputex.TextureSVC(blocks=blocks, whiten=0.2)),
        ]
        rows.append([data.name])
        for splits in (_five_of_each(data), data.splits):
            for X, model in contestants:
                right = [clone(model).fit(X[some], y[some]).score(X[test], y[test]) for some, test in splits]
                rows[-1].append(f"{100 * np.mean(right):.1f}")
        rows[-1] += [duration((middle - start) / len(y)), duration((end - middle) / len(y))]
        print(rows[-1], flush=True)
    print(f"{processor()}\n")
    scores = [
        f"{labels}: {name}" for labels in ("five labels", "all") for name in ("gputex", "DINOv2", "both")
    ]
    table(["right, %", *scores, "an image: gputex", "DINOv2"], rows)


if __name__ == "__main__":
    main()
