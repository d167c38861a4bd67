"""What each kind of result gives its HTML template."""

from typing import Any, NamedTuple

from gputex.pipeline.learning.dataset import Dataset


class Page(NamedTuple):
    data: Dataset
    """The samples that it is about."""

    estimator: Any
    content: dict[str, Any]
