"""Every error that bad input or a broken set-up raises. A message names cause and remedy."""

import re

# A URL reaches a message in many forms: in quotes, without its scheme, or as a path, which has lost
# one of its two slashes. So patterns work on whole messages. urlsplit would not do, since people
# leave the /, # or blank in a password unescaped.
_SCHEME = r"\b[a-zA-Z][a-zA-Z0-9+.-]{1,15}:[/\\]{1,2}"  # One letter would be a drive.
_USER = r"[^\s:/\\\[]{0,100}"  # A bracket starts an IPv6 address.
_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # With an @ after a ? or =, it is open whether login or parameters hold the secret.
        (rf"({_SCHEME})\S*?[?=]\S*@\S*", r"\1..."),
        (rf"({_SCHEME})\S*@", r"\1"),
        # A password with blanks. Digits alone after the colon are a port.
        (rf"({_SCHEME}){_USER}:(?!\d*[/\\]|\d+\W*(?:\s|$))[^@\n]{{0,100}}@(?:\S*@)?", r"\1"),
        # A login that a message has cut short before its @.
        (rf"({_SCHEME}){_USER}:(?!\d*[/\\]|\d*\W*(?:\s|$))[^\s'\"]+", r"\1..."),
        (rf"({_SCHEME}[^\s?=#]*[?=#])[^\s'\"]+", r"\1..."),
        # Without a scheme.
        (r"[\w.%+-]{1,100}:(?![/\\])\S+@", "...@"),
        # The same with blanks in the password, if an address follows the @.
        (r"[\w.%+-]{2,100}:(?![/\\\s]|\d+\b)[^@\n]{1,100}@(?=[\w.-]+[:/]|\d+\.\d)", "...@"),
        (r"(?i)([?&/_](?:pass(?:word|wd)?|pwd|token|key|auth|secret)=)[^\s'\"]+", r"\1..."),
    )
]


class StereoError(Exception):
    """Base class: catch this to handle whatever the library refuses."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_secrets(message))  # Any name in a message may be a camera's URL.


class InputError(StereoError, ValueError):
    """An argument has a wrong value or shape, or a file has wrong content."""


class BudgetError(InputError):
    """The work does not fit into the memory that it may use."""


class InputTypeError(StereoError, TypeError):
    """An argument has a wrong type or dtype."""


class FileError(StereoError, OSError):
    """A file or folder cannot be found, read or written."""


class DeviceError(StereoError, RuntimeError):
    """The GPU is absent, cannot run our kernels, or has too little memory."""


class DependencyError(StereoError, ImportError):
    """A package or system library is missing."""


def without_secrets(text: str) -> str:
    """The text without the user, the password and the parameters of any URL in it."""
    for pattern, replacement in _REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return text
