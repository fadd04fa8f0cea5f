"""Cores, and a competing load."""

import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import psutil

from unseam.errors import UnseamError
from unseam.execute.host import pin

MOST_LOAD = 256

# It ends when its stdin closes, which happens however the command ends, a kill included.
_BUSY = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.SIG_IGN)
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
os.write(1, b".")
memory = bytes(range(256)) * 16384
while True:
    bytearray(memory)
"""


def checked_cores(cores: Iterable[int] | None, here: bool) -> list[int] | None:
    """Those of a runner are checked there."""
    if cores is None:
        return None
    if not here:
        return sorted(set(cores))
    if not hasattr(psutil.Process, "cpu_affinity"):
        raise UnseamError("this system does not let a process choose its cores.")
    wanted, usable = list(dict.fromkeys(cores)), psutil.Process().cpu_affinity()
    if not wanted or not set(wanted) <= set(usable):
        raise UnseamError(f"cannot pin to the cores {wanted[:64]}; this process may use {usable}.")
    return sorted(wanted)


@contextmanager
def competing_load(count: int, cores: Sequence[int] | None) -> Iterator[list[int]]:
    """Processes that keep a core and the caches busy. The result is their ids."""
    with ExitStack() as stack:
        workers = []
        for _ in range(count):
            command = [sys.executable, "-I", "-S", "-c", _BUSY]
            try:
                worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            except OSError as error:
                raise UnseamError(f"cannot start the competing load: {error.strerror}.") from None
            stack.enter_context(worker)
            stack.callback(worker.kill)
            workers.append(worker)
        for worker in workers:
            if not (worker.stdout and worker.stdout.read(1)):
                raise UnseamError("a process of the competing load did not start.")
            pin(cores, worker.pid)
        yield [worker.pid for worker in workers]
