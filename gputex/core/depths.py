"""How many bits an image has, as models and messages name it."""

import numpy as np

EIGHT_BITS = "8-bit"

MEDICAL = "medical"
"""Of the deeper DICOM, NIfTI and NRRD files. Their values have a unit, so the type that stores them says nothing."""


def depth_of(dtype: np.dtype[np.generic]) -> str:
    if dtype.kind == "f":
        return "floating-point"
    return f"{'signed ' if dtype.kind == 'i' else ''}{8 * dtype.itemsize}-bit"
