import threading

import pytest

from fuselet.runtime.threads import Workers


@pytest.mark.parametrize("count", [1, 2, 5])
def test_results_come_in_order(count):
    with Workers(count) as workers:
        assert workers.map(lambda item: item * item, range(100)) == [item * item for item in range(100)]
        assert workers.map(str, []) == []


def test_the_earliest_items_error_is_raised_and_no_more_are_begun():
    begun, second_failed = [], threading.Event()

    def fail(item):
        begun.append(item)
        if item == 0:
            assert second_failed.wait(10)
        second_failed.set()
        raise KeyError(item)

    with Workers(2) as workers, pytest.raises(KeyError, match="0"):
        workers.map(fail, range(100))
    assert sorted(begun) == [0, 1]
