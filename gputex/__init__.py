"""Exact, fast image texture analysis on CPUs and CUDA GPUs.

``__init__.pyi`` lists the public names. Each is imported at its first use, so that ``import gputex`` costs nothing.
"""

import lazy_loader

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
