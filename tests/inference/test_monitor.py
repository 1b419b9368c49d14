import cv2
import numpy as np
import pytest
import torch

import stereo
from stereo import Matcher, Status
from stereo.datasets.discovery import find_datasets
from tests.pairs import lowered, sample, shifted_noise, square_on_a_wall

QUICK = {"method": "census"}
*VIEWS, TRUTH = sample(slice(120, 360))
LEFT, RIGHT = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in VIEWS)
TURNED = cv2.warpAffine(RIGHT, cv2.getRotationMatrix2D((370, 120), 0.2, 1), RIGHT.shape[::-1])
RANDOM = np.random.default_rng(0)


def filmed(view, frame):
    """The camera tilts a little with each frame."""
    return np.ascontiguousarray(view[frame % 40 :][:200])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def watch(request):
    """Calls one matcher with tensors on its device, and gives the warnings."""
    matcher = Matcher(**QUICK, disp_max=72, device=request.param)

    def call(*pair):
        result = matcher(*(torch.from_numpy(view).to(request.param) for view in pair))
        result.status.cpu()  # As any user waits for the maps at last.
        return result.warnings

    return call


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda n: (LEFT, lowered(RIGHT, 1), n, n), "lower than the left one"),
        (lambda n: (LEFT, lowered(RIGHT, -1), n, n), "higher than the left one"),
        (lambda n: (LEFT, lowered(RIGHT, 4), n, n), "px lower"),
        (lambda n: (LEFT, lowered(RIGHT, 30), n, n), "their rows line up"),
        (lambda n: (LEFT, TURNED, n, n), "not rectified"),
        (lambda n: (RIGHT, LEFT, n, n), "swapped"),
        (lambda n: (LEFT, LEFT, n, n), "same image"),
        (lambda n: (LEFT, cv2.imdecode(cv2.imencode(".jpg", LEFT)[1], 0), n, n), "same image"),
        (lambda n: (LEFT, RIGHT, n, 4), "right view is frozen"),
        (lambda n: (LEFT, RIGHT, 4, n), "left view is frozen"),
        (lambda n: (LEFT, 0 * RIGHT, n, n), "lens is covered"),
    ],
)
def test_a_fault_is_reported_once_and_so_is_its_end(spoil, words, watch, caplog):
    def sound(frames):
        return [watch(filmed(LEFT, n), filmed(RIGHT, n)) for n in frames]

    assert not any(sound(range(5)))
    for n in range(5, 35):
        left, right, *moments = spoil(n)
        warnings = watch(*map(filmed, (left, right), moments))
    assert len(warnings) == 1 or "frozen" in words  # What moved on may look out of line too.
    assert words in warnings[0]
    assert sum(words in message for message in caplog.messages) == 1

    caplog.clear()
    assert sound(range(35, 65))[-1] == ()
    assert caplog.messages
    assert all(message.startswith("Recovered: ") for message in caplog.messages)


def test_a_still_scene_and_a_slower_camera_are_not_frozen(watch):
    assert not any(watch(LEFT, RIGHT) for _ in range(15))
    noisy = [
        [cv2.add(v, RANDOM.integers(0, 3, v.shape, np.uint8)) for _ in range(24)]
        for v in (LEFT, RIGHT)
    ]
    assert not any(watch(noisy[0][n // 3], noisy[1][n]) for n in range(24))


def test_a_fault_that_comes_and_goes_is_logged_once_and_marks_only_its_frames(caplog):
    matcher, pairs = Matcher(**QUICK), [(LEFT, RIGHT), (LEFT, 0 * RIGHT)] * 4
    assert [len(matcher(*pair).warnings) for pair in pairs] == [0, 1] * 4
    assert len(caplog.messages) == 1


def test_the_first_pairs_fault_stands_until_it_ends(caplog):
    matcher = Matcher(**QUICK)
    for _ in range(3):
        assert "vertical rig" in matcher(LEFT.T, RIGHT.T).warnings[0]
    assert len(caplog.messages) == 1
    assert matcher(LEFT, RIGHT).warnings == ()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda view: RANDOM.poisson(3, view.shape).astype(np.uint8),
        lambda view: np.full_like(view, 255),
        None,  # The other view.
        lambda view: view[::-1, ::-1].copy(),
        lambda view: cv2.GaussianBlur(view[:, ::-1].copy(), (0, 0), 30),
    ],
)
@pytest.mark.parametrize("side", [0, 1])
def test_a_frame_that_is_no_pair_is_empty_at_once_and_spares_its_batch(spoil, side, device):
    matcher = Matcher(**QUICK, right_view=True, device=device)
    batch = torch.from_numpy(np.array([[LEFT] * 2, [RIGHT] * 2])[:, :, None]).to(device)
    sound = [matcher(*batch) for _ in range(3)][-1]
    batch[side, 1, 0] = torch.from_numpy(spoil(LEFT)) if spoil else batch[1 - side, 1, 0]
    result = matcher(*batch)
    assert result.disparity[1].isnan().all()
    assert result.right_disparity[1].isnan().all()
    assert (result.status[1] == Status.NO_DATA).all()
    assert not result.confidence[1].any()
    assert torch.equal(result.disparity[0], sound.disparity[0])


def test_one_small_thing_before_a_blank_wall_is_a_pair():
    left, right = RANDOM.normal(128, 0.5, (2, 240, 400)).round().astype(np.uint8)
    left[90:150, 200:260] = right[90:150, 180:240] = LEFT[60:120, 330:390]
    result = stereo.predict(left, right, **QUICK)
    assert np.median(result.disparity[90:150, 200:260]) == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("size", [(32, 64), (48, 128), (75, 200), (120, 220)])
def test_the_finest_texture_is_a_sound_pair_at_any_shift(size):
    matcher = Matcher(**QUICK, disp_max=24)
    for shift in range(2, 24):
        result = matcher(*shifted_noise(shift, *size, seed=shift))
        assert result.warnings == (), shift
        assert np.median(result.disparity) == pytest.approx(shift, abs=0.1)


def test_a_pattern_that_fills_the_view_is_a_pair():
    y, x = np.indices((160, 320))
    pair = [np.uint8(40 + 170 * (((x + shift) // 15 + y // 15) % 2)) for shift in (0, 12)]
    assert np.median(stereo.predict(*pair, **QUICK, disp_max=24).disparity) == pytest.approx(12)


@pytest.mark.parametrize("options", [QUICK, {"preset": "fast"}])
def test_what_is_beyond_a_given_range_is_too_near(options, device):
    result = stereo.predict(*VIEWS, **options, disp_max=36, device=device)
    too_near = result.status == Status.TOO_NEAR
    assert too_near[TRUTH > 39].mean() > 0.9
    assert (result.status[TRUTH > 39] == Status.OK).mean() < 0.05
    is_clear = cv2.dilate(np.uint8(~(TRUTH < 32)), np.ones((25, 25))) == 0
    assert too_near[is_clear].mean() < 0.05
    assert not result.confidence[too_near].any()
    assert (result.disparity[too_near] == 35).all()
    assert "too near" in result.warnings[0]

    enough = stereo.predict(*VIEWS, **options, disp_max=62, device=device)
    assert enough.warnings == ()
    assert not (enough.status == Status.TOO_NEAR).any()


@pytest.mark.parametrize("options", [{}, {"max_memory": "2MB"}, {"vertical": True}])
def test_an_obstacle_is_marked_in_the_frame_in_which_it_appears(options, device):
    if "max_memory" in options and device == "cuda":  # Its smallest tile takes more.
        options = {"max_memory": "4MB"}
    matcher = Matcher(**QUICK, disp_max=16, device=device, **options)
    turn = (lambda maps: maps.T) if "vertical" in options else (lambda maps: maps)
    for pair in [shifted_noise(10, 120, 220)] * 3 + [square_on_a_wall()]:
        status = turn(matcher(*(turn(torch.tensor(view, device=device)) for view in pair)).status)
    assert (status[30:90, 110:170] == Status.TOO_NEAR).float().mean() > 0.95
    assert (status[:, 185:] == Status.OK).float().mean() > 0.95


@pytest.mark.parametrize("options", [QUICK, {"preset": "fast"}])
@pytest.mark.parametrize("disparity", [50, 103])
def test_a_blank_box_beyond_the_range_is_too_near(disparity, options, device):
    left, right = (view[:160, :320].astype(np.float32) for view in (LEFT, LEFT[:, 10:]))
    left[40:120, 150:230] = right[40:120, 150 - disparity : 230 - disparity] = 230
    pair = left, right + RANDOM.normal(0, 1.5, right.shape)
    status = stereo.predict(*pair, **options, disp_max=24, device=device).status
    assert (status[40:120, 150:230] == Status.TOO_NEAR).mean() > 0.9


def test_without_checks_nothing_is_marked_or_said(caplog):
    matcher = Matcher(**QUICK, disp_max=16, checks=False)
    for pair in (square_on_a_wall(), (LEFT, 0 * RIGHT)):
        result = matcher(*pair)
        assert result.status.max() < Status.NO_DATA
        assert result.warnings == ()
    assert not caplog.messages


def test_a_stream_of_unlike_benchmark_pairs_gets_no_warning(data):
    pairs = [pair for dataset in find_datasets(data("val")) for pair in dataset.pairs]
    assert pairs
    matcher = Matcher(**QUICK, disp_max=104)
    for pair in pairs:
        assert matcher(*pair.read_views()).warnings == (), pair.name
