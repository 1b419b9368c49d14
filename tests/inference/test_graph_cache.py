import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy

import pytest
import torch

import stereo
from stereo.inference.graph_cache import GraphCache
from stereo.models.census import Census
from stereo.profiling.timing import sample_pair
from tests.pairs import SHIPPED_METHODS, sample

pytestmark = pytest.mark.gpu
each_method = pytest.mark.parametrize("method", SHIPPED_METHODS)


def replayed(cache, function, values, option=None):
    return cache(lambda given: {"": function(given, option)[0]}, [values], option)[""]


def frames(count):
    left, right, _ = sample(slice(200, 248))
    views = [torch.from_numpy(view).permute(2, 0, 1).cuda() for view in (left, right)]
    return [[view.roll(7 * index, 1) for view in views] for index in range(count)]


def assert_same(result, expected):
    for name in ("disparity", "confidence", "status", "right_disparity"):
        assert torch.equal(getattr(result, name), getattr(expected, name)), name


def test_a_repeated_call_is_captured_and_a_changed_one_is_not():
    calls, replay = [], GraphCache()

    def scale(values, factor):
        calls.append(torch.cuda.is_current_stream_capturing())
        return [values * factor]

    for size, factor in [(3, 2), (3, 2), (3, 2), (4, 2), (4, 5), (4, 5), (4, 5)]:
        values = torch.rand(size, device="cuda")
        assert torch.equal(replayed(replay, scale, values, factor), values * factor)
    assert calls == [False, True, False, False, True]


def test_a_graph_that_does_not_fit_is_done_without():
    def double(values, _):
        doubled = 2 * values
        if torch.cuda.is_current_stream_capturing():
            raise torch.OutOfMemoryError
        return [doubled]

    replay, values = GraphCache(), torch.ones(3, device="cuda")
    assert [replayed(replay, double, values).sum() for _ in range(3)] == [6, 6, 6]


def synchronize_from_another_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.cuda.synchronize).exception()


@pytest.mark.parametrize("breaks_last", [False, True])
def test_a_broken_capture_leaves_torch_as_it_was(breaks_last, caplog):
    refusals = []

    def copy(values, _):
        large = values.repeat(2**22)
        if torch.cuda.is_current_stream_capturing():
            refusals.append(synchronize_from_another_thread())
        return [large[:3] if breaks_last else large[:3].clone()]

    replay, values = GraphCache(), torch.arange(3.0, device="cuda")
    stream, expected = torch.cuda.current_stream(), torch.rand(5, device="cuda")
    torch.manual_seed(0)
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved()
    for option in (1, 1, 1, 2, 2):
        assert torch.equal(replayed(replay, copy, values, option), values)
    assert [isinstance(refusal, RuntimeError) for refusal in refusals] == [True]
    assert caplog.text.count("cuda_graphs=False") == 1

    assert torch.cuda.current_stream() == stream
    assert torch.equal(torch.rand(5, device="cuda"), expected)
    assert values.cpu().pin_memory().is_pinned()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < reserved + 2**24
    later = GraphCache()
    assert [replayed(later, lambda v, _: [2 * v], values).sum() for _ in range(3)] == [6, 6, 6]
    assert later.is_enabled


@each_method
def test_a_thread_that_keeps_synchronizing_changes_no_result(method):
    options, pairs = {"method": method, "disp_max": 64, "right_view": True}, frames(4)
    expected = [stereo.predict(*pair, **options) for pair in pairs]
    matcher, is_done = stereo.Matcher(**options), threading.Event()

    def keep_synchronizing():
        while not is_done.wait(0.0005):
            with suppress(RuntimeError):
                torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_synchronizing)
        try:
            results = [matcher(*pair) for pair in pairs]
        finally:
            is_done.set()
    for result, alone in zip(results, expected, strict=True):
        assert_same(result, alone)


def test_an_error_that_a_library_kept_from_a_broken_capture_is_passed_over():
    calls = []

    def double(values, _):
        calls.append(values)
        if len(calls) in (2, 3):  # The capture, and the call after it.
            raise RuntimeError("CUDNN_STATUS_EXECUTION_FAILED_CUDART")
        return [2 * values]

    replay, values = GraphCache(), torch.ones(3, device="cuda")
    assert [replayed(replay, double, values).sum() for _ in range(3)] == [6, 6, 6]


def test_another_thread_draws_random_numbers_during_a_capture():
    drawn = []

    def double(values, _):
        with ThreadPoolExecutor(1) as pool:
            drawn.append(pool.submit(torch.rand, 3, device="cuda").result())
        return [2 * values]

    replay, values = GraphCache(), torch.ones(3, device="cuda")
    assert [replayed(replay, double, values).sum() for _ in range(3)] == [6, 6, 6]
    assert len(drawn) == 2
    assert not torch.equal(*drawn)


@pytest.mark.parametrize(("cuda_graphs", "expected"), [(True, [False, True]), (False, [False] * 3)])
def test_graphs_can_be_turned_off(cuda_graphs, expected, monkeypatch):
    calls, forward = [], Census.forward

    def watched(*arguments, **options):
        calls.append(torch.cuda.is_current_stream_capturing())
        return forward(*arguments, **options)

    monkeypatch.setattr(Census, "forward", watched)
    options = {"method": "census", "disp_max": 64, "checks": False}
    matcher = deepcopy(stereo.Matcher(**options, cuda_graphs=cuda_graphs))
    for pair in frames(3):
        matcher(*pair)
    assert calls == expected


@each_method
def test_replayed_frames_equal_single_calls_and_are_not_overwritten(method):
    options, pairs = {"method": method, "disp_max": 64, "right_view": True}, frames(4)
    matcher = stereo.Matcher(**options)
    with torch.inference_mode():
        results = [matcher(*pair) for pair in pairs[:2]]
    results += [matcher(*pair) for pair in pairs[2:]]
    for result, pair in zip(results, pairs, strict=True):
        assert_same(result, stereo.predict(*pair, **options))


@pytest.mark.parametrize("method", ["census", "learned"])
@pytest.mark.parametrize("first", range(4))
def test_arrays_and_tensors_of_any_layout_share_a_graph(method, first):
    kinds = [
        lambda view: view.permute(1, 2, 0).contiguous().cpu().numpy(),
        lambda view: view.contiguous().cpu(),
        lambda view: view.contiguous(),
        lambda view: view.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    ]
    options, pairs = {"method": method, "disp_max": 64}, frames(7)
    matcher, order = stereo.Matcher(**options), [first] * 3 + [0, 1, 2, 3]
    results = [matcher(*map(kinds[kind], pair)) for kind, pair in zip(order, pairs, strict=True)]
    for result, pair in zip(results, pairs, strict=True):
        alone = stereo.predict(*pair, **options)
        for name in ("disparity", "confidence", "status"):
            assert torch.equal(torch.as_tensor(getattr(result, name)).cuda(), getattr(alone, name))


@each_method
def test_later_frames_neither_wait_for_the_gpu_nor_keep_memory(method):
    matcher, (pair,) = stereo.Matcher(method=method), frames(1)
    for _ in range(3):
        matcher(*pair)
    held = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(50):
            matcher(*pair)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.cuda.memory_allocated() <= held[0]
    assert torch.cuda.memory_reserved() <= held[1]


def test_finding_the_range_keeps_no_memory():
    pair, reserved = sample_pair(1242, 375, torch.device("cuda")), []
    for limits in ({"disp_max": 424}, {}):
        gc.collect()
        torch.cuda.empty_cache()
        before, matcher = torch.cuda.memory_reserved(), stereo.Matcher(**limits)
        results = [matcher(*pair) for _ in range(3)]
        assert results[-1].disparities == range(424)
        reserved.append(torch.cuda.memory_reserved() - before)
        del matcher, results
    assert reserved[1] < 1.2 * reserved[0]


def test_threads_with_streams_of_their_own_share_a_matcher():
    options, pairs = {"method": "census", "disp_max": 64, "right_view": True}, frames(12)
    expected = [stereo.predict(*pair, **options) for pair in pairs]
    matcher = stereo.Matcher(**options)
    matcher(*pairs[0]), matcher(*pairs[0])
    torch.cuda.synchronize()

    def match(pair):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            result = matcher(*pair)
        stream.synchronize()
        return result

    with ThreadPoolExecutor(3) as pool:
        for result, alone in zip(pool.map(match, pairs), expected, strict=True):
            assert_same(result, alone)


def test_a_graph_outlives_an_earlier_one_that_also_used_cublas():
    def gram(values, _):
        return [values.mT @ values]  # So long a sum is split, in cuBLAS's workspace.

    values = torch.randn(2**17, 64, dtype=torch.float16, device="cuda") / 64
    earlier, later = GraphCache(), GraphCache()
    for replay in (earlier, earlier, later, later):
        expected = replayed(replay, gram, values)
    del earlier
    torch.cuda.empty_cache()
    bystanders = [torch.zeros(2**23, device="cuda") for _ in range(8)]
    assert torch.equal(replayed(later, gram, values), expected)
    assert not any(tensor.any() for tensor in bystanders)
