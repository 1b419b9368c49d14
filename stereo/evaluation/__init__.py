"""Scores, reports and submissions. `comparison.compare` is the way through."""

# Here, so that the command's help can list them without importing NumPy.
BENCHMARK_NAMES = (
    "kitti2012", "kitti2015", "middeval3", "middlebury", "eth3d", "sceneflow", "plain",
)  # fmt: skip
