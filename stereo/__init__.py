"""Disparity from a rectified stereo pair, on the GPU or the CPU.

>>> result = stereo.predict("left.png", "right.png", disp_max=64)
>>> stereo.write_disparity("disparity.pfm", result.disparity)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stereo.errors import StereoError

if TYPE_CHECKING:
    from stereo import ops
    from stereo.calibrating import calibrate
    from stereo.datasets.tensors import open_dataset
    from stereo.evaluation.api import evaluate, write_submission
    from stereo.evaluation.maps import score
    from stereo.geometry.calibration import Calibration
    from stereo.geometry.reading import read_calibration
    from stereo.io.clouds import write_cloud
    from stereo.io.disparity import read_disparity, write_disparity
    from stereo.matcher import Matcher, predict
    from stereo.models.loading import load_model, save_model
    from stereo.pipeline import Pipeline
    from stereo.result import Result, Status
    from stereo.training.adaptation.adapting import adapt
    from stereo.training.generated import generated_dataset

__version__ = "0.1.0"
__all__ = [
    "Calibration",
    "Matcher",
    "Pipeline",
    "Result",
    "Status",
    "StereoError",
    "adapt",
    "calibrate",
    "evaluate",
    "generated_dataset",
    "load_model",
    "open_dataset",
    "ops",
    "predict",
    "read_calibration",
    "read_disparity",
    "save_model",
    "score",
    "write_cloud",
    "write_disparity",
    "write_submission",
]

# Imported on first use: torch takes seconds to load, and `stereo --help` must not wait for it.
_HOMES = {
    "Calibration": "geometry.calibration",
    "Matcher": "matcher",
    "Pipeline": "pipeline",
    "Result": "result",
    "Status": "result",
    "adapt": "training.adaptation.adapting",
    "calibrate": "calibrating",
    "evaluate": "evaluation.api",
    "generated_dataset": "training.generated",
    "load_model": "models.loading",
    "open_dataset": "datasets.tensors",
    "predict": "matcher",
    "read_calibration": "geometry.reading",
    "read_disparity": "io.disparity",
    "save_model": "models.loading",
    "score": "evaluation.maps",
    "write_cloud": "io.clouds",
    "write_disparity": "io.disparity",
    "write_submission": "evaluation.api",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("stereo.ops")
    if name in _HOMES:
        return getattr(import_module(f"stereo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'stereo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
