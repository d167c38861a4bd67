"""All that the pipeline knows of a model that answers for samples."""

from typing import Protocol

import numpy as np

from gputex.core.answers import Output, Predictions
from gputex.core.arrays import Array
from gputex.core.channels import Channel
from gputex.core.omission import Omission
from gputex.core.spacing import Resampling
from gputex.features.sets import FeatureSet


class Predictor(Protocol):
    @property
    def features(self) -> FeatureSet: ...

    @property
    def tile(self) -> int | None: ...

    @property
    def channel(self) -> Channel: ...

    @property
    def resampling(self) -> Resampling | None: ...

    @property
    def omission(self) -> Omission: ...

    @property
    def answers(self) -> tuple[Output, ...]:
        """The class or the targets, which are the bands of a map."""

    def digest(self) -> str:
        """Return a name that changes with anything that its answers depend on."""

    def examine(self, features: Array) -> np.ndarray:
        """Return the findings for (n, features), as an array on the host. This runs where the features are."""

    def conclude(self, findings: np.ndarray, coverage: np.ndarray, hidden: Array = ...) -> Predictions:
        """Turn the findings into answers, and withhold those that cannot be trusted."""
