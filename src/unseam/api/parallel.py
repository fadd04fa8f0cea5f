"""Sharing work with other processes, once it has gone on for long enough to repay their start.

The workers are plain child interpreters, so they rest on neither `fork` nor a main guard.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import IO, Any, Generic, TypeAlias, TypeVar

from unseam.execute.guard import guarded

Item = TypeVar("Item")
Result = TypeVar("Result")
OpenWork: TypeAlias = Callable[[], AbstractContextManager[Callable[[Item], Result]]]

PATIENCE = 0.5  # seconds; about what a worker takes to start
_GRACE = 3.0  # seconds for a worker to clean up
_POLL = 0.1  # seconds; on Windows, Ctrl-C does not end a longer wait
_MOST_USEFUL_JOBS = 8
_BROKEN_PIPE = (EOFError, OSError, ValueError, pickle.UnpicklingError)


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
        self._workers: list[subprocess.Popen[bytes]] = []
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
            for worker in self._workers:
                worker.terminate()
            for worker in self._workers:
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(_GRACE)
                worker.kill()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()

    def _feed(self, open_work: "OpenWork[Item, Result]", number: int) -> None:
        self._over.wait(PATIENCE)
        index = None
        try:
            with suppress(*_BROKEN_PIPE), ExitStack() as stack:
                with self._starting:
                    if self._over.is_set() or len(self._pending) <= number:
                        return
                    worker = stack.enter_context(_start())
                    self._workers.append(worker)
                    stack.enter_context(guarded(worker))
                _ask(worker, open_work)  # it takes no item until it is ready
                while (index := self.take()) is not None:
                    self.results[index] = _ask(worker, self._items[index])
                    self.changed.set()
        finally:
            if index is not None:
                self._pending.append(index)


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # whatever fails there is done again here, and shows then
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)},
    )


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _ask(worker: subprocess.Popen[bytes], message: object) -> Any:
    assert worker.stdin and worker.stdout
    _send(message, worker.stdin)
    return pickle.load(worker.stdout)


def serve() -> None:
    """A worker's whole life. It ends with its parent, whose end closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops it
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not reach the pipe
    with pickle.load(sys.stdin.buffer)() as work, suppress(EOFError):
        _send(None, replies)
        while True:
            _send(work(pickle.load(sys.stdin.buffer)), replies)
