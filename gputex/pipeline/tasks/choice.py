"""The one place that says which task a job has."""

from collections.abc import Mapping
from typing import Any

from gputex.core.errors import InputError
from gputex.pipeline.listing import Listing

from .classes import Classes
from .numbers import Numbers
from .task import Task


def task_for(listing: Listing, settings: Mapping[str, Any] | None) -> Task:
    """Numbers if the label table has targets, and otherwise classes."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f"model must be a dict of the estimator's settings, not {settings!r}")
    return (Numbers if listing.targets else Classes)(listing, settings or {})
