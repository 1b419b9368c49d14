"""One module a layout.

Each has `recognize(folder, root)`, which gives the pairs of that one folder, or None. `root` is
where the search began. Parts that agree in kind, root and resolution make up one data set.
"""

from stereo.datasets.layouts import (
    kitti,
    mc_cnn,
    middlebury,
    middlebury_early,
    plain,
    preprocessed,
    sceneflow,
)

# Where files look alike, the more particular layout comes first.
RECOGNIZERS = (
    preprocessed.recognize,
    mc_cnn.recognize_kitti,
    mc_cnn.recognize_middlebury,
    kitti.recognize,
    middlebury.recognize_eth3d,
    middlebury_early.recognize,
    middlebury.recognize,
    sceneflow.recognize,
    plain.recognize_foreign,
    plain.recognize,
)
