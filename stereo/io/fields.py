"""Small files of named values, such as calibrations, with errors that name file and value."""

import codecs
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from stereo.errors import InputError
from stereo.io.field_syntax import Entry, parse_entries
from stereo.io.files import AnyPath, read_bytes
from stereo.io.npy import decode_npy

_MAX_BYTES = 2**16  # Ten times a large calibration, and a few seconds of the YAML parser at worst.
_MAX_MAGNITUDE = 1e12
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x19]")  # Tells other formats from text.
_BASE64_MARKS = "!!binary", 'type_id="binary"', "$base64$"  # In OpenCV's YAML, XML and JSON.
_MAX_ARRAY_BYTES = 1024  # Larger ones are rectification maps or image points.


class Fields:
    """Values by name. Case, dots and underscores do not count: `LEFT.K` is `left_k`."""

    def __init__(self, source: str, entries: Iterable[Entry]) -> None:
        self.source = source
        self.entries = list(entries)
        self._values: dict[str, set[str]] = {}
        for name, value in self.entries:
            self._values.setdefault(_key(name), set()).add(" ".join(value.split()))

    @classmethod
    def merged(cls, files: list["Fields"]) -> "Fields":
        source = " with ".join(fields.source for fields in files)
        return cls(source, (entry for fields in files for entry in fields.entries))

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
        return Fields(str(path), parse_entries(text))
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
