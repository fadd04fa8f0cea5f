"""A child process that calls functions for us, and is replaced when it crashes or hangs."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from unseam.execute.guard import guarded


class Reply(NamedTuple):
    value: Any
    failure: str | None
    log: str  # all that the call printed


class ChildProcess:
    """A job is a module-level function, or the name of one in `unseam.execute.jobs`.

    The child starts at the first call. `subject` is what a failure says has crashed or hung.
    """

    def __init__(self, folder: Path, time_limit: float, subject: str = "it") -> None:
        self._subject = subject
        self._guard = ExitStack()
        self._log_path = folder / "log.txt"
        self._log_read = 0
        self._time_limit = time_limit
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, job: str | Callable[..., Any], *arguments: Any) -> Reply:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            process.kill()

        timer = threading.Timer(self._time_limit, expire)
        timer.daemon = True
        try:
            timer.start()
            pickle.dump((job, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            value, failure = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            self.stop()
            late = f"{self._subject} gave no answer in {self._time_limit:g} s"
            value, failure = (
                None,
                late if expired.is_set() else f"{self._subject} crashed ({why_ended(status)})",
            )
        except BaseException:
            self.stop()
            raise
        finally:
            timer.cancel()
        return Reply(value, failure, self._new_log())

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            self._guard.close()
            with suppress(OSError), process:  # closes the pipes, and waits
                pass

    def _start(self) -> subprocess.Popen[bytes]:
        # The child must import what we import, however we were installed or started.
        paths = os.pathsep.join(path for path in sys.path if path)
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "unseam.execute.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"PYTHONPATH": paths},
            )
        self._guard.enter_context(guarded(self._process))
        return self._process

    def _new_log(self) -> str:
        with self._log_path.open("rb") as log:
            log.seek(self._log_read)
            text = log.read()
        self._log_read += len(text)
        return text.decode(errors="replace").replace("\r\n", "\n")


def why_ended(status: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"
