"""One recipe a method. This index imports none of them, so the command's help stays instant."""

METHODS = {
    "learned": "learned",
    "census": "census",
    "mc-cnn-fast": "mc_cnn_fast",
    "mc-cnn-census": "mc_cnn_census",
    "mc-cnn-ad": "mc_cnn_ad",
}
DEFAULT_METHOD = "learned"
PRESETS = ("kitti2012", "kitti2015", "middlebury")
