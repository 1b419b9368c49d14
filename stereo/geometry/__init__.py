"""Calibration, rectification, depth and point clouds. Nothing here imports torch."""

# The command's choices stand here, so that `--help` need not import NumPy.
LENSES = ("pinhole", "fisheye")
METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001}
