"""What users pass as ``features``: a family's name, a transformer, or a list of these."""

from collections.abc import Sequence
from typing import Any

from gputex.backends.registry import Placement
from gputex.core.arrays import Array, on_device_of
from gputex.core.batch import ImageBatch
from gputex.core.errors import InputError
from gputex.core.messages import argument

from .catalogue import family_class
from .family import Family
from .inputs import is_list, listed_images, to_batch
from .sets import FeatureSet


class OwnTransformer:
    """The part of gputex's transformers that needs no scikit-learn."""

    flatten: bool
    backend: str
    n_jobs: int | None

    def feature_set(self) -> FeatureSet:
        """What it computes with its present settings, which this checks."""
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
    return FeatureSet(tuple(family for item in features for family in as_feature_set(item).families))


def placement_of(features: Any, given: Placement) -> Placement:
    """Whatever ``given`` leaves open is chosen by the first transformer that has a choice of its own."""
    if isinstance(features, OwnTransformer):
        return given.or_else(features.placement())
    for item in features if isinstance(features, list | tuple) else ():
        given = placement_of(item, given)
    return given


def compute_family(
    family: Family, images: Any, mask: Any, placement: Placement, *, flat: bool = False
) -> Array:
    """What a family's public function gives: (..., *shape), or ``flat`` (..., features)."""
    batch = to_batch(images, mask)
    values = FeatureSet((family,)).compute(batch, placement)
    return values if flat else values.reshape((*batch.batch_shape, *family.shape))


def as_samples(features: FeatureSet, samples: Any) -> ImageBatch | list[ImageBatch]:
    """An (n, H, W) stack as one batch, or each of a list of images of any sizes."""
    if is_list(samples):
        return listed_images(samples, all(family.takes_signals() for family in features.families))
    batch = to_batch(samples)
    if len(batch.batch_shape) != 1:
        raise InputError(
            f"expected a stack (n, height, width) or a list of images, not the shape {batch.planes.shape}; "
            "pass a single image as [image]"
        )
    return batch


def compute_samples(
    features: FeatureSet,
    samples: ImageBatch | list[ImageBatch],
    placement: Placement,
    *,
    lenient: bool = False,
) -> Array:
    """(n, features). See `FeatureSet.compute_leniently`."""
    with on_device_of((samples[0] if isinstance(samples, list) else samples).data):
        if isinstance(samples, list):
            return features.compute_each(samples, placement, lenient=lenient)
        return (features.compute_leniently if lenient else features.compute)(samples, placement)
