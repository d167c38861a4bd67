"""The settings of `TextureRegressor`, which can be checked without scikit-learn."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from gputex.core.checks import one_of, truth_value
from gputex.models.scaling import SCALINGS
from gputex.models.settings import Check, check_settings, one_for_each_feature, or_word, positive

_CHECKS: dict[str, Check] = {
    "gamma": or_word(positive, "auto", "scale"),
    "alpha": or_word(positive, "auto"),
    "log": or_word(truth_value, "auto"),
    "scaling": partial(one_of, choices=SCALINGS),
    "blocks": one_for_each_feature,
    "feature_weights": one_for_each_feature,
}


def check_ridge_settings(settings: Mapping[str, Any]) -> None:
    check_settings(settings, _CHECKS, "kernel regression, which predicts numbers,")
