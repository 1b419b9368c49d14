"""Small files of named values, such as calibrations, with errors that name file and value.

They are lines of key=value, INI, YAML, JSON, XML or `.npz`. OpenCV's FileStorage is no help here:
it reads its own dialects and no others.
"""

import codecs
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np

from stereo.errors import InputError
from stereo.io.arrays import decode_npy
from stereo.io.files import AnyPath, read_bytes

_MAX_BYTES = 2**16  # Ten times a large calibration, and a few seconds of the YAML parser at worst.
_MAX_MAGNITUDE = 1e12
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x19]")  # Tells other formats from text.
_BASE64_MARKS = "!!binary", 'type_id="binary"', "$base64$"  # In OpenCV's YAML, XML and JSON.
_MAX_ARRAY_BYTES = 1024  # Larger ones are rectification maps or image points.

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


class Fields:
    """Values by name. Case, dots and underscores do not count: `LEFT.K` is `left_k`."""

    def __init__(self, source: str, entries: Iterable[Entry]) -> None:
        self.source = source
        self.entries = list(entries)
        self._values: dict[str, set[str]] = {}
        for name, value in self.entries:
            self._values.setdefault(_key(name), set()).add(" ".join(value.split()))

    def find(self, *names: str) -> str | None:
        """The first of the names that is there, as a plain value or as a matrix with `data`."""
        return next((n for n in names if {_key(n), _key(f"{n}.data")} & self._values.keys()), None)

    def has_list(self, name: str) -> bool:
        """Whether the value is several numbers, as the matrix K1 is and the coefficient k1 not."""
        values = (v for key in (name, f"{name}.data") for v in self._values.get(_key(key), ()))
        return any(len(_words(value)) > 1 for value in values)

    def text(self, name: str) -> str | None:
        values = self._values.get(_key(name), {None})
        if len(values) > 1:
            raise self.error(f"gives {name} twice, with different values. Keep one.")
        return next(iter(values))

    def numbers(self, name: str, *counts: int) -> np.ndarray:
        """The value as a flat float64 array, with one of `counts` as its length."""
        text = self.text(f"{name}.data" if self.find(f"{name}.data") else name)
        if text is None:
            raise self.error(f"lacks {name}. Add it, or copy the whole file again.")
        values = np.array([self._number(name, word) for word in _words(text)])
        if self.find(f"{name}.rows") and len(values) in counts:
            counts = (int(self.number(f"{name}.rows") * self.number(f"{name}.cols")),)
        if len(values) not in counts:
            raise self.error(
                f"gives {len(values)} numbers for {name}, which takes "
                f"{' or '.join(map(str, counts))}. Correct it; decimals take a point, not a comma."
            )
        return values

    def number(self, name: str) -> float:
        return float(self.numbers(name, 1)[0])

    def group(self, prefix: str, names: str, default: float | None = None) -> np.ndarray:
        """One number for each of the blank-separated `names` behind the prefix."""
        keys = [prefix + name for name in names.split()]
        return np.array(
            [self.number(k) if default is None or self.find(k) else default for k in keys]
        )

    def matrix(self, name: str, rows: int, columns: int) -> np.ndarray:
        return self.numbers(name, rows * columns).reshape(rows, columns)

    def whole_numbers(self, name: str, count: int, least: int) -> list[int]:
        values = self.numbers(name, count)
        if (values % 1).any() or values.min() < least:
            given = " ".join(f"{value:g}" for value in values)
            raise self.error(f"gives {given} for {name}. Give whole numbers from {least} up.")
        return [int(value) for value in values]

    def error(self, complaint: str) -> InputError:
        return InputError(f"{self.source} {complaint}")

    def _number(self, name: str, word: str) -> float:
        with suppress(ValueError):
            if abs(number := float(word)) < _MAX_MAGNITUDE:
                return number
        raise self.error(f"has {word[:40]!r} in {name}. Put a number of ordinary size there.")


def read_fields(path: AnyPath) -> Fields:
    """A file of an unknown kind has no fields."""
    content = read_bytes(path, _MAX_BYTES + 1)
    if content.startswith(b"PK\3\4"):
        return Fields(str(path), _npz_entries(path))
    if len(_CONTROL_BYTE.findall(content)) > 1 and not content.startswith(codecs.BOM_UTF16):
        return Fields(str(path), [])
    if len(content) > _MAX_BYTES:
        raise InputError(
            f"{path} is larger than the {_MAX_BYTES // 1024} KiB that a calibration may have. "
            "Give the cameras' matrices alone, without rectification maps or image points."
        )
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if any(mark in text for mark in _BASE64_MARKS):
        raise InputError(f"{path} holds base64. Save it without OpenCV's FILE_STORAGE_BASE64.")
    try:
        return Fields(str(path), _parse_entries(text))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Correct it, or copy it again.") from error


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;\[\]]+", text)


def _key(name: str) -> str:
    return re.sub(r"[._\s]", "", name).lower()


def _npz_entries(path: AnyPath) -> Iterator[Entry]:
    """Arrays of Python objects are passed over, since unpickling can run code."""
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy")
                if name != member.filename and member.file_size <= _MAX_ARRAY_BYTES:
                    with suppress(InputError):
                        values = decode_npy(archive.read(member), path).ravel()
                        yield name, " ".join(map(str, values[:_MAX_ARRAY_BYTES].tolist()))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is a damaged archive. Copy or save it again.") from error


def _parse_entries(text: str) -> list[Entry]:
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
