import numpy as np
import tifffile

from gputex.io.images.formats import open_sources
from gputex.io.masks import as_objects


def test_a_band_that_shows_only_greys_of_a_colour_palette_keeps_its_indices(tmp_path):
    objects = np.zeros((64, 64), np.uint8)
    objects[:16], objects[48:] = 1, 2
    palette = np.zeros((3, 256), np.uint16)
    palette[:, 1] = palette[0, 2] = 65535  # white and red
    path = tmp_path / "mask.tif"
    tifffile.imwrite(path, objects, photometric="palette", colormap=palette, tile=(16, 16))
    with open_sources(path) as pages:
        page = next(iter(pages))
        bands = [as_objects(page).read(np.s_[top : top + 16, :]).planes for top in range(0, 64, 16)]
    np.testing.assert_array_equal(np.vstack(bands), objects)
