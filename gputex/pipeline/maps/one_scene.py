"""The one page or volume of one file that a map or a segmentation is made of."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gputex.core.checks import whole_number
from gputex.core.messages import argument
from gputex.io.images.formats import first_and_all
from gputex.io.images.source import ImageError, naming
from gputex.io.masks.reading import warn_of_turned, warn_of_unseen
from gputex.io.text import plain
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.scene import Scene, open_pages, open_scenes
from gputex.pipeline.inputs.view import View
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.workers import Workers


class OnePage(NamedTuple):
    case: Case
    number: int

    @staticmethod
    def chosen(case: Case, page: int | None) -> "OnePage":
        number = 0 if page is None else whole_number(page, argument("page"), 0, 1 << 31)
        with naming(case.name):
            with open_pages(case, Part(number, 2)) as pages:
                found = len(list(pages))
            if found == 0:
                raise ImageError(f"it has no page {number}")
            if page is None and found > 1:
                raise ImageError(f"it has several pages; pick one with {argument('page')}, from 0")
        return OnePage(case, number)

    @staticmethod
    def each_of(case: Case, page: int | None) -> "list[OnePage]":
        """Return the page with this number, or else all pages, which must have one size."""
        if page is not None:
            return [OnePage.chosen(case, page)]
        with naming(case.name), open_pages(case) as pages:
            shapes = [source.shape for source in first_and_all(pages)[1]]
            if len(set(shapes)) > 1:
                raise ImageError(f"its pages differ in size; pick one with {argument('page')}, from 0")
        return [OnePage(case, number) for number in range(len(shapes))]

    def first_pass(self, resources: Resources) -> FirstPass:
        """It runs here, since a cluster's workers are sent their blocks and need not see the file."""
        return FirstPass([Unit((self.case,), Part(self.number, 1))], Workers(resources), is_for_map=True)

    @contextmanager
    def opened(self, view: View, guard: bool = True) -> Iterator[Scene]:
        """Any fault of the image inside this block is given its name. With ``guard``, it must suit the model."""
        with naming(self.case.name), open_scenes(self.case, view, Part(self.number, 1)) as scenes:
            scene = next(scenes)
            scene.check_for_collar(self.case.name)
            if guard and (difference := view.origin.difference_from(scene.traits)):
                raise ImageError(f"{difference}; {argument('guard', False)} answers all the same")
            warn_of_mask(self.case, scene)
            yield scene


def warn_of_mask(case: Case, scene: Scene) -> None:
    """Warn if a page's mask may be turned, or lacks a structure that was asked for."""
    if scene.objects:
        warn_of_turned([case.name] * scene.objects.fits_both_ways)
        found = {word for number, name in scene.objects.names.items() for word in (plain(name), str(number))}
        warn_of_unseen(set(map(plain, case.masks[0].structures)) - found)
