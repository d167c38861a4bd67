"""Reading many small files whole. Opening a scene takes longer than decoding one, so files of one kind share theirs."""

import math
from contextlib import suppress
from dataclasses import replace

from gputex.core.batch import ImageBatch
from gputex.io.images.formats import read_plain
from gputex.io.images.grey import Conversion, as_grey, conversion_for
from gputex.io.images.source import ImageSource, check_pixel_limit, from_interleaved, upright

from .case import Case
from .parts import PART_PIXELS, pixel_weight
from .scene import Scene, View


class WholeFiles:
    def __init__(self, view: View) -> None:
        self._view = view
        self._by_kind: dict[int, tuple[Scene, Conversion]] = {}

    def read(self, case: Case) -> tuple[Scene, ImageBatch] | None:
        """Return a scene that describes the file but for its size and its pixels; and the picture as it is analysed.

        Return None for a case that needs `open_scenes`. That also names whatever is wrong with a file.
        """
        is_one_file = not (case.series or case.has_side_cars or case.has_regions)
        if is_one_file and case.ndim == 2 and not self._view.change:
            with suppress(Exception):  # each decoder has its own kinds of error
                return self._read(case)
        return None

    def _read(self, case: Case) -> tuple[Scene, ImageBatch] | None:
        if not (picture := read_plain(case.file)):
            return None
        scene, conversion = self._by_kind.get(id(picture.kind)) or self._learn(picture.kind)
        # A larger picture may be cut into strips, by which its copies are known, however they are stored.
        may_have_strips = math.prod(picture.stored_shape) * pixel_weight(picture.kind) > PART_PIXELS // 2
        if scene.regridding or may_have_strips:
            return None
        check_pixel_limit(picture.stored_shape)
        samples = from_interleaved(picture.decode(), conversion.stored)
        if samples.shape[1:] != picture.stored_shape:
            return None
        image = conversion.convert(ImageBatch(upright(samples, picture.kind.orientation)))
        return scene, replace(image, geometry=scene.geometry) if scene.traits.spacing else image

    def _learn(self, kind: ImageSource) -> tuple[Scene, Conversion]:
        view = self._view.for_page(kind)
        found = Scene(0, as_grey(kind, view.channel), view), conversion_for(kind, view.channel)
        self._by_kind[id(kind)] = found
        return found
