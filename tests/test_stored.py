"""Files that an earlier release wrote still work. If one fails, mend the reader, never the file."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch

from stereo.datasets import open_dataset
from stereo.datasets.layouts import preprocessed
from stereo.models import weights
from stereo.models.learned.widening import renamed
from tests.commands import succeed
from tests.models.small import read_provenance
from tests.stored import FOLDERS, STEPS, newest, output, training


def each_stored(pattern):
    paths = [path for folder in FOLDERS for path in sorted(folder.glob(pattern))]
    return pytest.mark.parametrize("stored", paths, ids=lambda p: f"{p.parent.name}-{p.stem}")


def read(path):
    return weights.decode_safetensors(path.read_bytes(), path)


def test_the_versions_that_are_written_today_are_stored():
    manifest = json.loads((newest("preprocessed") / "manifest.json").read_text())
    assert manifest["version"] == preprocessed.VERSION
    for name in ("learned.safetensors", "learned.checkpoint"):
        assert read(newest(name))[1]["format_version"] == str(weights.NEWEST_VERSION)


@each_stored("*.safetensors")
def test_weights_give_what_they_gave(stored):
    recorded = np.load(stored.with_name("outputs.npz"))[stored.stem]
    np.testing.assert_allclose(output(stored.stem, stored.parent), recorded, atol=1e-4)
    provenance = read_provenance(stored)
    assert (provenance.training_data, provenance.licence) == ("nothing", "MIT")


@each_stored("*.checkpoint")
def test_a_checkpoint_resumes_and_finishes(stored, tmp_path):
    tensors, metadata = read(stored)
    shutil.copy(stored, tmp_path / "whole.checkpoint")
    # A reader that lost the optimisers' state would finish too, but as this one does.
    blanked = {name: t * 0 if name.startswith("optimizers.") else t for name, t in tensors.items()}
    safetensors.torch.save_file(blanked, tmp_path / "blanked.checkpoint", metadata)

    network = {
        k.removeprefix("network."): t for k, t in tensors.items() if k.startswith("network.")
    }
    stopped, finished = renamed(network), []
    for name in ("whole", "blanked"):
        out = tmp_path / f"{name}.safetensors"
        resumed = succeed(*training(stored.stem, stored.parent, out), "--resume")
        assert "Warning" not in resumed.stderr
        assert read(out)[0].keys() == stopped.keys()
        log = out.with_suffix(".log.jsonl").read_text().splitlines()
        steps = [json.loads(line)["step"] for line in log]
        # The checkpoint's step also counts the one step of learned's descriptors.
        done = int(metadata["step"]) - (stored.stem == "learned")
        assert done < steps[0] <= steps[-1] == STEPS
        finished.append(read(out)[0])
    assert any(not finished[0][name].equal(finished[1][name]) for name in finished[0])


@each_stored("preprocessed")
def test_preprocessed_data_reads_as_it_was_written(stored):
    dataset = open_dataset(stored)
    (trained_on,), (held_out,), (test,) = (
        dataset.pairs,
        dataset.validation_pairs,
        dataset.test_pairs,
    )
    assert (trained_on.name, held_out.name, test.name) == ("000001_10", "000000_10", "000000_10")
    assert trained_on.default_disp_max() == 192
    assert test.read_views()[0].shape == (4, 8)

    left, right, truth = trained_on.read_all()
    np.testing.assert_allclose(left[:, 5:], right[:, :-5], atol=1e-5)
    expected = np.full((16, 24), np.nan)
    expected[::4, ::2] = 5
    np.testing.assert_array_equal(truth.disparity, expected)
    expected[:, :6] = np.nan  # Their matches are out of frame.
    np.testing.assert_array_equal(truth.visible, np.isfinite(expected))
