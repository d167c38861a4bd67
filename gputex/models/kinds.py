"""The kinds of fitted model, by name."""

from .fitted import Fitted
from .npls.fitted import FittedNPLS
from .ridge.fitted import FittedRidge
from .svm.fitted import FittedSVM

KINDS: dict[str, type[Fitted]] = {kind.kind: kind for kind in (FittedSVM, FittedRidge, FittedNPLS)}
