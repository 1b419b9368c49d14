"""Settings for the whole process, which a command may make and a library must not."""

import atexit
import gc
import os
from pathlib import Path


def tune_process() -> None:
    """Call before torch is imported. Together these save a third of a prediction on the CPU."""
    # Volumes are large and short-lived, so faulting in their 4 KiB pages rivals the arithmetic.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Importing torch makes a million objects that never die. Searching them for cycles is waste.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def share_cores() -> None:
    """Call before torch is imported, if other threads will compete with its own for the cores."""
    # Else its threads spin at every op, while the one that they wait for has no core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
