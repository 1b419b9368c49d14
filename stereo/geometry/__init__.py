"""Calibration, rectification, depth and point clouds. Nothing here imports torch."""

# The command's choices stand here, so that `--help` need not import NumPy.
LENSES = ("pinhole", "fisheye")
METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001}
# The models that `stereo calibrate` fits. Of two that fit alike, the earlier is taken.
MODEL_NAMES = ("five-coefficient", "fisheye", "rational")
# For each `lens` that it takes, the models that are tried.
LENS_MODELS = {"pinhole": ("five-coefficient", "rational")} | {n: (n,) for n in MODEL_NAMES}
