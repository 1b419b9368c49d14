"""Benchmark folders as lists of pairs, and their preprocessing for training."""

from stereo.datasets.discovery import files_of, find_datasets, open_dataset
from stereo.datasets.pairs import Dataset, Pair, Truth

__all__ = ["Dataset", "Pair", "Truth", "files_of", "find_datasets", "open_dataset"]
