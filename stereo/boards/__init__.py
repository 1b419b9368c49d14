"""Calibrating a rig from views of a calibration board. `run.py` is the way through."""

# Here, so that `--help` needs no OpenCV. Of two that fit alike, the earlier is taken.
MODEL_NAMES = ("five-coefficient", "fisheye", "rational")
# For each `lens` that a user may name, the models that are tried.
LENS_MODELS = {"pinhole": ("five-coefficient", "rational")} | {n: (n,) for n in MODEL_NAMES}
