"""Sharing work with other processes, once it has gone on for long enough to repay their start.

The workers are plain child interpreters, so they rest on neither `fork` nor a main guard.
"""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Generic, TypeAlias, TypeVar

from unseam.execute.child import until_exit
from unseam.execute.process import ChildProcess

Item = TypeVar("Item")
Result = TypeVar("Result")
OpenWork: TypeAlias = Callable[[], AbstractContextManager[Callable[[Item], Result]]]

PATIENCE = 0.5  # seconds; about what a worker takes to start
_GRACE = 3.0  # seconds for a worker to clean up
_POLL = 0.1  # seconds; on Windows, Ctrl-C does not end a longer wait
_TIME_LIMIT = 86_400.0  # for an item; the engines that a worker starts have their own
_MOST_USEFUL_JOBS = 8

_work: Callable[[Any], Any]  # in a worker


def usable_cores() -> int:
    own = getattr(os, "sched_getaffinity", None)
    return min(len(own(0)) if own else os.cpu_count() or 1, _MOST_USEFUL_JOBS)


def share_out(
    items: Sequence[Item],
    work: Callable[[Item], Result],
    open_work: "OpenWork[Item, Result]",
    jobs: int,
    on_progress: Callable[[int], None] = lambda done: None,
) -> list[Result]:
    """`work` for each item, in order, here and in up to `jobs - 1` workers.

    `open_work` is pickled, and gives a worker its own `work`. What a worker fails at is done here.
    """
    pool: _Pool[Item, Result] = _Pool(items)
    with pool.helped(open_work, min(jobs, len(items)) - 1):
        while len(pool.results) < len(items):
            on_progress(len(pool.results))
            if (index := pool.take()) is not None:
                pool.results[index] = work(items[index])
            else:
                pool.changed.wait(_POLL)
                pool.changed.clear()
    return [pool.results[index] for index in range(len(items))]


class _Pool(Generic[Item, Result]):
    def __init__(self, items: Sequence[Item]) -> None:
        self.results: dict[int, Result] = {}
        self.changed = threading.Event()
        self._items = items
        self._pending = deque(range(len(items)))
        self._workers: dict[ChildProcess, subprocess.Popen[bytes]] = {}
        self._over = threading.Event()
        self._starting = threading.Lock()

    def take(self) -> int | None:
        with suppress(IndexError):
            return self._pending.popleft()
        return None

    @contextmanager
    def helped(self, open_work: "OpenWork[Item, Result]", count: int) -> Iterator[None]:
        threads = [
            threading.Thread(target=self._feed, args=(open_work, number), daemon=True)
            for number in range(count)
        ]
        try:
            for thread in threads:
                thread.start()
            yield
        finally:
            with self._starting:
                self._over.set()
            for process in self._workers.values():
                process.terminate()
            for process in self._workers.values():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE)
                process.kill()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            for worker in self._workers:
                worker.stop()

    def _feed(self, open_work: "OpenWork[Item, Result]", number: int) -> None:
        self._over.wait(PATIENCE)
        worker, index = ChildProcess(_TIME_LIMIT), None
        try:
            with self._starting:
                if self._over.is_set() or len(self._pending) <= number:
                    return
                self._workers[worker] = worker.start()
            reply = worker.call(_open, open_work)  # it takes no item until it is ready
            while not reply.failure and (index := self.take()) is not None:
                if not (reply := worker.call(_do, self._items[index])).failure:
                    self.results[index] = reply.value
                    self.changed.set()
        except OSError:
            pass  # no more processes can be started
        finally:
            if index is not None:
                self._pending.append(index)


def _open(open_work: "OpenWork[Any, Any]") -> None:
    global _work
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # it has a child and files of its own
    _work = until_exit.enter_context(open_work())


def _do(item: object) -> object:
    return _work(item)
