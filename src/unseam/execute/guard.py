"""Ending a child when this process dies, even if this one is killed and that one is stuck.

Native code can hold the interpreter's lock for ever, so no thread of the child could do it. A third
process does: it waits on a pipe that only this one holds, and that the system closes at its death.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# It asks first, so that a child with scratch files of its own can remove them.
_GUARD = """
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
child = int(sys.argv[1])
os.read(0, 1)
os.kill(child, signal.SIGTERM)
if hasattr(signal, "SIGKILL"):
    for _ in range(40):
        time.sleep(0.05)
        os.kill(child, 0)  # raises once it has gone
    os.kill(child, signal.SIGKILL)
"""


@contextmanager
def guarded(child: subprocess.Popen[Any]) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _GUARD, str(child.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def run_tool(
    command: Sequence[str], timeout: float | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """`subprocess.run`, guarded, with the output as text."""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        **options,
    ) as tool:
        try:
            with guarded(tool):
                output, errors = tool.communicate(timeout=timeout)
        finally:
            tool.kill()
    return subprocess.CompletedProcess(command, tool.returncode, output, errors)
