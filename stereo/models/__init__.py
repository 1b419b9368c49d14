"""One torch module a method. This index imports none, so the command's help stays instant."""

METHODS = {
    "learned": "learned.model:Learned",
    "census": "census:Census",
    "mc-cnn-fast": "mc_cnn.patch_networks:McCnnFast",
    "mc-cnn-accurate": "mc_cnn.patch_networks:McCnnAccurate",
    "mc-cnn-census": "mc_cnn.stereo_method:McCnnCensus",
    "mc-cnn-ad": "mc_cnn.stereo_method:McCnnAd",
    "resmatch-fast": "mc_cnn.patch_networks:ResMatchFast",
    "resmatch-accurate": "mc_cnn.patch_networks:ResMatchAccurate",
    "resmatch-hybrid": "mc_cnn.patch_networks:ResMatchHybrid",
}
_WITHOUT_NETWORK = ("census", "mc-cnn-census", "mc-cnn-ad")
TRAINED_METHODS = [name for name in METHODS if name not in _WITHOUT_NETWORK]
DEFAULT_METHOD = "learned"
PRESETS = ("kitti2012", "kitti2015", "middlebury", "fast", "balanced", "best")
