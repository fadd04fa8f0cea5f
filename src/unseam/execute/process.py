"""A child process that calls functions for us, and is replaced when it crashes or hangs."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, Self

from unseam.errors import OutOfTime
from unseam.execute import host, wire
from unseam.execute.child_log import ChildLog
from unseam.execute.guard import guarded
from unseam.execute.host import Host
from unseam.execute.remote import Remote, RunnerCommand

START_LIMIT = 120.0  # seconds for a runner; ssh may ask for a password
_LOG_DELAY = 30.0  # seconds by which a call's log may follow its answer
_GRACE = 2.0  # seconds for a runner to end by itself
_BROKEN = (EOFError, OSError, wire.Garbled)


class Reply(NamedTuple):
    value: Any
    failure: str | None
    log: str  # all that the call printed


class ChildProcess:
    """A job is a module-level function. `name` is what a failure says has crashed or hung.

    The child starts at the first call, and again at the first after it has ended. It is this
    Python, unless `runner` starts another. There, a job is from `remote.SENT` and gives plain
    values. A runner that cannot be reached raises `UnseamError`, as no model is to blame for that.
    """

    def __init__(
        self, time_limit: float, name: str = "it", runner: RunnerCommand | None = None
    ) -> None:
        self._time_limit, self._name = time_limit, name
        self._remote = None if runner is None else Remote.of(runner)
        self.deadline = math.inf  # on the monotonic clock; a call that meets it raises
        self._resources = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @cached_property
    def host(self) -> Host:
        if not self._remote:
            return Host(*host.describe())
        self.start()
        return self.host

    def call(self, job: Callable[..., Any], *arguments: Any) -> Reply:
        self._time_left()
        process = self._process or self.start()
        with self._limited(process, min(self._time_limit, self._time_left())) as expired:
            try:
                return self._exchange(process, job, arguments)
            except _BROKEN as error:
                is_garbled = isinstance(error, wire.Garbled)
                status = 0 if is_garbled else process.wait()
        self.stop()
        log = self._log.rest()
        self._time_left()
        if expired.is_set():
            if self._remote:
                self.start()  # it raises if the runner was silent, and not the model slow
            return Reply(None, f"{self._name} gave no answer in {self._time_limit:g} s", log)
        if self._remote and is_garbled:
            raise self._remote.error("sent something that is no answer")
        if self._remote:
            status, log = self._remote.ending(status, log)
        why = "its answer was garbled" if is_garbled else why_ended(status)
        return Reply(None, f"{self._name} crashed ({why})", log)

    def start(self) -> subprocess.Popen[bytes]:
        if self._remote:
            return self._start_runner(self._remote)
        # The child must import what we import, however we were installed or started.
        paths = os.pathsep.join(path for path in sys.path if path)
        command = [sys.executable, "-P", "-c", "from unseam.execute.child import serve; serve()"]
        return self._spawn(command, os.environ | {"PYTHONPATH": paths})

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            if self._remote:  # it then cleans up after itself, as a container must
                with suppress(OSError, subprocess.TimeoutExpired):
                    process.stdin.raw.close()  # type: ignore[union-attr]
                    process.wait(_GRACE)
            self._kill(process)
            self._resources.close()
            with suppress(OSError), process:  # closes the pipes, and waits
                pass

    def _spawn(self, command: list[str], env: dict[str, str] | None) -> subprocess.Popen[bytes]:
        self._log, pipe = ChildLog(), subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._log.inlet, env=env
            )
        finally:
            os.close(self._log.inlet)
        self._resources.enter_context(guarded(self._process))
        return self._process

    def _start_runner(self, remote: Remote) -> subprocess.Popen[bytes]:
        try:
            process = self._spawn(remote.command, None)
        except OSError as error:
            raise remote.error(f"cannot be started: {error.strerror}") from None
        assert process.stdin and process.stdout
        with self._limited(process, min(START_LIMIT, self._time_left())) as expired:
            try:
                remote.install(process.stdin, process.stdout)
                described = self._exchange(process, host.describe, ())
                if described.failure:
                    raise remote.error(f"cannot run models: {described.failure}")
                self.host = Host(*map(str, described.value))
                return process
            except wire.Garbled:
                raise remote.error("prints on stdout; it must keep stderr apart") from None
            except (EOFError, OSError):
                status = process.wait()
        self.stop()
        self._time_left()
        log = self._log.rest()
        if expired.is_set():
            raise remote.error(f"gave no answer in {START_LIMIT:g} s", log)
        how = f" ({why_ended(status)})" if status else ""
        raise remote.error(f"ended{how} before it had started a Python with NumPy", log)

    def _exchange(
        self, process: subprocess.Popen[bytes], job: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> Reply:
        assert process.stdin and process.stdout
        wire.write_call(process.stdin, (job, arguments), elsewhere=bool(self._remote))
        answer = wire.decode(*wire.read(process.stdout), trusted=not self._remote)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise wire.Garbled
        log = self._log.of_call(_LOG_DELAY)
        if log is None and self._remote:
            raise self._remote.error("drops stderr, where LiteRT says what a delegate took")
        return Reply(answer[0], answer[1], log or "")

    @contextmanager
    def _limited(
        self, process: subprocess.Popen[bytes], seconds: float
    ) -> Iterator[threading.Event]:
        """Kills the process when the time is up, and then sets the event."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._kill(process)

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        try:
            timer.start()
            yield expired
        except BaseException:
            self.stop()
            raise
        finally:
            timer.cancel()

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        """A runner can be a script, whose own children would keep the pipes open."""
        if self._remote and process.poll() is None:
            import psutil

            with suppress(psutil.Error):
                for descendant in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        descendant.kill()
        process.kill()

    def _time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime("the time limit has passed.")
        return left


def why_ended(status: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"
