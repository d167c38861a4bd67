"""The default classifier with few labels: its accuracy and confidence, also in another tone or under another lamp."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

import gputex

from .albums import data_folder, kth_tips, tiles_of
from .common import table
from .trust import labelled, percent

Split = tuple[np.ndarray, np.ndarray]
_MOST_TESTED = 1000


class Labelled(NamedTuple):
    name: str
    images: Sequence[np.ndarray]
    classes: np.ndarray
    splits: list[Split]

    def fitted(self, training: np.ndarray) -> gputex.ImageClassifier:
        model = gputex.ImageClassifier(colour=self.images[0].ndim == 3)
        return model.fit([self.images[k] for k in training], self.classes[training])


def _bytes(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def _in_folds(name: str, images: Sequence[np.ndarray], classes: np.ndarray) -> Labelled:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(classes, classes)
    return Labelled(name, list(map(_bytes, images)), classes, list(folds))


def _in_halves(name: str, pattern: str) -> Labelled:
    album = [_bytes(gputex.read_image(path)) for path in sorted(data_folder().glob(pattern))]
    tiles = np.array([[tiles_of(half, 64) for half in np.hsplit(image, 2)] for image in album])
    classes, halves, _ = np.indices(tiles.shape[:3]).reshape(3, -1)
    split = np.flatnonzero(halves == 0), np.flatnonzero(halves == 1)
    return Labelled(name, list(tiles.reshape(-1, 64, 64)), classes.astype(str), [split])


def labelled_sets() -> Iterator[Labelled]:
    yield _in_folds("steel", *labelled("steel", "defect")[1:])
    yield _in_folds("KTH-TIPS", *kth_tips())
    paths = sorted(data_folder().glob("eurosat/*/*.*"))
    patches = [gputex.read_image(path, channel="all") for path in paths]
    yield _in_folds("EuroSAT, in colour", patches, np.array([path.parent.name for path in paths]))
    yield _in_halves("Brodatz tiles", "brodatz/*.gif")


def _under_another_lamp() -> Labelled:
    """KTH-TIPS numbers each scale's nine photographs by lamp, three poses for each."""
    names = (path.stem.split("_im_")[1] for path in sorted(data_folder().glob("kth-tips/*/*.*")))
    lamps = np.array([(int(name[0]) - 1) // 3 for name in names])
    splits = [(np.flatnonzero(lamps != lamp), np.flatnonzero(lamps == lamp)) for lamp in range(3)]
    return _in_folds("KTH-TIPS, another lamp", *kth_tips())._replace(splits=splits)


def draws(data: Labelled, labels: int, count: int = 10) -> Iterator[Split]:
    """Draw so many samples of each class from the training parts."""
    random = np.random.default_rng(0)
    for training, test in (data.splits * count)[:count]:
        members = (training[data.classes[training] == name] for name in np.unique(data.classes))
        yield np.concatenate([random.choice(some, labels, replace=False) for some in members]), test


def _scores(data: Labelled, split: Split) -> list[float]:
    """Return the shares right in three tones, the confidence, the share withheld, and whether contrast was taken."""
    model = data.fitted(split[0])
    test = split[1][:: len(split[1]) // _MOST_TESTED + 1]
    plain = [data.images[k] for k in test]
    with_gamma = [_bytes(255 * (image / 255) ** 0.6) for image in plain]
    halved = [_bytes((image + image.mean()) / 2) for image in plain]
    found = [model.predict_columns(images, guard=False) for images in (plain, with_gamma, halved)]
    return [
        *(np.mean(columns["prediction"] == data.classes[test]) for columns in found),
        found[0]["confidence"].mean(),
        np.mean(model.predict(plain) == ""),
        any(name.endswith("contrast_strength") for name in model.stored().features.names),
    ]


def few_labels(counts: Sequence[int] = (1, 5, 20)) -> None:
    rows = []
    for data in [*labelled_sets(), _under_another_lamp(), _in_halves("VisTex tiles", "vistex/*.png")]:
        for labels in counts:
            scores = [_scores(data, split) for split in draws(data, labels)]
            rows.append([data.name, labels, *map(percent, np.mean(scores, axis=0))])
    headings = ["right", "gamma 0.6", "half the contrast", "confidence", "withheld", "took contrast"]
    table(["%", "labels a class", *headings], rows)
