"""How the models treat each family's features: which are scaled together, how much each weighs, and whitening."""

from typing import Any

import numpy as np

from gputex.core.arrays import Array
from gputex.features.family import Family
from gputex.features.sets import FeatureSet

_COARSER_HISTOGRAM = 0.3
_SHARES = {"contrast": 0.25}
"""Beside other families, each of which has 1, these have this much of the total variance."""


def has_histograms(features: FeatureSet) -> bool:
    """Return whether any family is a histogram. Classifiers gain from whitening such features."""
    return any(family.is_histogram for family in features.families)


def is_one_spectrum(features: FeatureSet) -> bool:
    """Return whether the features are one AMT spectrum, whose entries share a unit and so need no scaling."""
    return features.alone is not None and features.alone.family == "amt"


def scaling_blocks(features: FeatureSet) -> np.ndarray | None:
    """Return an integer for each feature, shared by those that are scaled together; or None if none are."""
    parts = [family for family in features.families for _ in range(family.octaves)]
    if len(parts) == 1 and not parts[0].is_histogram:
        return None
    blocks = []
    for k, family in enumerate(parts):
        count = family.count // family.octaves
        blocks.append((np.zeros(count, int) if family.is_histogram else np.arange(count)) * len(parts) + k)
    return np.concatenate(blocks)


def family_weights(features: FeatureSet) -> np.ndarray | None:
    """Return a factor for each scaled feature that gives every family its share of the variance; None for one."""
    sizes = np.array([family.count for family in features.families])
    shares = np.array([_SHARES.get(family.family, 1.0) for family in features.families])
    return (
        None if features.alone else np.repeat(np.sqrt(shares / shares.mean() * sizes.mean() / sizes), sizes)
    )


def space_settings(features: FeatureSet) -> dict[str, Any]:
    """Return the settings with which an estimator scales histograms as blocks, and gives families equal weight."""
    return {"blocks": scaling_blocks(features), "feature_weights": family_weights(features)}


def _octave_weights(family: Family) -> np.ndarray:
    return (_COARSER_HISTOGRAM if family.is_histogram else 1.0) ** np.arange(family.octaves)


def whitening_for(features: FeatureSet, usual: float) -> float:
    """Return the share that whitens as strongly as the usual one would without the coarser octaves.

    Those weigh little, and so lower the mean variance against which the whitening is measured.
    """
    kept = float(np.mean([np.mean(_octave_weights(family) ** 2) for family in features.families]))
    return round(usual * kept / (usual * kept + 1 - usual), 3)


def classifier_weights(features: FeatureSet) -> Array | None:
    """Return the `family_weights` for a classifier: a histogram weighs less the coarser and noisier its octave is."""
    weights = family_weights(features)
    if not any(family.is_histogram and family.octaves > 1 for family in features.families):
        return weights
    factors = []
    for family in features.families:
        each = _octave_weights(family)
        factors.append(np.repeat(each / np.sqrt(np.mean(each**2)), family.count // family.octaves))
    return np.concatenate(factors) * (1 if weights is None else weights)
