"""Every error that bad input or a broken set-up raises. A message names cause and remedy."""

from stereo._secrets import without_secrets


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
