"""The settings of `NPLS`, which can be checked without scikit-learn."""

from collections.abc import Mapping
from typing import Any

from gputex.core.checks import truth_value, whole_number
from gputex.models.settings import Check, check_settings, one_for_each_feature, or_word

_CHECKS: dict[str, Check] = {
    "n_components": or_word(lambda value, name: whole_number(value, f'{name}, if not "auto",', 1), "auto"),
    "scale": truth_value,
    "blocks": one_for_each_feature,
    "feature_weights": one_for_each_feature,
}


def check_npls_settings(settings: Mapping[str, Any]) -> None:
    check_settings(settings, _CHECKS, "N-PLS, which predicts numbers,")
