"""A child process that calls functions for us, and is replaced when it crashes or hangs."""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, Self

from unseam.errors import OutOfTime
from unseam.execute.guard import guarded


class Reply(NamedTuple):
    value: Any
    failure: str | None
    log: str  # all that the call printed


class ChildProcess:
    """A job is a module-level function. `name` is what a failure says has crashed or hung.

    The child starts at the first call, and again at the first after it has ended.
    """

    def __init__(self, time_limit: float, name: str = "it") -> None:
        self._time_limit, self._name = time_limit, name
        self.deadline = math.inf  # on the monotonic clock; a call that meets it raises
        self._resources = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, job: Callable[..., Any], *arguments: Any) -> Reply:
        left = self._time_left()
        process = self._process or self.start()
        assert process.stdin and process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            process.kill()

        timer = threading.Timer(min(self._time_limit, left), expire)
        timer.daemon = True
        try:
            timer.start()
            pickle.dump((job, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            value, failure = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            crash = f"{self._name} crashed ({why_ended(process.wait())})"
            late = f"{self._name} gave no answer in {self._time_limit:g} s"
            reply = Reply(None, late if expired.is_set() else crash, self._take_log())
            self.stop()
            self._time_left()
            return reply
        except BaseException:
            self.stop()
            raise
        finally:
            timer.cancel()
        return Reply(value, failure, self._take_log())

    def start(self) -> subprocess.Popen[bytes]:
        # The child must import what we import, however we were installed or started.
        paths = os.pathsep.join(path for path in sys.path if path)
        self._log = self._resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from unseam.execute.child import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": paths},
        )
        self._resources.enter_context(guarded(self._process))
        return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            self._resources.close()
            with suppress(OSError), process:  # closes the pipes, and waits
                pass

    def _time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime("the time limit has passed.")
        return left

    def _take_log(self) -> str:
        """The child shares our position in the file, so it then writes from the start again."""
        self._log.seek(0)
        text = self._log.read()
        self._log.truncate(self._log.seek(0))
        return text.decode(errors="replace").replace("\r\n", "\n")


def why_ended(status: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"
