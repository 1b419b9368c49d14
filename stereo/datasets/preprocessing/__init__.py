"""Preparing KITTI and Middlebury for training, as MC-CNN does."""

from stereo.datasets.preprocessing.run import Outcome, preprocess
from stereo.datasets.preprocessing.samples import Options

__all__ = ["Options", "Outcome", "preprocess"]
