"""Ordinal features have no settings."""

from dataclasses import dataclass

from gputex.features.settings import FamilySettings


@dataclass(eq=False, repr=False)
class OrdinalSettings(FamilySettings):
    family, title, position = "ordinal", "Ordinal", 0
    references = """
        .. [1] T. Song, H. Li, F. Meng, Q. Wu and J. Cai (2018), "LETRIST: locally encoded transform feature
           histogram for rotation-invariant texture classification", IEEE Transactions on Circuits and Systems for
           Video Technology 28(7), 1565–1579. :DOI:`10.1109/TCSVT.2017.2671899`
    """
