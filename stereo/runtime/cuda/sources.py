"""Reads the kernel files: their text, their variants and each kernel's parameters.

A file with the line `// Scalar: float half` is built once for each type named there, and one with
the line `// Size: 4 8` once for each number. `FROM_PYTHON(stereo.ops.filters, ROWS);` declares that
module's constants, so that a number which both sides need stands once. Every kernel is made to
begin with `await_earlier_kernel()`, since the launcher may start it early.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from stereo.io.files import CUDA_SOURCES

_VARIANTS = re.compile(r"^// (Scalar|Size): (.+)$", re.MULTILINE)
_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
_FROM_PYTHON = re.compile(r"^FROM_PYTHON\(([^)]+)\);", re.MULTILINE)
_KERNEL = re.compile(r"^KERNEL\s+(?:__launch_bounds__\([^)]*\)\s+)?(\w+)\(([^)]*)\)", re.MULTILINE)
_KERNEL_HEAD = re.compile(_KERNEL.pattern + r"\s*\{", re.MULTILINE)
_PARAMETER = re.compile(r"(?:const\s+)?(\w+)(\*?)\s+(?:__restrict__\s+)?(\w+)")


class Parameter(NamedTuple):
    name: str
    type: str
    is_pointer: bool


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @property
    def variants(self) -> list[str]:
        declared = _VARIANTS.search(self.text)
        return declared[2].split() if declared else ["float"]

    def macros(self, variant: str) -> dict[str, str]:
        declared = _VARIANTS.search(self.text)
        return {"SCALAR": "float", declared[1].upper() if declared else "SCALAR": variant}

    @property
    def kernels(self) -> dict[str, list[Parameter]]:
        return {
            kernel: [
                Parameter(name, kind, bool(star))
                for kind, star, name in _PARAMETER.findall(parameters)
            ]
            for kernel, parameters in _KERNEL.findall(self.text)
        }


@cache
def read_source(name: str) -> Source:
    return Source(name, _read(f"{name}.cu"))


def read_headers(text: str) -> dict[str, str]:
    """Those that a file includes, directly or not."""
    headers: dict[str, str] = {}
    for name in _INCLUDE.findall(text):
        headers |= {name: _read(name)} | read_headers(_read(name))
    return headers


@cache
def _read(name: str) -> str:
    text = _FROM_PYTHON.sub(_declarations, (CUDA_SOURCES / name).read_text(encoding="utf-8"))
    return _KERNEL_HEAD.sub(r"\g<0> if (!await_earlier_kernel()) return;", text)


def _declarations(directive: re.Match[str]) -> str:
    """On as many lines as the directive took, so that the compiler's line numbers hold."""
    module, *names = directive[1].replace(",", " ").split()
    declared = (_declare(name, getattr(import_module(module), name)) for name in names)
    return " ".join(declared) + "\n" * directive[0].count("\n")


def _declare(name: str, value: Any) -> str:
    if hasattr(value, "__members__"):  # An IntEnum.
        members = (f"{key} = {int(each)}" for key, each in value.__members__.items())
        return f"enum {name} {{ {', '.join(members)} }};"
    return f"constexpr {type(value).__name__} {name} = {value!r};"


def all_builds() -> list[tuple[Source, str]]:
    """Every kernel file with each of its variants."""
    sources = [read_source(f"{p.parent.name}/{p.stem}") for p in sorted(CUDA_SOURCES.rglob("*.cu"))]
    return [(source, variant) for source in sources for variant in source.variants]
