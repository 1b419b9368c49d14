import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from stereo import write_disparity
from stereo.models.learned.model import Learned
from stereo.models.loading import find_model
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork
from tests.commands import succeed
from tests.datasets import mock_data as mock
from tests.models.small import PATCH_METHODS, lively, saved, small_sizes
from tests.stored import ARCHITECTURES, DISPARITIES, RUNS, output, training

SHAPE = 16, 24


def store_preprocessed(folder, scratch):
    mock.kitti(scratch / "training", [SHAPE] * 2)
    mock.kitti(scratch / "testing", [(4, 8)], truths=())
    truth = mock.constant(np.nan, SHAPE)
    truth[::4, ::2] = mock.SHIFT
    for path in scratch.glob("training/disp_noc_0/*"):
        write_disparity(path, truth)
    succeed("preprocess", "kitti", scratch, "--out", folder / "preprocessed", "--hold-out", 1)


def store_networks(folder):
    torch.manual_seed(0)
    networks = [
        Learned(descriptor_channels=4, refiner_channels=12),
        GlobalDisparityNetwork(DISPARITIES),
    ]
    for method in PATCH_METHODS:
        sizes = {name: min(size, 6) for name, size in small_sizes(method).items()}
        networks.append(find_model(method)(**sizes))
    for network in networks:
        for name, parameter in lively(network).named_parameters():
            if name.endswith("bias"):  # Above 0, so that no narrow layer is dead.
                torch.nn.init.uniform_(parameter, 0.05, 0.2)
        saved(network, folder)
    np.savez(folder / "outputs.npz", **{name: output(name, folder) for name in ARCHITECTURES})


def store_checkpoints(folder, scratch):
    for run in RUNS:
        out, name = scratch / f"{run}.safetensors", f"{run}.checkpoint"
        succeed(*training(run, folder, out), "--time-limit", 0)
        if run == "learned":  # On into its last phase.
            succeed(*training(run, folder, out), "--time-limit", 0, "--resume")
        (folder / name).write_bytes((scratch / name).read_bytes())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        store_preprocessed(folder, Path(scratch))
        store_networks(folder)
        store_checkpoints(folder, Path(scratch))
