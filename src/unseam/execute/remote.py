"""Making a child of any command that starts a Python, such as `ssh board python3`."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import IO, Self, TypeAlias

from unseam.errors import UnseamError
from unseam.execute.guest import CHILD_ENDED

RunnerCommand: TypeAlias = str | os.PathLike[str] | Sequence[str]

OLDEST_PYTHON = (3, 9)
SENT = [
    "errors",
    *(
        f"execute.{name}"
        for name in (
            "bench_jobs", "child", "gpu_in_c", "host", "jobs", "nodes", "protocol", "sequences",
            "stock", "tensor_buffers", "timer", "wire",
        )
    ),
]  # fmt: skip
"""These import only each other, NumPy and the runtime, and must run on the oldest Python."""

# The prompt reads a line at a time, and its flags need no quoting, however many shells they pass.
_PROMPT = "-iq"
_FIRST_LINE = (
    "import os, sys; _ = os.write(1, ('unseam: Python %d.%d %s %d\\n' % (sys.version_info[:2]"
    " + (sys.platform, os.isatty(0)))).encode()); exec(sys.stdin.buffer.read({size}))\n"
)
_GREETING = re.compile(rb"unseam: Python (\d+)\.(\d+) (\w+) ([01])\s*$")
_MOST_NOISE = 1 << 16  # bytes that a login script may print


@dataclass
class Remote:
    words: list[str]
    is_supervised: bool = False  # known once it has started

    @classmethod
    def of(cls, runner: RunnerCommand) -> Self:
        """Text is split as a shell would, unless it is a program's name. No shell sees it."""
        if isinstance(runner, os.PathLike) or (isinstance(runner, str) and shutil.which(runner)):
            return cls([os.fspath(runner)])
        try:
            words = _split(runner) if isinstance(runner, str) else list(map(os.fspath, runner))
        except ValueError as error:
            raise UnseamError(f"--runner is no command: {str(error).lower()}.") from None
        if not words:
            raise UnseamError("--runner is empty; give a command such as old/bin/python.")
        return cls([os.path.expanduser(words[0]), *words[1:]])  # noqa: PTH111 - it keeps ./

    @property
    def command(self) -> list[str]:
        return [*self.words, _PROMPT]

    def error(self, what: str, log: str = "") -> UnseamError:
        lines = log.partition(CHILD_ENDED)[0].replace(">>> ", "").strip().splitlines()
        said = f" It said: {lines[-1][:300].rstrip('.')}." if lines else ""
        return UnseamError(f"the runner `{shlex.join(self.words)}` {what}.{said}")

    def install(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        """Leaves it serving calls. Raises `EOFError` if it ends first."""
        sources = {f"unseam.{name}": _source(name) for name in SENT}
        program = f"{_source('execute.guest')}\narrive({sources!r})".encode()
        stdin.write(_FIRST_LINE.format(size=len(program)).encode())
        stdin.flush()
        major, minor, platform, is_terminal = self._greeting(stdout)
        if (int(major), int(minor)) < OLDEST_PYTHON:
            oldest = ".".join(map(str, OLDEST_PYTHON))
            raise self.error(f"has Python {int(major)}.{int(minor)}; it needs {oldest} or newer")
        if int(is_terminal):
            raise self.error("opens a terminal, which would garble the models; leave out its -t")
        self.is_supervised = platform == b"linux"
        stdin.write(program)
        stdin.flush()

    def ending(self, status: int, log: str) -> tuple[int, str]:
        """The child's own status and log, after a crash. Raises if it was the runner that went."""
        if not self.is_supervised:
            return status, log
        if found := re.search(rf"{CHILD_ENDED}(-?\d+)\n", log):
            return int(found[1]), log[: found.start()]
        raise self.error("was lost", log)

    def _greeting(self, stdout: IO[bytes]) -> tuple[bytes, ...]:
        room = _MOST_NOISE
        while room:
            if not (line := stdout.readline(room)):
                raise EOFError
            if found := _GREETING.search(line):
                return found.groups()
            room -= len(line)
        raise self.error("does not start a Python")


def _split(text: str) -> list[str]:
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def _source(module: str) -> str:
    return files("unseam").joinpath(f"{module.replace('.', '/')}.py").read_text("utf-8")
