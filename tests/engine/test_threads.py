import multiprocessing
import operator
import threading
import time

import pytest
from threadpoolctl import threadpool_info

from dualflat.engine.threads import fold, gather, parallel


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


def test_merges_in_order_whatever_finishes_first():
    def work(i):
        time.sleep(0.01 * (i % 3 == 0))
        return str(i)

    with parallel(3):
        assert fold(work, range(10), operator.add) == "0123456789"


def test_overlapping_callers_restore_blas(two_blas_threads):
    before, entered, leave = blas_threads(), threading.Event(), threading.Event()

    def hold():
        with parallel():
            entered.set()
            leave.wait()

    other = threading.Thread(target=hold)
    with parallel():
        other.start()
        entered.wait()
    held = blas_threads()
    leave.set()
    other.join()
    assert set(held) == {1}
    assert blas_threads() == before


def test_an_interrupt_stops_the_other_threads():
    started, second_is_busy = [], threading.Event()

    def work(i):
        started.append(i)
        if i == 0:
            second_is_busy.wait(10)
            raise KeyboardInterrupt
        second_is_busy.set()
        while True:  # a nested fold is what notices
            gather(abs, [1])

    with parallel(2), pytest.raises(KeyboardInterrupt):
        gather(work, range(100))
    assert sorted(started) == [0, 1]


def squares():
    with parallel(2):
        return gather(lambda i: i * i, range(4))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_its_own_pool():
    expected, context = squares(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: exit(squares() != expected))
    child.start()
    child.join(30)
    assert child.exitcode == 0
