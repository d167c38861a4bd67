"""The features of a list of files, as a stream of rows. Every job starts here."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..backends import registry
from ..backends.threads import thread_count
from ..features.families import as_transformer
from ..features.inputs import whole_number
from .measure import Measure
from .rows import Rows
from .settings import Recipe, Resources
from .units import plan
from .workers import in_order


class Extraction:
    def __init__(self, folder: Path, names: Sequence[str], recipe: Recipe, resources: Resources) -> None:
        self.folder, self.recipe, self.resources = folder, recipe, resources
        self.features = as_transformer(recipe.features).set_params(flatten=True).fit()
        if recipe.tile is not None:
            self.features.check_size((whole_number(recipe.tile, "the tile size", 1),) * 2)
        self.threads = thread_count(resources.n_jobs)
        self.backend = registry.resolve(resources.backend)
        self.units = plan(folder, names)
        for family in self.features.parts():
            family.set_params(backend=resources.backend, n_jobs=-(-self.threads // len(self.units)))

    def stream(self, variant: str | None = None) -> Iterator[Rows]:
        measure = Measure(self.folder, self.features, self.recipe.tile, self.recipe.channel, variant)
        done, total = 0, sum(len(unit.files) for unit in self.units)
        for unit, rows in zip(self.units, in_order(measure, self.units, self.threads), strict=True):
            done += len(unit.files)
            if self.resources.progress:
                self.resources.progress(variant or "features", done, total)
            yield rows

    def rows(self, variant: str | None = None) -> Rows:
        return Rows.joined(list(self.stream(variant)))
