"""First-order features have no settings."""

from dataclasses import dataclass

from gputex.features.settings import FamilySettings


@dataclass(eq=False, repr=False)
class FirstOrderSettings(FamilySettings):
    family, title = "firstorder", "First order"
    references = """
        .. [1] A. Zwanenburg and others (2020), "The Image Biomarker Standardization Initiative", Radiology 295(2),
           328–338. :DOI:`10.1148/radiol.2020191145`
    """
