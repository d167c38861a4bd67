"""Volumes: the speed of ranklets, the memory of a large scan, and 3-D against slice-wise features on MR cubes."""

import tempfile
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage, stats
from sklearn.model_selection import GroupKFold, cross_val_predict

import gputex

from .albums import data_folder
from .common import HEADER, Row, print_row, processor, race, table
from .memory import measure


def tissue(shape: tuple[int, ...]) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    return (2000 * ndimage.gaussian_filter(noise, 1)).astype(np.int16)


def speed() -> None:
    volume, windows = tissue((128,) * 3), (4, 6, 8)

    def ranking(window: int) -> None:
        """One slice of crops; the others take as long each."""
        crops = np.lib.stride_tricks.sliding_window_view(volume[:window], (window,) * 3)[0]
        for row in crops:
            stats.rankdata(row.reshape(len(row), -1), axis=1)

    ours = partial(gputex.ranklet_features, volume, ndim=3, backend="cpu", n_jobs=1)
    own, *each = race(ours, *(partial(ranking, window) for window in windows), rounds=4)
    theirs = sum(seconds * (129 - window) for seconds, window in zip(each, windows, strict=True))
    print(HEADER)
    print_row(Row("33 ranklet features of 128³ int16", "`rankdata` over its crops", own, theirs))

    large, labels = np.tile(volume, (3, 4, 4))[:300], np.zeros((300, 512, 512), np.uint8)
    labels[100:140, 200:240, 200:240] = 1
    in_volume = partial(gputex.ranklet_features, large, mask=labels > 0, ndim=3, backend="cpu", n_jobs=1)
    alone = partial(
        gputex.ranklet_features, large[100:140, 200:240, 200:240], ndim=3, backend="cpu", n_jobs=1
    )
    print_row(Row("an object of 40³ in 300×512×512", "its box alone", *race(in_volume, alone)))
    print()


def memory() -> None:
    print("| 300×512×512 int16, resampled | peak memory | time |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        scratch, labels = Path(name), np.zeros((300, 512, 512), np.uint8)
        labels[100:140, 200:240, 200:240] = 1
        for file, data in [("ct.nii", np.tile(tissue((100, 256, 256)), (3, 2, 2))), ("mask.nii", labels)]:
            nibabel.save(nibabel.Nifti1Image(data.T, np.diag([0.8, 0.8, 1.25, 1])), scratch / file)
        extract = ("extract", scratch / "ct.nii", "-o", scratch / "t.csv")
        measure("ranklets of an object of 40³", *extract, "--masks", scratch / "mask.nii")
        tumour = ("map", scratch / "ct.nii", "--masks", scratch / "mask.nii", "-o", scratch / "map.nii.gz")
        measure(
            "a Haralick map of that object, tile 7",
            *tumour,
            "--features",
            "glcm",
            "--tile",
            7,
            "--column",
            "*_00p_*",
        )
        for family in ("ranklet", "ordinal", "glcm", "amt", "intensity", "ibsi"):
            measure(f"`--features {family}`, all voxels", *extract, "--features", family)
    print()


def mr_cubes() -> None:
    stored = np.load(data_folder() / "medical" / "volumes" / "sts_mr_t1_cubes.npz")
    cubes, y, patients = stored["cubes"], stored["tumour"], stored["patient"]
    value_range = (0, float(np.percentile(cubes, 99.9)))

    spacing = tuple(np.median(stored["spacing_zyx"], axis=0).tolist())
    resampled = gputex.Volume(cubes, spacing).resampled(side := stats.gmean(spacing).item()).data

    def features(cubes: np.ndarray, ndim: int) -> dict[str, np.ndarray]:
        """Those of slices are averaged over the cube, and Haralick's over their directions."""
        found = {
            "ranklets, windows 4 and 6": gputex.ranklet_features(cubes, (4, 6), ndim=ndim),
            "Haralick": gputex.glcm_features(cubes, value_range=value_range, ndim=ndim).mean(axis=-2)[
                ..., 0, :
            ],
            "intensity": gputex.intensity_features(cubes, value_range=value_range, ndim=ndim),
        }
        found = {name: values if ndim == 3 else values.mean(axis=1) for name, values in found.items()}
        return found | {"all three": np.hstack(list(found.values()))}

    def right(X: np.ndarray) -> np.ndarray:
        """Each cube's share of right answers over ten shuffles of the patients into five folds."""
        folds = (GroupKFold(5, shuffle=True, random_state=seed) for seed in range(10))
        svm = gputex.TextureSVC()
        return np.mean([cross_val_predict(svm, X, y, groups=patients, cv=own) == y for own in folds], axis=0)

    members = np.unique(patients, return_inverse=True)[1]
    draws = np.random.default_rng(0).integers(members.max() + 1, size=(2000, members.max() + 1))

    def against(whole: np.ndarray, sliced: np.ndarray) -> str:
        """With a 95 % interval of the gain, from draws of the patients."""
        gains = np.bincount(members, whole - sliced)[draws].sum(axis=1) / np.bincount(members)[draws].sum(
            axis=1
        )
        low, high = 100 * np.quantile(gains, [0.025, 0.975])
        return f"{100 * whole.mean():.1f} ({low:+.1f} to {high:+.1f})"

    rows, in_3d = [], [features(cubes, 3), features(resampled, 3)]
    for name, X in features(cubes, 2).items():
        sliced = right(X)
        rows.append(
            [name, f"{100 * sliced.mean():.1f}", *(against(right(own[name]), sliced) for own in in_3d)]
        )
    print(f"{len(y)} cubes of {members.max() + 1} patients; {y.mean():.1%} lie in a tumour.\n")
    table(["right, %", "slice by slice", "3-D, as stored", f"3-D, at {side:.2f} mm"], rows)


def main() -> None:
    print(processor(), end="\n\n")
    speed()
    memory()


if __name__ == "__main__":
    main()
