"""What the three public models share: the options of a recipe, saving, and the conventions of scikit-learn.

They follow those conventions without deriving from its classes, since importing it takes over a second, which
applying a model need not wait for.
"""

import inspect
import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from string import Template
from typing import Any, Self, TypeVar

import numpy as np

from gputex.core.channels import Channel
from gputex.core.errors import InputError
from gputex.core.messages import some
from gputex.io.files import replacing
from gputex.pipeline.inputs.images import Images, PathLike
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import checked_model_output
from gputex.pipeline.running.resources import Resources

from .stored import StoredModel

Class = TypeVar("Class", bound=type)

_SHARED_PARAMETERS = """channel : int, str, a list of them, or "all", optional
    Take these channels instead of the luma.
value_range : (low, high) or "image", optional
    For features that depend on the intensities. By default it is found from the images.
octaves : int, optional
    Compute the features at this many sizes, each half of the last.
colour : bool
    Take the features and channels that do best on colour photographs.
spacing : float or "native", optional
    Resample files to pixels of this side in mm, or not at all. Arrays are never resampled.
interpolation : {"linear", "cubic"}, optional
    How files are resampled.
crop : (top, bottom, left, right), optional
    Leave out so many pixels at each edge of every image, now and in predicting.
nodata : float or "none", optional
    Pixels of this value have no data.
channel_axis : int
    Where an array has its channels, if it has any: -1 for last, or 0 for first.
guard : bool
    Withhold the answers for images that are unlike the training images.
backend : {"auto", "numpy", "cpu", "cupy", "cuda"}
    Where it runs. "auto" takes a GPU if that is faster.
n_jobs : int, optional
    Threads; by default one for each core that the process may use."""


def with_shared_parameters(model: Class) -> Class:
    """Replace $shared in a model's docstring with the parameters that all models have."""
    model.__doc__ = Template(inspect.cleandoc(model.__doc__ or "")).substitute(shared=_SHARED_PARAMETERS)
    return model


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def listed_if_paths(images: Any) -> tuple[Any, bool]:
    """Return paths as a list and arrays as they are, and whether they are paths. An iterator is read to its end."""
    if isinstance(images, set | frozenset | Images) or hasattr(images, "columns"):
        raise TypeError(
            f"give the images in order, as a list, a stack or a Series, and not as {type(images).__name__}"
        )
    images = [images] if is_path(images) else list(images) if isinstance(images, Iterator) else images
    if not (np.iterable(images) and is_path(next(iter(images), None))):
        return images, False
    if not all(map(is_path, images)):
        raise TypeError("give paths or arrays, but not both at once")
    return list(images), True


@dataclass(eq=False, repr=False)
class ImageModel:
    features: Any = None
    _: KW_ONLY
    tile: int | None = None
    channel: int | str | Sequence[int | str] | None = None
    value_range: tuple[float, float] | str | None = None
    octaves: int | None = None
    colour: bool = False
    spacing: float | str | None = None
    interpolation: str | None = None
    crop: Sequence[int] | None = None
    nodata: float | str | None = None
    channel_axis: int = -1
    guard: bool = True
    backend: str = "auto"
    n_jobs: int | None = None

    @classmethod
    def holding(cls, stored: StoredModel) -> Self:
        """Return a fitted model whose parameters are those that the stored one settled on."""
        model = cls(getattr(stored, "features", None), tile=stored.tile)._keep(stored)
        return model.set_params(
            channel=model.channel_, spacing=model.spacing_, **stored.omission.description()
        )

    def stored(self) -> StoredModel:
        """Return what was fitted, as plain arrays."""
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {type(self).__name__} has not been fitted yet; call fit first")
        return self._stored

    def _keep(self, stored: StoredModel) -> Self:
        self._stored = stored
        return self

    @property
    def kind(self) -> str:
        """What was fitted: "svm", "kernel", "npls" or "pixels"."""
        return self.stored().kind

    @property
    def channel_(self) -> Channel:
        """The channels that training settled on, in the order in which an array may hold them."""
        return self.stored().channel

    @property
    def spacing_(self) -> float | None:
        """The side in mm to which files are resampled, and which arrays must have; None if they are not."""
        resampling = self.stored().resampling
        return resampling.size if resampling else None

    def save(self, path: PathLike) -> None:
        """Write the model file, which `load_model` and the commands open.

        Parameters
        ----------
        path : path
            The file to write, such as "steel.gputex".
        """
        stored = self.stored()
        with replacing(checked_model_output(path, ())) as file:
            stored.write(file)

    def _recipe(self) -> Recipe:
        return Recipe(**{field.name: getattr(self, field.name) for field in fields(Recipe)}).spelt_out()

    def _resources(self) -> Resources:
        return Resources(self.backend, self.n_jobs)

    def _names_of_answers(self) -> Sequence[str]:
        return self.stored().classes

    def __repr__(self) -> str:
        name = type(self).__name__
        if self.__sklearn_is_fitted__():
            tiles = f", on tiles of {self._stored.tile} pixels" if self._stored.tile else ""
            return f"<{name} for {some(self._names_of_answers())}{tiles}>"
        given = ((field.name, getattr(self, field.name), field.default) for field in fields(self))
        return f"{name}({', '.join(f'{key}={value!r}' for key, value, usual in given if value is not usual)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {field.name: getattr(self, field.name) for field in fields(self)}
        if deep and hasattr(self.features, "get_params"):
            params |= {f"features__{name}": value for name, value in self.features.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        own = self.get_params(deep=False)
        for name in sorted(
            params, key=lambda name: name not in own
        ):  # a new transformer comes before its settings
            if name in own:
                setattr(self, name, params[name])
            elif name.startswith("features__") and hasattr(self.features, "set_params"):
                self.features.set_params(**{name.removeprefix("features__"): params[name]})
            else:
                raise InputError(
                    f"{type(self).__name__} has no parameter {name!r}; it takes {', '.join(own)}"
                )
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stored")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(two_d_array=False, three_d_array=True, string=True, allow_nan=True)
        return Tags(None, TargetTags(required=True), input_tags=inputs)
