"""Text to named values, from lines of key=value, INI, YAML, JSON or XML.

OpenCV's FileStorage is no help here: it reads its own dialects and no others.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

Entry = tuple[str, str]
"""A name, with dots between nested ones, and its value, with blanks between a list's items.

The items of a list that holds more than numbers are named by their index.
"""

# A line of Middlebury's or of KITTI's, which would be YAML only as long as nobody indents one.
_PLAIN_LINE = re.compile(r"^ *(\w+ *=|P(_rect_0)?\d *: *[-+.\d])", re.MULTILINE | re.IGNORECASE)
_SECTION = re.compile(r"(?<!:\n)^ *\[ *([a-zA-Z][\w/ .-]{0,200}?) *\] *(?:[#;].*)?$", re.MULTILINE)
_YAML_LINE = re.compile(r"^(%YAML|[\w.]+ *:)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r'("[^"\n]*")|//.*')
_MAX_EXPANDED = 2**18


def parse_entries(text: str) -> list[Entry]:
    """The content tells the syntax; an unknown one has no entries.

    A ValueError gives the reason why the text is damaged.
    """
    # NFKC turns the no-break spaces of text pasted from a web page into plain ones.
    text = "\n".join(unicodedata.normalize("NFKC", text).expandtabs(4).splitlines())
    if text.lstrip().startswith("```"):
        raise ValueError("it starts with ```, as when it is copied from Markdown")
    try:
        if text.lstrip().startswith("<"):
            return list(_xml_entries(text))
        if text.lstrip().startswith(("{", "//")):  # JSON is YAML, but for OpenCV's comments.
            return list(_yaml_entries(_STRING_OR_COMMENT.sub(r"\1", text), "JSON"))
        if _SECTION.search(text):
            return list(_ini_entries(text))
        if _PLAIN_LINE.search(text):
            return list(_line_entries(text))
        try:
            return list(_yaml_entries(_as_standard_yaml(text), "YAML"))
        except ValueError:
            if _YAML_LINE.search(text):
                raise
            return []
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


class _Tree:
    """Flattens within a budget: aliases and long names let a small file stand for a huge one."""

    def __init__(self) -> None:
        self._spent = 0

    def xml(self, element: ElementTree.Element, name: str) -> Iterator[Entry]:
        self._spend(name)
        if all(child.tag == "_" for child in element):  # OpenCV's tag for a list's items.
            yield name, " ".join(element.itertext()).replace('"', "")
        else:
            for child in element:
                yield from self.xml(child, f"{name}.{child.tag}")

    def yaml(self, node: Any, name: str) -> Iterator[Entry]:
        self._spend(name)
        if node.id == "scalar":
            self._spend(node.value)
            yield name, node.value
        elif node.id == "sequence":
            items = [list(self.yaml(item, "")) for item in node.value]
            if not any(inner for item in items for inner, _ in item):
                yield name, " ".join(value for item in items for _, value in item)
                return
            for index, item in enumerate(items):
                for inner, value in item:
                    self._spend(name + inner)
                    yield f"{name}.{index}{inner}", value
        else:
            for key, value in node.value:
                yield from self.yaml(value, f"{name}.{key.value if key.id == 'scalar' else '?'}")

    def _spend(self, text: str) -> None:
        self._spent += 4 + len(text)
        if self._spent > _MAX_EXPANDED:
            raise ValueError("it expands to far more than a calibration holds")


def _line_entries(text: str) -> Iterator[Entry]:
    for line in text.splitlines():
        if entry := re.match(r" *(\w+) *[=:]([^#]*)", line):
            yield entry[1], entry[2].strip().strip('"')


def _ini_entries(text: str) -> Iterator[Entry]:
    """Each value stands under its section's name, and under its bare one too."""
    before, *parts = _SECTION.split(text)
    yield from _line_entries(before)
    for section, body in zip(parts[::2], parts[1::2], strict=True):
        for name, value in (*_line_entries(body), *_labelled_entries(body)):
            yield name, value
            yield f"{section}.{name}", value


def _labelled_entries(text: str) -> Iterator[Entry]:
    """ROS's INI files have a name on a line of its own, and then rows of numbers."""
    _, *parts = re.split(r"(?m)^ *([a-zA-Z][a-zA-Z ]*)$", re.sub(r"#.*", "", text))
    for name, rows in zip(parts[::2], parts[1::2], strict=True):
        yield name.strip(), rows


def _xml_entries(text: str) -> Iterator[Entry]:
    if "<!DOCTYPE" in text:
        raise ValueError("it has a DOCTYPE, which OpenCV never writes")
    try:
        return _Tree().xml(ElementTree.fromstring(text.lstrip()), "")
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from error


def _as_standard_yaml(text: str) -> str:
    """OpenCV's dialect has a directive of its own, and needs no blank after `:` or before `#`."""
    text = re.sub(r"(?m)^ *%YAML.*", "", text).replace(":[", ": [")
    text = re.sub(r"(?m)^( *(?:- +)?[a-zA-Z_][\w.-]* *:)(?!//)(?=\S)", r"\1 ", text)
    text = re.sub(r"\{[^{}]*\}", lambda mapping: mapping[0].replace(":", ": "), text)
    return re.sub(r"(?<=[\d\]])#", " #", text)


def _yaml_entries(text: str, syntax: str) -> Iterator[Entry]:
    import yaml

    tree = _Tree()
    try:
        # Nodes, not objects: they keep repeated keys, ignore tags, and leave 1e-05 to us.
        for document in yaml.compose_all(text, yaml.BaseLoader):
            yield from tree.yaml(document, "")
    except yaml.MarkedYAMLError as error:
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(
            f"its {syntax} breaks{line} ({error.problem}); look for a tab, a wrong indent or an "
            "open bracket"
        ) from error
    except (yaml.YAMLError, OverflowError) as error:
        raise ValueError("it holds characters that are not text") from error
