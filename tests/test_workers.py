"""How work is dealt out between processes, which threads stand in for here."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies as st

from mollifier import MollifierError
from mollifier._runtime.checkpoint import Checkpoint
from mollifier._runtime.messages import decode, encode
from mollifier._runtime.workers import WorkerPool


def in_each_process(size, act, threads=1):
    """What `act(workers)` gives in each of so many."""
    values, counters = [None] * size, Counter()
    meeting, counting = threading.Barrier(size, counters.clear, timeout=30), threading.Lock()

    class Peers:
        def __init__(self, rank):
            self.rank, self.size = rank, size

        def gather(self, value):
            values[self.rank] = encode(value)
            meeting.wait()
            gathered = list(map(decode, values))
            meeting.wait()
            return gathered

        def add(self, counter, amount):
            with counting:
                counters[counter] += amount
                return counters[counter]

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(act, [WorkerPool(threads, Peers(rank)) for rank in range(size)]))


@given(st.lists(st.integers(0, 5), max_size=30), st.integers(1, 4), st.integers(1, 2))
def test_each_item_is_done_once_and_all_get_the_results_in_order(keys, size, threads):
    done, items = [], list(enumerate(keys))

    def work(item):
        done.append(item)
        return -item[0]

    results = in_each_process(size, lambda it: it.map(work, items, lambda i: i[1]), threads)
    assert results == [[-place for place in range(len(keys))]] * size
    assert sorted(done) == items


def test_a_quick_process_takes_over_from_a_slow_one_from_the_back():
    taken, started, relieved = {0: [], 1: []}, threading.Event(), threading.Event()

    def act(workers):
        def work(item):
            taken[workers.rank].append(item)
            if workers.rank:
                started.set()
            elif item == 3:
                relieved.set()
            assert (relieved if workers.rank else started).wait(30)

        workers.map(work, range(8))

    in_each_process(2, act)
    assert taken == {0: [0, 2, 4, 6, 7, 5, 3], 1: [1]}


@pytest.mark.parametrize(
    "act",
    [
        lambda workers: Checkpoint(None, "checkpoint", ["seed", workers.rank], workers),
        lambda workers: workers.map(str, range(2 + workers.rank)),
    ],
)
def test_processes_with_different_inputs_are_refused(act):
    with pytest.raises(MollifierError, match="processes 0 and 1 have different inputs"):
        in_each_process(2, act)
