"""What every command owes its user: inputs, folders and the terminal stay as they were."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stereo.cli import main
from stereo.evaluation import saving
from tests.commands import refusal, stereo, succeed
from tests.datasets import mock_data as mock

EVALUATE = "evaluate", "set", "--results", "maps"


@pytest.fixture(autouse=True)
def _a_set_and_its_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mock.scene(Path("set/trainingQ/Piano"))
    mock.results(Path("maps"), {"Piano": mock.SHIFT})
    Path("maps/Piano.txt").write_text("0.5")


@pytest.mark.parametrize("name", ["disp0GT.pfm", "calib.txt", "im1.png", "mask0nocc.png"])
@pytest.mark.parametrize(
    "line",
    ["evaluate set --csv", "evaluate set --report", "summarize set --json", "submit set --out"],
)
def test_no_file_of_a_data_set_is_replaced(line, name):
    assert "also an input" in refusal(*line.split(), f"set/trainingQ/Piano/{name}")


@pytest.mark.parametrize("name", ["Piano.pfm", "Piano.txt"])
def test_no_result_is_replaced(name):
    assert "also an input" in refusal(*EVALUATE, "--json", f"maps/{name}")


@pytest.mark.parametrize(
    "line", ["evaluate set", "summarize set", "score --estimate maps/Piano.pfm --truth z.pfm"]
)
def test_the_calibration_of_a_depth_truth_is_not_replaced(line):
    Path("rig.json").write_text("{}")
    words = *line.split(), "--truth-depth", "--calib", "rig.json", "--json", "rig.json"
    assert "also an input" in refusal(*words)


def test_truth_behind_a_link_is_not_replaced():
    mock.plain(Path("mine"), ["a"]).joinpath("truth").rename("elsewhere")
    Path("mine/truth").symlink_to("../elsewhere")
    assert "also an input" in refusal("evaluate", "mine", "--json", "elsewhere/a.pfm")


def test_scores_inside_a_set_are_replaced_unless_protected():
    for _ in range(2):
        succeed(*EVALUATE, "--csv", "set/scores.txt")
    Path("set/scores.txt").chmod(0o444)
    assert "write-protected" in refusal(*EVALUATE, "--csv", "set/scores.txt")


def test_scores_do_not_replace_a_saved_map():
    assert "named twice" in refusal(*EVALUATE, "--save", "out", "--json", "out/Piano.pfm")


def test_a_name_too_long_for_the_system_is_an_error_like_any_other():
    assert "a" * 300 in refusal("evaluate", "a" * 300)


def test_saving_into_the_current_folder(monkeypatch):
    Path("out").mkdir()
    monkeypatch.chdir("out")
    succeed("evaluate", "../set", "--results", "../maps", "--save", ".", "--json", "s.json")
    assert sorted(path.name for path in Path().iterdir()) == ["Piano.pfm", "s.json"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_partial_folder(monkeypatch, name):
    def be_signalled(*_):
        assert any(Path().glob(".stereo-*.partial"))
        signal.raise_signal(number)

    number = signal.Signals[name]
    before = signal.signal(number, signal.SIG_DFL)
    monkeypatch.setattr(saving.Saver, "keep", be_signalled)
    try:
        assert stereo(*EVALUATE, "--save", "out").exit_code == 128 + number
    finally:
        signal.signal(number, before)
    assert sorted(path.name for path in Path().iterdir()) == ["maps", "set"]


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize("redirection", ["2>&-", ""], ids=["closed", "reader has left"])
def test_the_work_goes_on_without_standard_error(monkeypatch, redirection):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    reader, writer = os.pipe()
    os.close(reader)
    line = "score --estimate maps/Piano.pfm --truth absent --truth maps/Piano.pfm"  # It warns.
    shell = ["sh", "-c", f'"$0" -m stereo {line} {redirection}', sys.executable]
    done = subprocess.run(shell, stdout=subprocess.PIPE, stderr=writer, text=True)
    os.close(writer)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "General measures")


@pytest.mark.skipif(os.name != "posix", reason="needs such names")
def test_control_characters_in_names_are_shown_and_not_obeyed(capsys):
    name, shown = "a\x1b]0;x\x07\r\n\x9b\u202eb", r"a\x1b]0;x\x07\r\n\x9b\u202eb"
    mock.plain(Path(name), [name, f"{name}2"])
    mock.results(Path("maps"), {name: mock.SHIFT})
    line = "evaluate", name, "--results", "maps"
    for words in (line, (*line, "--skip-broken", "--per-pair"), (*line, name)):
        with pytest.raises(SystemExit):
            main(words, color=False)
        text = "".join(capsys.readouterr())
        assert shown in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("submit set --out s.zip --results absent --results=maps", "--results"),
        ("evaluate set --results maps --results=maps", None),
        ("predict --method census --method learned", "--method"),
        ("predict --checks --no-checks", "--checks/--no-checks"),
        ("predict --set p1=1 --set p1=2", "--set p1"),
        ("preprocess kitti absent --out a --out b", "--out"),
        ("mc-cnn kitti ad -pi1 1 -pi1 2", "-pi1"),
        ("predict --set p1=1 --set p2=2 --calib a --calib b --vertical --vertical", None),
    ],
)
def test_an_option_given_twice_gets_a_warning(line, option):
    warnings = [text for text in stereo(*line.split()).stderr.splitlines() if "once" in text]
    expected = f"Warning: {option} is given more than once. Only the last counts."
    assert warnings == [expected] * bool(option)
