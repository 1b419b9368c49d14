"""Reads Torch7's `.t7` files, ASCII or binary, as plain data. Stored functions are never run."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from stereo.errors import InputError

_NIL, _NUMBER, _STRING, _TABLE, _OBJECT, _BOOLEAN, _FUNCTION = range(7)
_SHARED_FUNCTIONS = (7, 8)
_MAX_DEPTH = 100
_MAX_DIMENSIONS = 16
_ARRAY_CLASS = re.compile(r"torch\.(?:Cuda)?(\w*)(Tensor|Storage)")
_ELEMENTS = {
    "Byte": "u1",
    "Char": "i1",
    "Short": "<i2",
    "Int": "<i4",
    "Long": "<i8",
    "Half": "<f2",
    "Float": "<f4",
    "": "<f4",  # torch.CudaTensor
    "Double": "<f8",
}


@dataclass(eq=False)
class TorchObject:
    """An instance of a Lua class, such as `nn.Sequential`."""

    name: str
    fields: Any = None


def is_torch7(content: bytes) -> bool:
    return re.match(rb"[0-8]\r?\n|[\x00-\x08]\0\0\0", content) is not None


def decode_torch7(content: bytes, source: object) -> Any:
    """Tables become dicts, tensors read-only arrays, functions None, and the rest TorchObjects."""
    readers: list[_Reader]
    if content[1:3] == b"\r\n":  # Saved on Windows, or converted by git.
        readers = [_AsciiReader(content.replace(b"\r\n", b"\n"))]
    elif content[1:2] == b"\n":
        readers = [_AsciiReader(content)]
    else:  # Nothing in the file tells the size of its writer's `long`.
        readers = [_Reader(content, "<i8"), _Reader(content, "<i4")]
    faults = []
    for reader in readers:
        try:
            return reader.whole_file()
        except (ValueError, OverflowError) as fault:
            faults.append(fault)
    raise InputError(
        f"{source} is a damaged or incomplete Torch7 file ({faults[0]}). Download or copy it again."
    )


class _Reader:
    """Of a binary file. An ASCII one has the same structure, but spells its `numbers` out."""

    def __init__(self, content: bytes, long: str = "<i8") -> None:
        self.content, self.long = content, long
        self.position = 0
        self._seen: dict[int, Any] = {}

    def numbers(self, count: int, dtype: str) -> np.ndarray:
        return np.frombuffer(self.take(count * np.dtype(dtype).itemsize), dtype)

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self.content) - self.position:
            raise ValueError("it ends too early")
        self.position += count
        return self.content[self.position - count : self.position]

    def whole_file(self) -> Any:
        root = self.value()
        # Also what exposes a wrong guess at the size of `long`.
        if self.content[self.position :].strip():
            raise ValueError("more data follows its end")
        return root

    def value(self, depth: int = 0) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        tag = self._int()
        if tag == _NIL:
            return None
        if tag == _NUMBER:
            return float(self.numbers(1, "<f8")[0])
        if tag == _STRING:
            return self._string()
        if tag == _BOOLEAN:
            return self._int() == 1
        if tag == _FUNCTION:
            return self._skip_function(depth)
        if tag not in (_TABLE, _OBJECT, *_SHARED_FUNCTIONS):
            raise ValueError(f"the tag {tag} is unknown")

        identity = self._int()
        if identity not in self._seen:
            self._seen[identity] = None
            if tag == _TABLE:
                self._read_table(identity, depth)
            elif tag == _OBJECT:
                self._read_object(identity, depth)
            else:
                self._skip_function(depth)
        return self._seen[identity]

    def _int(self, dtype: str = "<i4") -> int:
        return int(self.numbers(1, dtype)[0])

    def _string(self) -> str:
        return self.numbers(self._int(), "u1").tobytes().decode(errors="replace")

    def _skip_function(self, depth: int) -> None:
        self._string()
        self.value(depth + 1)

    def _read_table(self, identity: int, depth: int) -> None:
        table = self._seen[identity] = {}
        for _ in range(self._int()):
            key, value = self.value(depth + 1), self.value(depth + 1)
            if isinstance(key, str | float):
                table[key] = value

    def _read_object(self, identity: int, depth: int) -> None:
        name = self._string()
        if name.startswith("V "):
            name = self._string()
        array_class = _ARRAY_CLASS.fullmatch(name)
        if not array_class:
            instance = self._seen[identity] = TorchObject(name)
            instance.fields = self.value(depth + 1)
        elif array_class[1] not in _ELEMENTS:
            raise ValueError(f"the class {name} is unknown")
        elif array_class[2] == "Tensor":
            self._seen[identity] = self._tensor(depth)
        else:
            dtype = self.long if array_class[1] == "Long" else _ELEMENTS[array_class[1]]
            self._seen[identity] = self.numbers(self._int(self.long), dtype)

    def _tensor(self, depth: int) -> np.ndarray:
        dimensions = self._int()
        if dimensions > _MAX_DIMENSIONS:
            raise ValueError(f"a tensor has {dimensions} dimensions")
        sizes, strides = (self.numbers(dimensions, self.long).tolist() for _ in range(2))
        offset = self._int(self.long) - 1
        storage = self.value(depth + 1)
        if not sizes or 0 in sizes:
            return np.empty(0, np.float32)

        last = offset + sum((size - 1) * step for size, step in zip(sizes, strides, strict=True))
        is_storage = (
            isinstance(storage, np.ndarray) and storage.ndim == 1 and storage.flags.c_contiguous
        )
        # Bounding the count as well stops a stride of 0 from blowing up a small file.
        if (
            not is_storage
            or min(offset, *sizes, *strides) < 0
            or max(last + 1, math.prod(sizes)) > len(storage)
        ):
            raise ValueError("a tensor lies outside its storage")
        byte_strides = [stride * storage.itemsize for stride in strides]
        return np.lib.stride_tricks.as_strided(
            storage[offset:], sizes, byte_strides, writeable=False
        )


class _AsciiReader(_Reader):
    def numbers(self, count: int, dtype: str) -> np.ndarray:
        if count == 0:
            return np.empty(0, dtype)
        if np.dtype(dtype).itemsize == 1:  # Raw bytes, which may hold spaces and newlines.
            return np.frombuffer(self.take(count + 1)[:-1], dtype)
        words = self.take(self.content.find(b"\n", self.position) + 1 - self.position).split()
        if len(words) != count:
            raise ValueError(f"a line holds {len(words)} numbers instead of {count}")
        parse = float if np.dtype(dtype).kind == "f" else int
        with np.errstate(over="ignore"):
            return np.array([parse(word) for word in words], dtype)
