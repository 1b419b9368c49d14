"""CUDA and Numba forms of the learned method's stages. Importing this adds them to their stages.

Each gives what the stage's plain function gives, up to rounding. A configuration that a form does
not serve runs in torch.
"""

from stereo.models.learned.accelerated import candidates, maps, plane_fit, winners  # noqa: F401
from stereo.models.learned.accelerated.refiner import pack

__all__ = ["pack"]
