import os
import threading
import time
from contextlib import nullcontext
from functools import partial

import pytest

from tests import graphs
from tests.graphs import saved
from unseam import check
from unseam.api import check as run
from unseam.api import parallel
from unseam.execute.process import ChildProcess


@pytest.fixture
def workers(monkeypatch):
    """Workers start at once. `asked` is set when one has been given an item."""
    started, asked = [], threading.Event()

    class Watched(ChildProcess):
        def start(self):
            started.append(super().start())
            return started[-1]

        def call(self, job, message):
            if not callable(message):
                asked.set()
            return super().call(job, message)

    monkeypatch.setattr(parallel, "PATIENCE", 0)
    monkeypatch.setattr(parallel, "ChildProcess", Watched)
    yield asked
    assert started
    assert all(worker.returncode is not None for worker in started)


def once(asked, work):
    """`work`, held back until a worker has an item."""
    return lambda item: asked.wait(60) and work(item)


def test_results_keep_their_order(workers):
    here = once(workers, lambda item: ("here", item))
    results = parallel.share_out(range(3), here, partial(nullcontext, str), 2)
    assert [int(each[-1]) for each in results] == [0, 1, 2]
    assert any(isinstance(each, str) for each in results)


@pytest.mark.parametrize("fault", [os._exit, len])
def test_what_a_worker_fails_at_is_done_here(workers, fault):
    failing = partial(nullcontext, fault)
    assert parallel.share_out([1, 2, 3], once(workers, str), failing, 2) == ["1", "2", "3"]


def test_an_interrupt_leaves_no_process(workers):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parallel.share_out([600] * 3, once(workers, interrupt), partial(nullcontext, time.sleep), 3)


def test_little_work_starts_no_worker(monkeypatch):
    started = []
    monkeypatch.setattr(parallel, "PATIENCE", 600)
    monkeypatch.setattr(ChildProcess, "start", lambda _: started.append(1))
    assert parallel.share_out([1, 2], str, nullcontext, 8) == ["1", "2"]
    assert not started


def test_a_worker_checks_a_model_as_this_process_does(workers, tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text('format = 1\nextends = "gpu"\nlimits.max_rank = 5')
    (log := tmp_path / "log").write_text("2 operations will run on the GPU")
    models = [saved(tmp_path, graphs.SHUFFLE)] * 3
    ask = partial(check, models, ["gpu", tmp_path / "mine.toml"], max_partitions=2, log=log)
    serial, done_here = ask(), []

    def share_out(items, work, *rest):
        here = once(workers, lambda item: done_here.append(item) or work(item))
        return parallel.share_out(items, here, *rest)

    monkeypatch.setattr(run, "share_out", share_out)
    assert ask(jobs=2) == serial
    assert len(done_here) < len(models)
