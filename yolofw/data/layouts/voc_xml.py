"""One VOC XML file."""

import re
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from yolofw.data import limits
from yolofw.data.problems import place
from yolofw.data.text import parse_number, read_bytes, read_head, tidy
from yolofw.errors import InputError

_ROOT_TAG = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_OBJECT_TAG = re.compile(rb"<!--.*?(?:-->|\Z)|(<(?:\w+:)?object[\s>/])", re.DOTALL | re.IGNORECASE)
_PASCAL_DATABASE = re.compile(rb"<database>\s*The VOC(20\d\d) Database")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_FLAGS = {"": False, "unspecified": False, "false": False, "no": False, "true": True, "yes": True}


class VocObject(NamedTuple):
    line: int
    name: str
    difficult: bool
    corners: tuple[float, ...]  # 0-based


class VocFile(NamedTuple):
    filename: str
    size: tuple[float, float]
    objects: list[VocObject]


def is_voc(path: str) -> bool:
    return bool(_ROOT_TAG.search(read_head(path)))


def pascal_year(path: str) -> int | None:
    """The year that the file names as its source, if that is the PASCAL challenge."""
    found = _PASCAL_DATABASE.search(read_head(path, 1 << 16))
    return int(found[1]) if found else None


def read_voc(path: str) -> VocFile | None:
    """None for XML of another kind."""
    content = read_bytes(path, limits.LABEL_BYTES)
    if not content.strip():
        return VocFile("", (0, 0), [])
    root = _parse(content, path)
    if _tag(root) != "annotation":
        return None
    fields = _children(root)
    first_pixel = 0 if _counts_from_zero(_children(fields.get("source"))) else 1
    lines = iter(_object_lines(content))
    objects = [_object(element, next(lines, 0), first_pixel, path) for element in _objects(root)]
    size = _children(fields.get("size"))
    return VocFile(_text(fields, "filename"), (_side(size, "width"), _side(size, "height")), objects)


def _parse(content: bytes, path: str) -> Element:
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise InputError(f"{path} declares XML entities, which can expand without limit. Remove its DOCTYPE.")
    start = len(content) - len(content.lstrip())  # XML allows nothing before its declaration
    try:
        return ElementTree.fromstring(content[start:])
    except ElementTree.ParseError as error:
        where = place(path, error.position[0] + content.count(b"\n", 0, start))
        cause = str(error).partition(": line")[0]
        raise InputError(f"{where}: broken XML, {cause}. Mend it, and save it as UTF-8.") from error
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}, line 1: {error}. Save the file as UTF-8 and declare it so.") from error


def _objects(root: Element) -> list[Element]:
    """A person's <part> elements have names and boxes too, but are not objects."""
    groups = [root, *(child for child in root if _tag(child) == "objects")]
    return [child for group in groups for child in group if _tag(child) == "object"]


def _object(element: Element, line: int, first_pixel: int, path: str) -> VocObject:
    fields = _children(element)
    box, flag = _children(fields.get("bndbox")), _text(fields, "difficult").lower()
    try:
        if not (name := tidy(_text(fields, "name"))):
            raise ValueError("it has no <name>")
        corners = tuple(_coordinate(box, tag) - first_pixel for tag in ("xmin", "ymin", "xmax", "ymax"))
        return VocObject(line, name, _FLAGS[flag] if flag in _FLAGS else parse_number(flag) != 0, corners)
    except ValueError as error:
        raise InputError(
            f"{place(path, line)}: in this <object>, {error}. An object needs a <name> and a <bndbox> with "
            "<xmin>, <ymin>, <xmax> and <ymax> in pixels; <difficult> is 0 or 1."
        ) from error


def _coordinate(box: dict[str, Element], tag: str) -> float:
    if not (text := _text(box, tag)):
        raise ValueError(f"<{tag}> is missing")
    if "," in text and _THOUSANDS.fullmatch(text):
        raise ValueError(f"the comma in {text} may mark decimals or thousands")
    return parse_number(text)


def _side(size: dict[str, Element], tag: str) -> float:
    try:
        return _coordinate(size, tag)
    except ValueError:
        return 0  # the image knows


def _counts_from_zero(source: dict[str, Element]) -> bool:
    """CVAT and Label Studio write their own 0-based coordinates unchanged. Each has a fixed <source>."""
    signature = (_text(source, "database"), _text(source, "annotation"), _text(source, "image"))
    return signature in (("Unknown", "Unknown", "Unknown"), ("MyDatabase", "COCO2017", "flickr"))


def _object_lines(content: bytes) -> list[int]:
    """ElementTree keeps no line numbers, and a parser that does is several times slower."""
    lines, line, position = [], 1, 0
    for found in _OBJECT_TAG.finditer(content):
        line += content.count(b"\n", position, position := found.start())
        if found[1]:
            lines.append(line)
    return lines


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _children(element: Element | None) -> dict[str, Element]:
    return {} if element is None else {_tag(child): child for child in element}


def _text(fields: dict[str, Element], tag: str) -> str:
    return (fields[tag].text or "").strip() if tag in fields else ""
