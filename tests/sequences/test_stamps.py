import math
from pathlib import Path

import numpy as np
import pytest

from stereo import StereoError
from stereo.sequences.frames import Synchronizer
from stereo.sequences.inputs import open_frames

START = 1_403_636_579


def arrivals(left, right, tolerance=math.inf, queue_size=5, delay=0):
    """The pairs of stamps, in milliseconds. The right camera's images arrive `delay` late."""
    synchronizer = Synchronizer(queue_size, tolerance)
    order = sorted([*((t, 0, t) for t in left), *((t + delay, 1, t) for t in right)])
    return list(filter(None, (synchronizer.add(side, t / 1000, t) for _, side, t in order)))


@pytest.mark.parametrize("tolerance", [math.inf, 1.0, 0.005])
def test_a_lost_image_shifts_nothing_whatever_the_tolerance(tolerance):
    pairs = arrivals([0, 40, 120, 160, 200], [3, 43, 83, 163, 203], tolerance)
    assert pairs == [(0, 3), (40, 43), (160, 163), (200, 203)]


def test_without_tolerance_only_equal_stamps_pair():
    assert arrivals([0, 40, 80], [1, 40, 81], tolerance=0) == [(40, 40)]


def test_the_queue_bounds_how_late_a_partner_may_come():
    stamps = range(0, 400, 40)
    assert len(arrivals(stamps, stamps, queue_size=3, delay=100)) == 10
    assert arrivals(stamps, stamps, queue_size=2, delay=100) == [(320, 320), (360, 360)]


def folders(root, name, left, right):
    for side, stamps in (("l", left), ("r", right)):
        (root / side).mkdir()
        for ms in stamps:
            (root / side / f"{name(1000 * START + ms)}.png").touch()
    return root / "l", root / "r"


@pytest.mark.parametrize(
    "name",
    [
        str,
        lambda ms: ms * 10**3,
        lambda ms: f"cam_{ms * 10**6}",
        lambda ms: f"{ms / 1000:.6f}",
        lambda ms: f"{ms // 1000}_{ms % 1000:03}000000",
        lambda ms: f"{ms / 1000 - START:.3f}",
    ],
)
def test_files_pair_by_the_stamps_in_their_names(tmp_path, name):
    sources = folders(tmp_path, name, [0, 50, 100, 200], [2, 58, 152, 202])

    def listed(**options):
        times = {str(name(1000 * START + ms)): ms for ms in range(300)}
        return [
            [times[Path(f).stem] for f in frame.files] for frame in open_frames(*sources, **options)
        ]

    assert listed() == [[0, 2], [50, 58], [100], [152], [200, 202]]
    assert listed(tolerance=0.005) == [[0, 2], [50], [58], [100], [152], [200, 202]]
    with pytest.raises(StereoError, match=r"usually differ by 2 ms.*sync_tolerance=0\.009"):
        listed(tolerance=0.001)


def test_counted_names_are_no_stamps(tmp_path):
    sources = folders(tmp_path, lambda ms: f"{ms % 1000:010}", [0, 10, 20], [1, 11, 21])
    with pytest.raises(StereoError, match="No names pair up"):
        open_frames(*sources)


@pytest.mark.parametrize(("lag", "said"), [(4, 4), (-10, 10), (40, 40), (50, 50), (60, 40)])
def test_cameras_that_are_out_of_step_are_refused_unless_allowed(tmp_path, lag, said):
    sources = folders(tmp_path, str, range(100, 900, 100), range(100 + lag, 900 + lag, 100))
    with pytest.raises(StereoError, match=f"usually differ by {said} ms"):
        open_frames(*sources)
    assert len(open_frames(*sources, tolerance=(said + 1) / 1000).known_names) >= 7


def test_frames_are_skipped_once_the_cameras_fall_out_of_step(tmp_path):
    left = range(0, 1200, 100)
    sources = folders(tmp_path, str, left, [ms + 20 * (ms >= 800) for ms in left])
    *_, last = open_frames(*sources)
    with pytest.raises(StereoError, match="out of step here, by 20 ms"):
        last.read()


def test_jitter_in_some_stamps_costs_no_frame(tmp_path):
    left = range(0, 1200, 100)
    sources = folders(
        tmp_path, str, left, [ms + 6 * (ms in (0, 100, 500, 600, 700)) for ms in left]
    )
    assert all(frame.read() for frame in open_frames(*sources, image_in=lambda _: np.ones((1, 1))))


def test_a_pair_that_is_far_out_of_step_is_warned_of_and_more_are_skipped(tmp_path, caplog):
    left = range(0, 1200, 100)
    sources = folders(tmp_path, str, left, [ms + 40 * (ms % 300 == 100) for ms in left])
    skipped = []
    for index, frame in enumerate(open_frames(*sources, image_in=lambda _: np.ones((1, 1)))):
        try:
            frame.read()
        except StereoError:
            skipped.append(index)
    assert caplog.text.count("out of step here, by 40 ms") == 2
    assert skipped == [7, 10]
