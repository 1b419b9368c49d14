import re
import runpy

import cv2
import numpy as np
from click.testing import CliRunner

import stereo
from tests.conftest import REPOSITORY
from tests.pairs import sample


def run_small_network(*arguments):
    main = runpy.run_path(str(REPOSITORY / "docs/examples/small_network.py"))["main"]
    return CliRunner().invoke(main, arguments, catch_exceptions=False).output


def test_the_small_network_learns_and_is_scored_beside_census(tmp_path):
    left, right, truth = (array[200:246, 200:390] for array in sample())
    cv2.imwrite(str(tmp_path / "left.png"), left)
    cv2.imwrite(str(tmp_path / "right.png"), right)
    np.save(tmp_path / "truth.npy", truth)

    output = run_small_network(str(tmp_path), str(tmp_path), "--steps", "20")
    first, last = map(float, re.findall(r"loss (\S+)", output))
    assert last < first / 2
    assert re.search(r"mine.*\d\.\d", output)
    assert re.search(r"census.*\d\.\d", output)


def test_the_small_network_needs_no_data(monkeypatch):
    generated, made = stereo.generated_dataset, []

    def smaller(size, *arguments, **options):
        made.append(generated((64, 32), *arguments, **options))
        return made[0]

    monkeypatch.setattr(stereo, "generated_dataset", smaller)
    output = run_small_network("--steps", "3")
    assert len(made[0]) == 3
    assert re.search(r"step 2: loss \d", output)
    assert re.search(r"mine.*\d\.\d", output)
