"""CUDA and Numba forms of the learned method's stages. Importing this adds them to their stages.

Each gives what the stage's plain function gives, up to rounding. A configuration that a form does
not serve runs in torch.
"""

from stereo.models.learned.accelerated import (  # noqa: F401
    candidates,
    maps,
    maps_cpu,
    plane_fit,
    winners,
)
from stereo.models.learned.accelerated.refiner import pack

__all__ = ["pack"]
