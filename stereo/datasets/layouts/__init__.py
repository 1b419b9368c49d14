"""One module a layout. This one lists their folders.

A layout has `recognize(folder, root)`, which gives the pairs of that one folder, or None. `root` is
where the search began. Parts that agree in kind, root and resolution make up one data set.
"""

from collections.abc import Collection
from pathlib import Path

from stereo.errors import FileError, InputError
from stereo.io.files import LITTER, as_stored, normalized


def entries(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without what systems leave there; nothing if it is absent."""
    try:
        found = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise FileError(f"Cannot list {folder}: {error.strerror}. Check its rights.") from error
    return [path for path in found if not path.name.startswith(".") and path.name not in LITTER]


def files_by_stem(
    folder: Path, suffixes: Collection[str], stems: Collection[str] | None = None
) -> dict[str, Path]:
    """The folder's files with one of these extensions, by their name without it."""
    files: dict[str, Path] = {}
    for path in entries(folder):
        stem = normalized(path.stem)
        if path.suffix.lower() in suffixes and (stems is None or stem in stems):
            if stem in files:
                raise InputError(f"Both {files[stem]} and {path} exist. Keep one of them.")
            files[stem] = path
    return files


def first_existing(*paths: Path) -> Path:
    """The first path that exists; else the first of all, for an error to name."""
    return next((path for path in map(as_stored, paths) if path.exists()), paths[0])
