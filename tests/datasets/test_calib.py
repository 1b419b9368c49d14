import pytest

from stereo import StereoError
from stereo.datasets.truth import read_calib


@pytest.mark.parametrize(
    "text",
    [
        "cam0=[1 0 2; 0 1 3; 0 0 1]\nndisp=70\nisint=1\n",
        "\ufeffndisp=70\r\nisint=1",
        "# Pipes\n\n  isint = 1\rNDISP\t= 70.0  # levels\n",
    ],
)
def test_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "calib.txt").write_bytes(text.encode())
    assert read_calib(tmp_path / "calib.txt") == (70, True)


@pytest.mark.parametrize("text", ["width=3", "ndisp=", "ndisp=0", "ndisp=7,5", "ndisp=1\nndisp=2"])
def test_a_bad_bound_is_named(tmp_path, text):
    (tmp_path / "calib.txt").write_text(text)
    with pytest.raises(StereoError, match=r"calib\.txt .*ndisp"):
        read_calib(tmp_path / "calib.txt")
