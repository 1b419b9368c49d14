"""Reading with clear errors, and writing that never leaves half a file or harms an old one."""

import os
import re
import secrets
import shutil
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from stereo.errors import FileError, InputError, InputTypeError, StereoError

AnyPath = str | os.PathLike[str]

_LONGEST_STEM = 230  # Bytes. A name may have 255.
LITTER = ("__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information", ".DS_Store")
"""What systems leave in a folder."""

# A wheel carries kernels, weights and samples inside the package; a checkout keeps them beside it.
_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent
CUDA_SOURCES = _ROOT / "cuda"
NETS = _ROOT / "nets"
SAMPLES = _ROOT / "samples"


class ReadOptions(NamedTuple):
    """What a user can say about input files that the files do not say themselves."""

    nodata: float | None = None
    """A stored value that marks pixels without data, beside that of a GDAL_NODATA tag."""
    truth_scale: float | None = None
    """What a truth file holds for one pixel of disparity, if not its format's usual value."""
    ignore_orientation: bool = False
    """Take the pixels as they are stored, whatever the EXIF orientation."""
    truth_depth: Any = None
    """A `DepthTruth`, if truth files hold depth. `truth_scale` is then their value for a metre."""


AS_TAGGED = ReadOptions()


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, False for a name that is too long or in a forbidden folder."""
    return os.path.exists(path)  # noqa: PTH110


def resolved(path: Path) -> Path:
    """Unlike `Path.resolve`, leaves a loop of links for reading or writing to report."""
    return Path(os.path.realpath(path))


def normalized(name: str) -> str:
    """For comparing names: macOS keeps an accent apart from its letter, and others do not."""
    return unicodedata.normalize("NFC", name)


def as_stored(path: Path) -> Path:
    """The file of that name, be its extension in upper case or its accents decomposed."""
    stems = (path.stem, normalized(path.stem), unicodedata.normalize("NFD", path.stem))
    suffixes = (path.suffix, path.suffix.lower(), path.suffix.upper(), path.suffix.title())
    names = dict.fromkeys(stem + suffix for stem in stems for suffix in suffixes)
    return next(filter(exists, (path.parent / name for name in names)), path)


def unused_names(stem: str, *endings: str) -> list[Path]:
    """Numbered if need be: names that the user did not choose must not replace a result."""
    folder, name = os.path.split(stem)
    name = os.fsencode(name)[:_LONGEST_STEM].decode(errors="ignore")
    numbers = (f"-{number}" if number > 1 else "" for number in count(1))
    choices = ([Path(folder, name + end.replace(".", f"{n}.")) for end in endings] for n in numbers)
    return next(names for names in choices if not any(map(os.path.lexists, names)))


def read_bytes(path: AnyPath, limit: int = -1) -> bytes:
    """The content of a file that exists and is not empty, or its first `limit` bytes."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"Expected the path of a file, not {type(path).__name__}.")
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(limit)
    except OSError as error:  # Not chained: it would repeat the name, which may hold a password.
        reason = "it is a folder" if os.path.isdir(path) else _reason(error)  # noqa: PTH112
        raise FileError(f"Cannot read {path}: {reason}. Check the path.") from None
    if not content:
        raise InputError(f"{path} is empty. Copy or save it again.")
    return content


def read_text(path: AnyPath) -> str:
    """The content of a UTF-8 file, with or without a byte order mark."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def check_suffix(path: AnyPath, suffixes: Collection[str], kind: str) -> str:
    """The extension in lower case, if it is that of a `kind` of format."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        choices = ("one of " if len(suffixes) > 1 else "") + ", ".join(suffixes)
        raise InputError(f"{path} names no {kind} format. End it with {choices}.")
    return suffix


def check_writable(path: AnyPath) -> Path:
    """Refuse a place where no file can be put, so that callers can fail before long work.

    Gives that place, with its links followed.
    """
    _refuse_stream(path := Path(path))
    with reporting_write_errors(path):
        if path.exists():
            if not path.is_file():
                raise OSError(0, f"it is {'a folder' if path.is_dir() else 'not an ordinary file'}")
            # The rename would pass over the file's mode, and so does os.access for root.
            if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
                raise OSError(0, "it is write-protected")
        target = resolved(path)
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir():
            raise OSError(0, f"{folder} is not a folder")
        if not os.access(folder, os.W_OK):
            raise OSError(0, f"{folder} is read-only")
    return target


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output that cannot be written, or would replace an input or another output."""
    paths = list(filter(None, outputs))
    for path in paths:
        check_writable(path)
    check_distinct(paths, inputs)


def check_distinct(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """`inputs` is gone through only if an output exists, so it may be slow to list."""
    named: dict[object, Path] = {}
    for path in outputs:
        if (identity := _identity(path)) in named:
            raise InputError(f"{path} is named twice. Give each output a file of its own.")
        named[identity] = path
    for path in filter(None, inputs if any(map(exists, named.values())) else ()):
        if output := named.get(_identity(path)):
            raise InputError(
                f"{output} is named twice: it is also an input. Give the output another name."
            )


def _identity(path: Path) -> object:
    """The same under each name of a file: through links, and where case or accents do not count."""
    try:
        status = path.stat()
    except OSError:
        return resolved(path)
    return (status.st_dev, status.st_ino) if status.st_ino else resolved(path)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file aside and only then rename them all, so that a failure touches none."""
    with ExitStack() as renames:
        for path, content in contents.items():
            renames.enter_context(staged_file(path)).write_bytes(content)


@contextmanager
def staged_file(path: AnyPath) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends without an error."""
    target = check_writable(path)
    with reporting_write_errors(Path(path)), _stage_in(target.parent) as stage:
        yield stage
        with suppress(OSError):  # There may be no old file, and some file systems have no modes.
            shutil.copymode(target, stage)
        stage.replace(target)


@contextmanager
def staged_folder(path: AnyPath) -> Iterator[Path]:
    """Yield a folder to fill, whose content `path` gets if the block ends without an error."""
    path = Path(path)
    _refuse_stream(path)
    with reporting_write_errors(path):
        target = resolved(path)
        is_new = not target.exists()
        if not (is_new or _is_empty_folder(target)):
            raise FileError(f"{path} exists and is not an empty folder. Remove it or name another.")
        # A folder that exists stays: it may be a mount or the current one, and has its own rights.
        with _stage_in(target.parent if is_new else target) as stage:
            stage.mkdir()
            yield stage
            if is_new:
                stage.rename(target)
            else:
                for entry in list(stage.iterdir()):
                    entry.rename(target / entry.name)


def _is_empty_folder(path: Path) -> bool:
    """But for litter, and for the stage of a run that was killed."""
    return path.is_dir() and all(
        entry.name in LITTER or entry.match(".stereo-*.partial") for entry in path.iterdir()
    )


def _refuse_stream(path: Path) -> None:
    """Nobody who names standard output or a URL expects a file or folder of that name."""
    if re.match(r"[\s'\"]*[a-zA-Z][\w+.-]+:/|[^/]{2,}:[^/]+@[^/]+/", path.as_posix()):
        raise InputError(f"Cannot write to {path}, which is a URL. Name a file or folder.")
    if path.parts[:1] == ("-",):
        raise InputError("Cannot write to - (standard output). Name a file or folder.")


@contextmanager
def _stage_in(folder: Path) -> Iterator[Path]:
    """Yield an unused name in the folder, and then remove whatever has it."""
    folder.mkdir(parents=True, exist_ok=True)
    # Not tempfile: what it creates only the owner can read.
    stage = folder / f".stereo-{secrets.token_hex(8)}.partial"
    try:
        yield stage
    finally:
        if exists(stage):
            shutil.rmtree(stage, ignore_errors=True)
            with suppress(OSError):
                stage.unlink()


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except StereoError:
        raise
    except OSError as error:
        raise FileError(f"Cannot write {path}: {_reason(error)}. Choose another place.") from None


def _reason(error: OSError) -> str:
    reason = error.strerror or str(error)
    return reason[:1].lower() + reason[1:]
