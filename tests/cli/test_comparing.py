import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stereo.cli import scoring
from stereo.evaluation.estimates import ResultFiles
from tests.commands import refusal, stereo, succeed
from tests.datasets import mock_data as mock


@pytest.fixture(autouse=True)
def _a_set_and_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("Piano", "Pipes"):
        mock.scene(Path("set/trainingQ", name))
    mock.results(Path("right"), {"Piano": 5, "Pipes": 5})
    mock.results(Path("wrong"), {"Piano": 5, "Pipes": 9})


def methods_in(path):
    return json.loads(Path(path).read_text())["methods"]


def test_methods_and_folders_share_each_table_and_the_report():
    name = Path("wrong").rename("=a_&b").name
    files = "--json=j", "--csv=c", "--markdown=m", "--latex=l", "--report=r", "--save=maps"
    line = "evaluate set --results right --method census --per-pair --results"
    result = succeed(*line.split(), name, *files)
    (warning,) = result.stderr.strip().splitlines()  # rich 14.1 ends a bar with a blank line.
    assert f"0.556 times the estimate of {name} in" in warning
    names = ["census", "right", name]
    assert re.search(r"bad 2 \(%\) +\S+ +0.00 +50.00", result.stdout)
    assert re.search(r"Pipes +\S+ +0.00 +100.00", result.stdout)

    totals = {name: document["total"] for name, document in methods_in("j").items()}
    assert list(totals) == names
    assert [total["auc"] is None for total in totals.values()] == [False, True, True]
    rows = csv.DictReader(Path("c").read_text().splitlines())
    assert {row["method"] for row in rows} == {"census", "right", f"'{name}"}
    assert re.search(r"\| =a\\_\\&b +\| +50.00 \|", Path("m").read_text())
    assert re.search(r"& =a\\_\\&b +& +50.00 &", Path("l").read_text())
    captions = re.findall("<figcaption><b>(.*?)</b>", Path("r").read_text("utf-8"))
    assert captions == ["Left image, truth", "census", "right", "=a_&amp;b"] * 2

    succeed("evaluate", "set", "--results", "maps/a_-b", "--json=again")
    assert json.loads(Path("again").read_text())["total"] == totals[name]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "--method census --method mc-cnn-ad --preset kitti2012 --preset middlebury",
            {"census": {}, "mc-cnn-ad kitti2012": {"preset": "kitti2012"},
             "mc-cnn-ad middlebury": {"preset": "middlebury"}},
        ),
        (
            "--method census --method learned --set passes=1 --weights a/w.t7 --weights b/w.t7",
            {"census": {}} | {
                f"learned {path}": {"weights": path, "settings": {"passes": "1"}}
                for path in (Path("a/w.t7"), Path("b/w.t7"))
            },
        ),
        (
            "--method learned --method mc-cnn-ad --method learned --weights runs/w.t7",
            {"learned w": {"weights": Path("runs/w.t7")}, "mc-cnn-ad": {}},
        ),
    ],
)  # fmt: skip
def test_an_option_goes_to_the_methods_that_take_it(monkeypatch, line, expected):
    def note(matcher, kind):
        given.append(
            {key: matcher[key] for key in ("preset", "weights", "settings") if matcher[key]}
        )
        return ResultFiles(Path("right"))

    given = []
    monkeypatch.setattr(scoring, "method_run", note)
    succeed("evaluate", "set", *line.split(), "--json=j")
    assert dict(zip(methods_in("j"), given, strict=True)) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--method census --method mc-cnn-ad --set absent=1", "no setting 'absent'"),
        ("--method census --preset middlebury", "no preset 'middlebury'"),
        ("--results right --preset middlebury", "--preset has no effect"),
        ("--results right --save out --preview out/in", "two folders apart"),
        ("--results right --preview out --csv out/error/Piano.png", "named twice"),
        ("--results right --results wrong --latex wrong/Piano.pfm", "also an input"),
    ],
)
def test_refusals(line, message):
    assert message in refusal("evaluate", "set", *line.split())
    assert not Path("out").exists()


def test_a_pair_that_one_method_lacks_counts_for_none():
    Path("right/Pipes.pfm").unlink()
    line = "evaluate", "set", "--results", "wrong", "--results", "right"
    assert re.search("Pipes lacks right", stereo(*line).stderr)
    succeed(*line, "--skip-broken", "--json=j")
    assert methods_in("j")["wrong"]["total"]["scores"]["all"]["avgerr"] == 0


def test_middlebury_methods_in_one_folder():
    for scene in Path("set/trainingQ").iterdir():
        mock.results(scene, {"disp0ELAS": 5, "disp0SGM": 6})
    succeed("evaluate", "set", "--results=set", "--name=ELAS", "--name=SGM", "--json=j")
    errors = {name: d["total"]["scores"]["all"]["avgerr"] for name, d in methods_in("j").items()}
    assert errors == {"ELAS": 0, "SGM": 1}


def test_pictures_have_the_maps_size_and_the_truths_colours():
    succeed("evaluate", "set", "--results", "wrong", "--preview", "out")
    truth = "set/trainingQ/Pipes/disp0GT.pfm"
    succeed("score", "--estimate", "wrong/Pipes.pfm", "--truth", truth, "--error-map", "e.png")
    pictures = {p.as_posix(): np.asarray(Image.open(p)) for p in Path("out").rglob("*.png")}
    assert [picture.shape for picture in pictures.values()] == [(*mock.SHAPE, 3)] * 6
    assert (pictures["out/disparity/Piano.png"] == pictures["out/truth/Piano.png"]).all()
    assert (pictures["out/disparity/Pipes.png"] != pictures["out/truth/Pipes.png"]).any()
    assert pictures["out/error/Pipes.png"][0, [0, -1]].tolist() == [[127, 112, 72], [254, 224, 144]]
    assert Image.open("e.png").getcolors() == [(12 * 40, (254, 224, 144))]


def test_summarize_takes_methods_and_folders():
    line = "summarize set --method census --results wrong --json=j --markdown=m --latex=l"
    assert re.search(r"wrong +50.00 +50.00", succeed(*line.split()).stdout)
    census, wrong = (columns["Midd. 2 px"] for columns in methods_in("j").values())
    assert 0 <= census["auc"] <= census["error"] < wrong["error"] == 50
    assert wrong["auc"] is wrong["calibration_error"] is None
    assert re.search(r"\| wrong +\| +50.00 \| +50.00 \|", Path("m").read_text())
    assert r"bad pixels (\%)" in Path("l").read_text()
