"""All that the package's folders declare, found by looking, so that a new method is tested without being listed."""

from importlib import import_module
from pathlib import Path

import gputex
from gputex.backends.primitive import Primitive

ROOT = Path(gputex.__file__).parent


def _modules(pattern):
    paths = (
        path.relative_to(ROOT.parent).with_suffix("")
        for path in sorted(ROOT.rglob("*.py"))
        if pattern in path.read_text("utf-8")
    )
    return [import_module(".".join(path.parts)) for path in paths]


KERNELS = [kernel for module in _modules("KERNELS = ") for kernel in getattr(module, "KERNELS", [])]
PRIMITIVES = list(
    dict.fromkeys(
        value
        for module in _modules("Primitive")
        for value in vars(module).values()
        if isinstance(value, Primitive)
    )
)
