"""OME-TIFF files that describe the planes of other files too."""

from pathlib import Path
from xml.etree import ElementTree

import tifffile

from .suffixes import TIFF, suffix_of


def _companion(path: Path, root: ElementTree.Element) -> ElementTree.Element:
    """The description that a file leaves to another beside it, if it does and that one is there."""
    pointer = root.find("{*}BinaryOnly")
    other = (
        None if pointer is None else path.with_name(Path(pointer.get("MetadataFile", "")).name or path.name)
    )
    if other is None or not other.is_file():
        return root
    if suffix_of(other.name) not in TIFF:
        return ElementTree.parse(other).getroot()
    with tifffile.TiffFile(other) as tiff:
        return ElementTree.fromstring(tiff.pages.first.description)


def own_description(path: Path, text: str) -> str | None:
    """The OME-XML without the planes of other files; None if it names no files.

    Left to itself, tifffile opens every linked file and gives all their planes for each.
    """
    if "FileName" not in text and "BinaryOnly" not in text:
        return None
    root = ElementTree.fromstring(text)
    own_id, root = root.get("UUID"), _companion(path, root)
    links = [
        (pixels, planes, link)
        for pixels in root.iterfind(".//{*}Pixels")
        for planes in pixels
        for link in planes.iterfind("{*}UUID")
    ]
    ids = {link.text for *_, link in links}
    if own_id not in ids:  # then go by the name; a file on its own may have been renamed
        named = {link.text for *_, link in links if link.get("FileName", "").lower() == path.name.lower()}
        own_id = next(iter(ids if len(ids) == 1 else named), None)
    for pixels, planes, link in links:
        if link.text == own_id:
            planes.remove(link)
        else:
            pixels.remove(planes)
    return ElementTree.tostring(root, encoding="unicode")
