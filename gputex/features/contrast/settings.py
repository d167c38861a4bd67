"""Contrast features have no settings."""

from dataclasses import dataclass

from gputex.features.settings import FamilySettings


@dataclass(eq=False, repr=False)
class ContrastSettings(FamilySettings):
    family, title = "contrast", "Contrast"
    references = """
        .. [1] H. Tamura, S. Mori and T. Yamawaki (1978), "Textural features corresponding to visual perception", IEEE
           Transactions on Systems, Man, and Cybernetics 8(6), 460–473. :DOI:`10.1109/TSMC.1978.4309999`
    """
