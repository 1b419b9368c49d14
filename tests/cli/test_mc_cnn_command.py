import os
import signal
from dataclasses import asdict, fields
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch

from stereo import read_disparity
from stereo.cli.mc_cnn import actions
from stereo.cli.mc_cnn.flags import METHOD_FLAGS, TRAINING_FLAGS, Call
from stereo.cli.mc_cnn.translation import chosen_weights, device_of, plan_of, settings_of
from stereo.io.images import read_image
from stereo.models.mc_cnn.patch_networks import McCnnFast
from stereo.models.weights import load_network
from stereo.training import run as training
from stereo.training.published.plan import PublishedSettings
from tests.commands import refusal, stereo, succeed
from tests.datasets import mock_data as mock
from tests.models.small import read_provenance, saved, small_network
from tests.pairs import bad_percent

SMALL = "-l1 2 -fm 8 -bs 32"
STAGES = "aggregations_before sgm_passes aggregations_after fill_occlusions fill_mismatches "
STAGES += "subpixel median blur"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(command, *more):
    """What follows the echo of the arguments."""
    echo, *rest = succeed("mc-cnn", *command.split(), *more).stdout.splitlines()
    assert echo == " ".join(map(str, (command, *more, "")))
    return rest


def call(command):
    dataset, arch, *words = command.split()
    return Call.parse(dataset, arch, ["-a", "time", *words])


def test_the_released_network_gives_the_recorded_map(data):
    """On a strip, away from whose edges the map is that of the whole pair."""
    for name in ("L", "R"):
        view = read_image(data(f"mc-cnn/kitti{name}.png"))
        mock.save_image(Path(f"{name}.png"), view[-64:])
    network = data("mc-cnn/net_kitti_fast_-a_train_all.t7")
    lines("kitti fast -a predict -left L.png -right R.png -disp_max 70 -net_fname", network)
    recorded = read_disparity(data("mc-cnn/kitti_fast_disp.png"))[-32:]
    assert bad_percent(np.fromfile("disp.bin", "<f4").reshape(64, -1)[-32:], recorded, 1) < 3


def test_predict_writes_both_volumes_and_the_map():
    mock.save_views(Path("l.png"), Path("r.png"))
    printed = lines("kitti ad -a predict -left l.png -right r.png -disp_max 7 -sm_terminate cnn")
    assert printed == [
        "Writing right.bin, 1 x 7 x 12 x 40",
        "Writing left.bin, 1 x 7 x 12 x 40",
        "Writing disp.bin, 1 x 1 x 12 x 40",
    ]
    left, right = (np.fromfile(f"{v}.bin", "<f4").reshape(7, 12, 40) for v in ("left", "right"))
    for d in range(7):
        assert np.isnan(left[d, :, :d]).all()
        assert np.isnan(right[d, :, 40 - d :]).all()
        np.testing.assert_allclose(left[d, :, d:], right[d, :, : 40 - d], 1e-5, equal_nan=False)
    assert np.array_equal(np.fromfile("disp.bin", "<f4"), np.nanargmin(left, axis=0).flatten())


@pytest.mark.parametrize(
    ("flags", "running"),
    [
        ("", "11111111"),
        ("-sm_terminate cnn", "00000000"),
        ("-sm_terminate cbca1", "10000000"),
        ("-sm_terminate occlusion", "11110000"),
        ("-sm_terminate subpixel_enchancement -sm_skip sgm", "10111100"),
        ("-sm_terminate median -cbca_i1 0", "01111110"),
        ("-sm_skip cbca -cbca_i1 3", "01011111"),
        ("-sm_skip occlusion", "11100111"),
        ("-sm_skip bilateral", "11111110"),
    ],
)
def test_stages_are_left_out(flags, running):
    settings = asdict(settings_of(call(f"kitti2015 slow {flags}")))
    assert "".join(str(int(bool(settings[name]))) for name in STAGES.split()) == running


def test_every_hyperparameter_reaches_its_setting():
    method = " ".join(f"-{flag} {value}.0" for value, flag in enumerate(METHOD_FLAGS, 7))
    settings = asdict(settings_of(call(f"mb slow {method}")))
    assert [settings[name] for name in METHOD_FLAGS.values()] == [6, *range(8, 20)]
    without_a_flag = {field.name for field in fields(PublishedSettings)} - {
        *TRAINING_FLAGS.values()
    }
    assert without_a_flag == {"nesterov", "weight_decay"}
    plan = plan_of(call("mb slow -nh2 9 -hflip 1 -d_light 0.5 -bs 6 -seed 3 -color rgb"))
    assert plan.sizes == {"inputs": 3, "layers": 5, "head_layers": 3, "head_width": 9}
    assert (plan.settings.mirror, plan.settings.other_lighting) == (True, 0.5)
    assert (plan.batch, plan.seed, plan.epochs) == (6, 3, 14)


@pytest.mark.parametrize(
    ("command", "values"),
    [
        ("kitti fast", "9 4 64 3 nil nil 4 10 1 0 0 0 0 4 55.72 3 7.5 1.5 0.02 7.74 5"),
        ("mb slow", "11 5 112 3 3 384 1.5 18 0.5 0.02 14 2 16 1.3 13.9 4.5 9 2.75 0.13 1.67 2"),
        ("kitti2015 ad", "nil " * 9 + "0.03 3 0 4 0.76 13.93 3.5 7 2.5 0.01 7.74 6"),
    ],
)
def test_the_defaults_are_the_originals(command, values):
    assert [line.split("\t")[0] for line in lines(f"{command} -print_args")] == values.split()


def test_scores_are_shares_and_end_with_their_mean():
    mock.mc_cnn_kitti(Path("data.kitti"))
    *rows, mean = lines("kitti census -a test_all -net_fname unused -sm_terminate sgm -debug")
    assert [row.split("\t")[1] for row in rows] == ["0", "0", "0.25"]
    assert mean == "0.083333333333333"
    assert len(list(Path("tmp").glob("kitti_*.png"))) == 9


def test_middlebury_is_scored_with_its_other_right_views():
    mock.mc_cnn_middlebury(Path("data.mb.perfect_gray"))
    printed = lines("mb census -a test_te -rect perfect")
    assert [line.split()[-1] for line in printed] == ["0", "0", "1", "0.33333333333333"]


def test_a_stopped_training_resumes_and_its_old_name_finds_it(monkeypatch):
    # A GPU would be done before its first report, and so before it could be stopped.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    mock.mc_cnn_kitti(Path("data.kitti"))
    command = "kitti fast -a train_tr -l1 2 -fm 8 -bs 16 -lr 0.01"
    with monkeypatch.context() as patch:
        patch.setattr(training, "_append", lambda *_: signal.raise_signal(signal.SIGINT))
        stopped = stereo("mc-cnn", *command.split())
    assert stopped.exit_code == 1
    assert "repeat the command" in stopped.stderr
    resumed = succeed("mc-cnn", *command.split())
    assert "Resuming" in resumed.stderr
    old_name = "net/net_kitti_fast_-a_train_tr_-l1_2_-fm_8_-bs_16_-lr_0.01.t7"
    assert lines("kitti fast -a test_te -net_fname", old_name)[-1] == resumed.stdout.split()[-1]
    assert load_network(McCnnFast, Path(old_name).with_suffix(".safetensors")).config["layers"] == 2


def test_train_all_takes_both_years_and_submits_without_deleting():
    for name in ("data.kitti", "data.kitti2015"):
        mock.mc_cnn_kitti(Path(name))
    mock.save_views(Path("out/mine.png"), Path("out/disp_0/mine.png"))
    lines(f"kitti2015 slow -a train_all -at 1 {SMALL} -l2 1 -nh2 8")
    (weights,) = Path("net").glob("*.safetensors")
    assert read_provenance(weights).training_data == "mc-cnn (3 pairs), mc-cnn (3 pairs)"
    with ZipFile("out/submission.zip") as archive:
        assert archive.namelist() == ["disp_0/000000_10.png"]
    known = np.isfinite(read_disparity("out/disp_0/000000_10.png"))
    assert known.sum(axis=1).tolist() == [0] * 2 + [40] * 12
    assert len(list(Path("out").rglob("mine.png"))) == 2


def test_middlebury_submits_under_the_originals_name():
    mock.mc_cnn_middlebury(Path("data.mb.imperfect_rgb"), channels=3)
    lines(f"mb fast -a train_all -color rgb {SMALL}")
    with ZipFile("out/submission.zip") as archive:
        assert set(archive.namelist()) == {
            f"{scene}/{name}"
            for scene in ("trainingH/Piano", "testH/Hoops")
            for name in ("disp0MC-CNN-fst.pfm", "timeMC-CNN-fst.txt")
        }


def test_use_cache_finds_the_network_of_make_cache(tmp_path):
    mock.mc_cnn_kitti(Path("data.kitti"))
    assert "-make_cache" in refusal("mc-cnn", "kitti", "slow", "-a", "test_te", "-use_cache")
    weights = saved(small_network("mc-cnn-accurate"), tmp_path)
    made = lines("kitti slow -a test_te -make_cache -net_fname", weights)
    assert chosen_weights(call("kitti slow -use_cache")) == weights
    assert lines("kitti slow -a test_te -use_cache")[-1] == made[-1]


@pytest.mark.parametrize("newer", ["a.t7", "a.safetensors"])
def test_of_two_files_the_newer_is_taken(newer):
    for name in ("a.t7", "a.safetensors"):
        Path(name).touch()
        os.utime(name, (0, 100 if name == newer else 0))
    assert chosen_weights(call("kitti fast -net_fname a.t7")) == Path(newer)


@pytest.mark.parametrize("command", ["kitti2015 fast -fm 8", "mb census"])
def test_time_prints_one_number_and_writes_nothing(command, monkeypatch):
    monkeypatch.setitem(actions.TIMED_SIZES, "tiny", (32, 12, 8))
    (seconds,) = lines(f"{command} -a time -tiny")
    assert float(seconds) > 0
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("has_gpu", "expected"), [(True, "cuda:1"), (False, "auto")])
def test_gpus_count_from_one(has_gpu, expected, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert device_of(call("kitti ad -gpu 2")) == expected
    assert ("CPU" in caplog.text) != has_gpu


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("kitti fast", "Name an action"),
        ("kitti fast -a train", "choose train_tr"),
        ("kitti fast -a time -sm_skip subpixel_enhancement", "choose cbca, sgm"),
        ("kitti fast -a time -sm_terminate cbca", "choose cnn, cbca1"),
        ("kitti fast -a time -dsp_max 7", "Did you mean -disp_max?"),
        ("kitti fast -a time -l2 3", "only for slow"),
        ("mb fast -a time -at 1", "only for kitti and kitti2015"),
        ("kitti fast -a time -pi1", "needs a value"),
        ("kitti fast -a time -pi1 nan", "must be a number"),
        ("kitti fast -a time -hflip 2", "0 or 1"),
        ("kitti fast -a time -pi1 -1", "-pi1 must be from 0"),
        ("kitti fast -a time -sgm_i 1.5", "-sgm_i must be a whole number"),
        ("kitti fast -a time -ks 4", "-ks must be odd"),
        ("kitti fast -a time -gpu 0", "-gpu must be from 1"),
        ("kitti ad -a predict -left l.png", "needs -right and -disp_max"),
        ("kitti2015 ad -a submit", "--format mc-cnn --out data.kitti2015"),
        ("kitti fast -a train_tr -at 1", "data.kitti2015"),
        ("kitti ad -a train_tr", "nothing to train"),
        ("kitti fast -a test_te -net_fname lost.t7", "Cannot read lost.t7"),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(command, cause):
    mock.mc_cnn_kitti(Path("data.kitti"))
    assert cause in refusal("mc-cnn", *command.split())
    assert [path.name for path in Path().iterdir()] == ["data.kitti"]


def test_help_works_after_the_arguments_too():
    assert "Actions:" in succeed("mc-cnn", "kitti", "fast", "-h").stdout
