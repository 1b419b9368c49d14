import threading
from itertools import count, islice

import pytest

from stereo._utils.concurrency import draw_ahead, map_ahead


def test_all_stages_of_a_pipeline_are_at_work_at_once():
    # Passed only while item 0 is written, 1 matched, 3 read and 4 drawn.
    together = threading.Barrier(4, timeout=60)

    def stage(meets_at):
        def work(item):
            if item == meets_at:
                together.wait()
            return item

        return work

    read = map_ahead(stage(3), draw_ahead(map(stage(4), range(9))), 2)
    assert list(map_ahead(stage(0), map(stage(1), read), 2)) == list(range(9))


def test_little_is_drawn_in_advance():
    source = count()
    assert list(islice(map_ahead(str, draw_ahead(source), 3), 2)) == ["0", "1"]
    assert next(source) <= 6


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_ahead(str, draw_ahead(1 / n for n in (1, 0)), 2))
