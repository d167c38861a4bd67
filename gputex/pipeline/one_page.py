"""The one page of one file that a map or a segmentation is made of."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gputex.core.channels import checked_channel
from gputex.core.checks import whole_number
from gputex.core.messages import argument
from gputex.io.images.formats import count_pages, open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import Assembly, ImageError, Picture, naming
from gputex.io.masks.pairing import MaskChoice
from gputex.io.masks.reading import (
    Mask,
    ObjectReader,
    StructureMask,
    open_mask,
    warn_of_turned,
    warn_of_unseen,
)

from .listing import Listing
from .settings import Recipe, Resources
from .sources import Sources
from .units import Part, Unit
from .workers import Workers


class Page(NamedTuple):
    path: Path
    number: int
    picture: Picture
    mask: MaskChoice | None
    objects: ObjectReader | None
    assembly: Assembly
    opened_mask: Mask | None

    def sources(self, recipe: Recipe, resources: Resources = Resources()) -> Sources:
        # A cluster's workers are sent their blocks and need not see the file, so it is read here.
        unit = Unit(
            (self.path.name,), self.mask and (self.mask,), Part(self.number, 1), assemblies=(self.assembly,)
        )
        return Sources(self.path.parent, [unit], checked_channel(recipe.channel), Workers(resources))


def _chosen_page(path: Path, page: int | None, assembly: Assembly) -> int:
    number = 0 if page is None else whole_number(page, argument("page"), 0, 1 << 31)
    with open_sources(path, number, assembly=assembly) as pages:
        found = len(list(islice(pages, 2)))
    if found == 0:
        raise ImageError(f"it has no page {number}")
    if page is None and found > 1:
        raise ImageError(f"it has several pages; pick one with {argument('page')}, from 0")
    return number


def objects_of(mask: Mask | None, picture: Picture, assembly: Assembly) -> ObjectReader | None:
    if mask is None:
        return None
    (path,) = picture.source.files
    mask.check_page_count(partial(count_pages, path, assembly))
    objects = mask.reader_for(picture.source)
    warn_of_turned([path.name] if mask.fits_both_ways else [])
    if isinstance(mask, StructureMask):
        warn_of_unseen(mask.lacking(picture.source))
    return objects


@contextmanager
def open_page(listing: Listing, page: int | None, recipe: Recipe) -> Iterator[Page]:
    """Any fault of the image inside this block is given its name."""
    (name,) = listing.names
    path, mask = listing.folder / name, None if listing.masks is None else listing.masks[name]
    with naming(name):
        number = _chosen_page(path, page, assembly := listing.assembly_of(name))
        with open_sources(path, number, assembly=assembly) as sources:
            picture = as_grey(next(sources), checked_channel(recipe.channel))
            with open_mask(mask, picture.source, number) as opened:
                yield Page(
                    path, number, picture, mask, objects_of(opened, picture, assembly), assembly, opened
                )
