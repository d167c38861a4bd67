"""All that the package's folders declare, found by looking, so that a new method is tested without being listed."""

from importlib import import_module
from pathlib import Path

import gputex
from gputex.backends.primitive import Primitive

ROOT = Path(gputex.__file__).parent


def _modules(name):
    paths = (
        path.relative_to(ROOT.parent).with_suffix("") for path in sorted(ROOT.glob(f"[fms]*/**/{name}.py"))
    )
    return [import_module(".".join(path.parts)) for path in paths]


KERNELS = [kernel for module in _modules("cuda") for kernel in getattr(module, "KERNELS", [])]
PRIMITIVES = [
    value
    for module in _modules("primitives")
    for value in vars(module).values()
    if isinstance(value, Primitive)
]
