"""Compiles the code that draws scenes while the GPU labels pairs.

That takes Numba a quarter of a minute on the first run, under the GIL. So another process does it,
and leaves the result in the kernel cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from stereo.training.scenes.sampling import draw_scenes


@contextmanager
def compiling_scenes() -> Iterator[None]:
    """On leaving, waits for the process. If that fails, the first step of training compiles."""
    path = [str(folder) for folder in sys.path]
    program = f"import sys; sys.path = {path!a}; import {__name__} as this; this.draw_a_scene()"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()


def draw_a_scene() -> None:
    draw_scenes(np.random.default_rng(0), 1, (64, 64), range(32), texture_count=48)
