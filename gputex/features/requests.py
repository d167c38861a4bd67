"""What users pass as ``features``: a family's name, a transformer, or a list of these."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array, on_device_of
from gputex.core.batch import ImageBatch
from gputex.core.channels import numbered_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument

from .batching import compute_each
from .family import Family
from .inputs import SHAPES, axis_in_sample, is_list, listed_images, one_image, to_batch, to_planes
from .sets import FeatureSet
from .settings import NDIM, family_class


class OwnTransformer:
    """The part of gputex's transformers that needs no scikit-learn."""

    flatten: bool
    channel_axis: int | None
    backend: str
    n_jobs: int | None

    def feature_set(self) -> FeatureSet:
        """Check the present settings, and return the features that they give for one channel."""
        raise NotImplementedError

    def placement(self) -> Placement:
        return Placement(self.backend, self.n_jobs)


def is_request(features: object) -> bool:
    return isinstance(features, FeatureSet | Family | OwnTransformer | Sequence)


def as_feature_set(features: Any) -> FeatureSet:
    if isinstance(features, FeatureSet):
        return features
    if isinstance(features, OwnTransformer):
        return features.feature_set()
    if isinstance(features, Family | str):
        return FeatureSet((features if isinstance(features, Family) else family_class(features)(),))
    if not isinstance(features, Sequence) or not features:
        raise InputError(
            f"{argument('features')} must be a gputex transformer, a family's name or a list of them, not {features!r}"
        )
    families = tuple(family for item in features for family in as_feature_set(item).families)
    return FeatureSet(families).with_ndim(max(family.ndim for family in families))


def placement_of(features: Any, given: Placement) -> Placement:
    """Return ``given``, with whatever it leaves open chosen by the first transformer that has a choice of its own."""
    if isinstance(features, OwnTransformer):
        return given.or_else(features.placement())
    for item in features if isinstance(features, list | tuple) else ():
        given = placement_of(item, given)
    return given


def ndim_of(features: Any) -> int:
    """Return the largest ``ndim`` of the transformers among ``features``, or 2 if there are none."""
    parts = features if isinstance(features, list | tuple) else getattr(features, "families", ())
    return max([3 if getattr(features, "ndim", 2) == 3 else 2, *map(ndim_of, parts)])


def channel_axis_of(features: Any) -> int | None:
    """Return the channel axis of the transformers among ``features``, counted from the end; None if they have none."""
    parts = features if isinstance(features, list | tuple) else getattr(features, "families", ())
    axes = {channel_axis_of(part) for part in parts}
    if isinstance(features, OwnTransformer):
        axes.add(axis_in_sample(features.channel_axis, ndim_of(features)))
    if len(axes := axes - {None}) > 1:
        raise ValueError("the transformers of a list must have the same channel_axis")
    return next(iter(axes), None)


def axes_for(features: Any, channel_axis: int | None, ndim: int) -> tuple[int | None, int]:
    """Return the channels' axis and the number of axes of space: as given, or as the transformers declare them."""
    first = features[0] if getattr(features, "steps", None) else features
    declared_axis = channel_axis_of(first)
    ndim = max(NDIM.check(ndim, "ndim") or 2, ndim_of(first))
    if declared_axis is not None and channel_axis is not None:
        raise ValueError("give channel_axis either here or to the transformer, not to both")
    return channel_axis if declared_axis is None else declared_axis, ndim


def image_for(features: Any, image: Any, mask: Any, channel_axis: int | None, ndim: int) -> ImageBatch:
    return one_image(image, mask, *axes_for(features, channel_axis, ndim))


def for_numbered_channels(features: FeatureSet, count: int) -> FeatureSet:
    return features.for_channels([numbered_channel(place) for place in range(count)])


def compute_family(
    family: Family,
    images: Any,
    mask: Any,
    placement: Placement,
    channel_axis: int | None = None,
    *,
    flat: bool = False,
) -> Array:
    """Return what a family's public function gives: (..., *shape), or with ``flat`` (..., features)."""
    batch = to_planes(images, mask, channel_axis, family.ndim)
    values = FeatureSet((family,)).compute(batch, placement)
    return values if flat else values.reshape((*batch.batch_shape, *family.shape))


def as_samples(features: FeatureSet, samples: Any, channel_axis: int | None) -> ImageBatch | list[ImageBatch]:
    """Return an (n, *space) stack as one batch, or a list of images of any sizes as a list of single images."""
    if is_list(samples):
        signals = all(family.takes_signals() for family in features.families)
        return listed_images(samples, signals, channel_axis, features.ndim)
    batch = to_batch(samples, None, channel_axis, features.ndim)
    if len(batch.batch_shape) != 1:
        raise InputError(
            f"expected a stack (n, {SHAPES[features.ndim]}) or a list of images, not the shape {np.shape(samples)}; "
            "pass a single image as [image]"
        )
    return batch


def channels_in(samples: ImageBatch | list[ImageBatch]) -> int:
    counts = {image.channel_count for image in (samples if isinstance(samples, list) else [samples])}
    if len(counts) > 1:
        raise ValueError(f"the images differ in their number of channels: {min(counts)} and {max(counts)}")
    return counts.pop()


def compute_samples(
    features: FeatureSet,
    samples: ImageBatch | list[ImageBatch],
    placement: Placement,
    *,
    lenient: bool = False,
) -> Array:
    """Return the (n, features) of a batch or a list of images. For ``lenient``, see `FeatureSet.compute_leniently`."""
    with on_device_of((samples[0] if isinstance(samples, list) else samples).data):
        if isinstance(samples, list):
            return compute_each(features, samples, placement, lenient=lenient)
        return (features.compute_leniently if lenient else features.compute)(samples, placement)
