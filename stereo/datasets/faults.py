"""Naming the pairs that cannot be used, so that none drops out of a score unnoticed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stereo._utils.progress import listing
from stereo.datasets.model import Pair
from stereo.errors import FileError, InputError


class BrokenPairError(InputError):
    """One pair's files are missing or wrong; the other pairs may be fine."""


@contextmanager
def naming(pair: Pair, method: str | None = None) -> Iterator[None]:
    """Put the pair's name before any complaint about its files, or about a method's map."""
    try:
        yield
    except (InputError, FileError) as error:
        owner = f"{pair.name} of {method}" if method else pair.name
        raise BrokenPairError(f"Pair {owner}: {error}") from error


def check_present(needs: Iterable[tuple[Pair, Iterable[Path]]]) -> None:
    """Name every missing file at once, before long work begins."""
    missing = [
        f"{pair.name} lacks {path}" for pair, paths in needs for path in paths if not path.is_file()
    ]
    if missing:
        raise BrokenPairError(f"Files are missing. Restore or rename them:{listing(missing)}")
