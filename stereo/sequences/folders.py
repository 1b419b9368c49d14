"""Sequences in image files: what a folder or a glob stands for, and which files are partners.

Partners are found by name or by time stamp. Never by position: one gap would shift them all.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from stereo.errors import FileError, InputError
from stereo.io.files import exists, normalized, resolved
from stereo.io.images import HEIC_SUFFIXES, IMAGE_SUFFIXES
from stereo.sequences.frames import (
    DriftWatch,
    Frame,
    check_synchronised,
    frame_period,
    pair_by_time,
)

_WILDCARD = re.compile(r"(\*\*/|\*|\?|\[[^/]+?\])")
_SIDE = re.compile(
    r"(?i:left|right|cam(?:era)?[-_]?\d)|(?<![a-zA-Z])[lr](?![a-z])|(?<![A-Z])[LR](?![a-zA-Z])"
)
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
# Seconds with a fraction, or a number too long to be a count.
_STAMP = re.compile(r"(?<!\d)(?:[12]\d{9}_\d{3,}|\d+\.\d{3,}|0*(?P<whole>[1-9]\d{9,18}))(?!\d)")
_TICKS_BY_DIGITS = {10: 1, 13: 10**3, 16: 10**6}  # In a second, for times since 1970.


class Entry(NamedTuple):
    path: Path
    name: str
    """The path from the folder, or from where the glob's wildcards begin, without extension."""
    wildcards: str
    """What the wildcards stand for in the name."""

    @property
    def seconds(self) -> float:
        """The time stamp in the file's name; NaN if it has none."""
        if not (stamp := _STAMP.search(self.path.stem)):
            return math.nan
        if digits := stamp["whole"]:
            return int(digits) / _TICKS_BY_DIGITS.get(len(digits), 10**9)
        return float(stamp[0].replace("_", "."))


# What partners may have in common. The rule that finds the most pairs applies.
_RULES: tuple[Callable[[Entry], str], ...] = (
    lambda entry: entry.name,
    lambda entry: normalized(entry.name),
    lambda entry: _LEADING_ZEROS.sub("", normalized(entry.wildcards)),
    lambda entry: _LEADING_ZEROS.sub("", _SIDE.sub("", normalized(entry.name))),
)


class FolderFrames:
    """Of a left and a right folder or glob, or of one whose images hold both views."""

    rate = 10.0  # Files state none.

    def __init__(
        self, sources: Sequence[Path], image_in: Callable[[Path], np.ndarray], tolerance: float
    ) -> None:
        sides = [list_images(source) for source in sources]
        moments: Sequence[tuple[Entry | None, ...]]
        if len(sides) == 1:
            moments = list(zip(sorted(sides[0], key=lambda entry: natural_order(entry.name))))
        else:
            moments = _partners(sides[0], sides[1], tolerance, sources)
        self._frames, drift = [], DriftWatch(tolerance)
        for moment in moments:
            entries = list(filter(None, moment))
            name, files = entries[0].name, tuple(entry.path for entry in entries)
            if None in moment:
                lone = f"{files[0]} has no partner in {sources[moment.index(None)]}."
                self._frames.append(Frame.broken(name, files, lone, is_paired=False))
            else:
                frame = Frame.of(name, files, files, image_in)
                self._frames.append(drift.checked(frame, entries[0].seconds, entries[-1].seconds))
        self.files = [entry.path for side in sides for entry in side]
        self.known_names = [frame.name for frame in self._frames if frame.is_paired]
        self.expected_count = len(self._frames)

    def __iter__(self) -> Iterator[Frame]:
        return iter(self._frames)


def is_listing(source: Path) -> bool:
    root, pattern = _split(source)
    return bool(_WILDCARD.search(pattern)) if pattern else root.is_dir()


def list_images(source: Path) -> list[Entry]:
    """Never empty. Hidden files, such as the `._` twins that macOS leaves, are passed over."""
    root, pattern = _split(source)
    pattern = f"{pattern}/*" if pattern.endswith("**") else pattern or "*"
    named_suffix = PurePosixPath(pattern).suffix.lower()
    try:
        next(root.iterdir(), None)  # Globbing takes a forbidden folder for an empty one.
        paths = sorted(root.glob(pattern))
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot list {source}: {error}. Check the path.") from error

    parts, entries = _regex(pattern), dict[str, Entry]()
    for path in paths:
        relative, suffix = path.relative_to(root), path.suffix.lower()
        is_image = suffix in IMAGE_SUFFIXES or (suffix and suffix == named_suffix)
        if not is_image or path.is_dir() or any(part[0] == "." for part in relative.parts):
            continue
        name = relative.with_suffix("").as_posix()
        if name in entries:
            raise InputError(
                f"{entries[name].path} and {path} would be the same frame. "
                f"Choose one kind with a glob, such as '{root / ('*' + path.suffix)}'."
            )
        match = parts.fullmatch(name)
        entries[name] = Entry(path, name, "/".join(match.groups()) if match else name)
    if not entries and (unread := [p for p in paths if p.suffix.lower() in HEIC_SUFFIXES]):
        raise InputError(f"{unread[0]} is HEIC, which is not read. Convert the images to PNG.")
    if not entries:
        raise InputError(
            f"There is no image in {source}. Give a folder that holds the images themselves, "
            "or a glob such as 'scenes/*/left.png'."
        )
    return list(entries.values())


def _split(source: Path) -> tuple[Path, str]:
    """The part that exists, whatever brackets its name has, and the pattern beneath it."""
    root = next(path for path in (source, *source.parents) if exists(path))
    return root, "/".join(source.parts[len(root.parts) :])


def _regex(pattern: str) -> re.Pattern[str]:
    """Matches a name that the glob found, with a group for each wildcard."""
    groups = {"**/": "(.*)", "*": "([^/]*)"}
    pieces = _WILDCARD.split(pattern.removesuffix(PurePosixPath(pattern).suffix))
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (groups.get(wildcard, "(.)") for wildcard in pieces[1::2])
    return re.compile("".join(pieces), re.IGNORECASE | re.DOTALL)


def _partners(
    left: Sequence[Entry], right: Sequence[Entry], tolerance: float, sources: Sequence[Path]
) -> list[tuple[Entry | None, Entry | None]]:
    """In natural order, with None for a missing partner. `tolerance` is for stamps, in seconds."""
    if twice := {resolved(entry.path) for entry in left} & {resolved(e.path) for e in right}:
        raise InputError(
            f"{min(twice)} is among both the left and the right images. "
            "Tell them apart with globs, such as --left '*_L.png' --right '*_R.png'."
        )
    keyed = ([{rule(e): e for e in side} for side in (left, right)] for rule in _RULES)
    unambiguous = [(a, b) for a, b in keyed if len(a) + len(b) == len(left) + len(right)]
    lefts, rights = max(unambiguous, key=lambda sides: len(sides[0].keys() & sides[1].keys()))
    count = len(lefts.keys() & rights.keys())
    if not any(math.isnan(entry.seconds) for entry in (*left, *right)):
        left, right = (sorted(side, key=lambda entry: entry.seconds) for side in (left, right))
        stamps = [entry.seconds for entry in left], [entry.seconds for entry in right]
        check_synchronised(*stamps, tolerance, sources)
        by_stamp = list(pair_by_time(left, right, min(tolerance, frame_period(*stamps) / 2)))
        if sum(map(all, by_stamp)) > count:
            return by_stamp
        if not count:
            raise InputError(
                f"No time stamps pair up: they begin with {left[0].path} and {right[0].path}. "
                "Partners must be within half a frame, and within any --sync-tolerance."
            )
    if not count:
        raise InputError(
            f"No names pair up: they begin with {left[0].path} and {right[0].path}. Give partners "
            "one name, or use globs whose wildcards cover the common part, such as 'a_*.png'."
        )
    return [(lefts.get(key), rights.get(key)) for key in sorted(lefts | rights, key=natural_order)]


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that puts 2 before 10."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
