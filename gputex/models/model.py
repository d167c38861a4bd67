"""The model that answers for samples: a fitted estimator with its features, its guard and its conditions."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gputex.backends.registry import say_once
from gputex.core.answers import CONFIDENCE, NOTES, Cause, Output, Predictions, Tally
from gputex.core.arrays import Array, array_module, to_host
from gputex.core.checks import LONGEST, one_of, truth_value, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.estimators.fitted import LOCATED, PROBABILITIES, UNFAMILIAR, Fitted, FittedNPLS, FittedRidge
from gputex.estimators.fitted_svm import FittedSVM
from gputex.estimators.guard import Guard
from gputex.estimators.kernels import gaps_in_rows
from gputex.estimators.settings import share
from gputex.estimators.space import ArrayLoader
from gputex.features.coverage import mostly_outside
from gputex.features.maps import check_tile_fits
from gputex.features.sets import FeatureSet
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.plan import outline, settle
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .canvas import FLAT_IMAGES_ONLY, Canvas, too_little_data
from .conditions import CONDITION, Conditions
from .stored import Labelling, StoredModel, loader_of, with_prefix
from .votes import SPREAD, TileLabeller

ESTIMATORS: dict[str, type[Fitted]] = {kind.kind: kind for kind in (FittedSVM, FittedRidge, FittedNPLS)}
ANSWER_TYPES = ("", "int", "float", "bool")

# The columns of a model's findings; those of its outputs come last.
_FINITE, _FIRST_NAN, _CAUSE, _OUTPUTS = range(4)


@dataclass(frozen=True)
class Asked:
    """What a user wants of a model besides its answers."""

    guard: bool = True
    min_confidence: float | None = None
    probabilities: bool = False


@dataclass(frozen=True)
class Model(StoredModel):
    features: FeatureSet
    fitted: Fitted
    tile: int | None = None
    guard: Guard | None = None
    """Model format 1 has none."""

    conditions: Conditions | None = None
    """What it has learnt from degraded copies, if anything."""

    smoothing: float | None = None
    """How widely its votes are smoothed when it segments, in tiles, if that was chosen for it."""

    answer_type: str = ""
    """The Python type of the labels that it was fitted on, unless those were text or a table of targets."""

    positive: str | None = None
    """The class whose probability it always gives."""

    asked: Asked = field(default_factory=Asked)
    """This is no part of its file."""

    @classmethod
    def restored(cls, header: Mapping[str, Any], load: ArrayLoader, **shared: Any) -> Self:
        features = FeatureSet.from_description(header["features"])
        channel = shared["channel"]
        if len(features.channels) != (len(channel) if isinstance(channel, tuple) else 0):
            raise ValueError("its channels are not those of its features")
        lacks_spacing = shared["resampling"] is None and features.ndim == 3
        if lacks_spacing or len(shared["origin"].spacings) not in (0, features.ndim):
            raise ValueError("its spacing does not go with its features")
        tile = None if header["tile"] is None else whole_number(header["tile"], "its tile size", 1, LONGEST)
        share(header.get("smoothing", 0), "its smoothing")
        one_of(answer_type := header.get("answer_type", ""), "its type of answer", ANSWER_TYPES)
        fitted = ESTIMATORS[header["kind"]].restored(header, features.shape, load)
        one_of(positive := header.get("positive"), "its positive class", (None, *header["classes"]))
        guard = conditions = None
        if header["guard"]:
            guard = Guard.restored(
                header["guard"], features.count, loader_of("guard_", load), fitted.shared_space
            )
        if header.get("conditions"):
            conditions = Conditions.restored(header, features.count, loader_of("conditions_", load))
        return cls(
            features,
            fitted,
            tile,
            guard,
            conditions,
            header.get("smoothing"),
            answer_type,
            positive,
            **shared,
        )

    def own_header(self) -> dict[str, Any]:
        where_they_apply = {
            "smoothing": self.smoothing,
            "conditions": self.conditions and self.conditions.header(),
            "answer_type": self.answer_type,
            "positive": self.positive,
        }
        return {
            "kind": self.kind,
            "features": self.features.description(),
            "tile": self.tile and int(self.tile),
            "targets": list(self.fitted.targets),
            "classes": self.classes,
            "estimator": {name: np.asarray(value).tolist() for name, value in self.fitted.settings.items()},
            "guard": self.guard and self.guard.header(self.fitted.shared_space),
            **{name: value for name, value in where_they_apply.items() if value},
        }

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            **self.fitted.arrays(),
            **with_prefix("guard_", self.guard.arrays(self.fitted.shared_space) if self.guard else {}),
            **with_prefix("conditions_", self.conditions.arrays() if self.conditions else {}),
        }

    def digest(self) -> str:
        return f"{super().digest()} {self.asked}"

    @property
    def kind(self) -> str:
        return self.fitted.kind

    @property
    def classes(self) -> list[str]:
        return list(self.fitted.classes)

    @property
    def reach_in_pixels(self) -> int | None:
        return self.tile and round(self.tile * (0.5 + (self.smoothing or SPREAD)))

    @property
    def answers(self) -> tuple[Output, ...]:
        return self.fitted.outputs

    @property
    def outputs(self) -> tuple[Output, ...]:
        """The answers, how sure they are, each class's probability if that is asked for, and the condition if known."""
        return (
            *self.answers,
            *self.fitted.certainty,
            *self._probabilities,
            *[CONDITION] * bool(self.conditions),
        )

    @property
    def _probabilities(self) -> list[Output]:
        return [
            Output(f"p_{name}", name)
            for name in self.classes
            if self.asked.probabilities or name == self.positive
        ]

    def for_samples(self) -> Self:
        return self

    def asking(
        self, guard: bool = True, min_confidence: float | None = None, probabilities: bool = False
    ) -> Self:
        """Return a copy that answers in this way, or raise if it cannot."""
        if min_confidence is not None:
            share(min_confidence, argument("min_confidence"))
        if (probabilities or min_confidence is not None) and CONFIDENCE not in self.fitted.certainty:
            name = argument("probabilities" if probabilities else "min_confidence")
            why = "was stored without them; train it again" if self.classes else "predicts numbers"
            raise InputError(f"{name} needs the probabilities of classes, and this model {why}")
        return replace(
            self, asked=Asked(truth_value(guard, argument("guard")), min_confidence, probabilities)
        )

    def examine(self, features: Array) -> np.ndarray:
        """Return all that (n, features) tell, as (n, findings) on the host. From a GPU this is the only download."""
        if array_module(features) is not np:
            try:
                return np.asarray(to_host(self._findings(features)))
            except Exception as error:  # a missing cuBLAS, the compiler and a full card each raise their own
                say_once(f"Predicting on the CPU, since the GPU cannot: {error}")
        return np.asarray(self._findings(to_host(features)))

    def _findings(self, features: Array) -> Array:
        xp = array_module(features)
        findings = xp.zeros((len(features), _OUTPUTS + len(self.outputs)))
        findings[:, :_CAUSE] = gaps_in_rows.where_first_lies(features)
        # A GPU computes rows that nobody will read, rather than make the host wait to hear which those are.
        rows = findings[:, _FINITE] > 0 if xp is np and not findings[:, _FINITE].all() else slice(None)
        X = features[rows]
        if not len(X):
            return findings
        found = self.fitted.predict(X)
        causes = self._causes(X, found)
        if self.conditions:
            found[CONDITION.column] = self.conditions.revise(X, found, causes)
            if PROBABILITIES in found:
                found["prediction"] = found[PROBABILITIES].argmax(axis=1)
                found[CONFIDENCE.column] = found[PROBABILITIES].max(axis=1)
        found |= {
            output.column: found[PROBABILITIES][:, self.classes.index(output.band)]
            for output in self._probabilities
        }
        findings[rows, _CAUSE] = causes if self.asked.guard else 0
        for k, output in enumerate(self.outputs):
            findings[rows, _OUTPUTS + k] = found[output.column]
        return findings

    def _causes(self, X: Array, found: Mapping[str, Array]) -> Array:
        """Return the `Cause` that each row's features give. Without a guard, the estimator's own doubt counts."""
        if self.guard and self.asked.guard:
            is_shared = self.guard.space is self.fitted.shared_space
            return self.guard.causes_by_features(X, found.get(LOCATED) if is_shared else None)
        is_doubted = found.get(UNFAMILIAR, array_module(X).zeros(len(X), bool))
        return is_doubted * (Cause.UNFAMILIAR.value * self.asked.guard)

    def values_in(self, findings: np.ndarray) -> dict[str, np.ndarray]:
        """Return each output as `examine` found it, before anything is withheld."""
        columns = zip(self.outputs, findings[:, _OUTPUTS:].T, strict=True)
        return {output.column: column.astype(type(output.nothing)) for output, column in columns}

    def conclude(self, findings: np.ndarray, coverage: np.ndarray, hidden: Array = np.False_) -> Predictions:
        """Turn what `examine` gave into answers. Rows with NaN, ``hidden`` ones and withheld ones get none."""
        guard = self.guard if self.asked.guard else None
        finite = (findings[:, _FINITE] > 0) & ~hidden
        causes = findings[:, _CAUSE].astype(int)
        causes = np.where(
            finite, guard.causes_with_coverage(causes, coverage) if guard else causes, Cause.NONE
        )
        usable = finite & (causes == Cause.NONE) if guard else finite
        values = self.values_in(findings)
        for output in self.outputs:  # the condition also says why an answer is withheld
            values[output.column][~(finite if output is CONDITION else usable)] = output.nothing
        if self.asked.min_confidence:
            causes[values[CONFIDENCE.column] < self.asked.min_confidence] = Cause.UNSURE
        for output in self.answers:
            values[output.column][causes != Cause.NONE] = output.nothing
        outside = mostly_outside(coverage) & usable & (causes == Cause.NONE) & (guard is None)
        counts = enumerate(np.bincount(causes).tolist())
        withheld = Counter({Cause(cause): count for cause, count in counts if cause})
        tally = Tally(withheld, int((~finite).sum()), int(outside.sum()))
        return Predictions(values, causes, findings[:, _FIRST_NAN].astype(int), tally)

    def columns(self, predictions: Predictions) -> dict[str, np.ndarray]:
        """Return the columns of a table, with classes by their names, and a note where there is no answer."""
        notes = self.features.notes_for(predictions.first_nan)
        for k in np.flatnonzero(predictions.causes):
            notes[k] = NOTES[predictions.causes[k]]
        readable = {
            output.column: output.readable(predictions.values[output.column]) for output in self.outputs
        }
        return {**readable, "note": notes}

    def recipe_for_map(self, recipe: Recipe) -> Recipe:
        """Return the user's recipe with the model's settings filled in, once its tiles are known to suit the model."""
        tile = argument("tile")
        has_other_tile = self.tile and recipe.tile not in (None, self.tile)
        if recipe.features is not None or recipe.octaves is not None or has_other_tile:
            raise InputError(
                f"a model brings its own features and tile size; leave out {argument('features')}, "
                f"{argument('octaves')} and {tile}"
            )
        recipe = recipe.for_model(self)
        if recipe.tile is None:
            raise InputError(f"give {tile}: the model was trained on whole images, objects or boxes")
        pixels = whole_number(recipe.tile, tile, 1) ** self.features.ndim
        if self.guard and self.asked.guard and pixels < self.guard.needed_pixels:
            least = self.guard.least_pixels
            side = int(least ** (1 / self.features.ndim) + 1e-9)
            raise InputError(
                f"a tile of {recipe.tile} is far smaller than the training samples, of {least:,} pixels or more, and "
                f"its answers would be guesses; give {argument('tile', side)}, train on tiles of this size, or "
                f"give {argument('guard', False)}"
            )
        return recipe

    def with_classes(self, names: list[str]) -> Self:
        return replace(self, fitted=replace(self.fitted, classes=tuple(names)))  # type: ignore[type-var]

    def check_can_segment(self, recipe: Recipe, guard: bool) -> None:
        if not self.classes:
            raise InputError(f"{argument('model')} takes a model of classes, and this one predicts numbers")
        self.asking(guard).recipe_for_map(recipe.spelt_out())
        if self.features.ndim == 3:
            raise InputError(FLAT_IMAGES_ONLY)

    def labelling(self, page: OnePage, recipe: Recipe, workers: Workers) -> Labelling:
        origin = self.origin.for_channel(recipe.channel)
        outlined = outline(recipe.for_model(self), page.first_pass(workers.resources), origin)
        plan = settle(outlined, workers.backend_for)
        settled = replace(self, features=plan.features, tile=plan.tile)

        def labeller_for(canvas: Canvas, guard: bool) -> TileLabeller:
            check_tile_fits(canvas.shape, plan.tile or 1)
            judge = settled.asking() if guard and self.guard else None
            spread = self.smoothing or SPREAD
            return TileLabeller(settled.asking(guard=False), judge, spread, canvas.shape, canvas.pixel_weight)

        return Labelling(plan.view, plan.backend, plan.description(), labeller_for)

    def lack_of_data(self) -> InputError:
        return too_little_data(self.features)
