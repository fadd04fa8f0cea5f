"""The first code on a runner. It brings in our modules from memory, and so writes no file there."""

from __future__ import annotations

import os
import select
import signal
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

CHILD_ENDED = "\0unseam: the child ended with "
"""On stderr, before its status. It tells a crash of LiteRT from a lost connection."""


class _Sent:
    """Finds our modules among those that were sent, even where another Unseam is installed."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.partition(".")[0] != "unseam":
            return None
        is_package = any(each.startswith(f"{name}.") for each in self._sources)
        if not is_package and name not in self._sources:
            raise ModuleNotFoundError(f"{name} is not sent to a runner")
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # It inherits this file's `annotations`, so an older Python never evaluates theirs.
        exec(compile(self._sources.get(module.__name__, ""), module.__name__, "exec"), vars(module))


def arrive(sources: dict[str, str]) -> None:
    try:
        if sys.platform == "linux":
            _supervise()
        sys.path[:] = filter(None, sys.path)
        sys.meta_path.insert(0, _Sent(sources))
        from unseam.execute.child import serve

        serve()
    except BaseException as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)  # or the prompt would take what follows on stdin for code


def _supervise() -> None:
    """Returns in a new process. This one stays, to end it when the connection goes.

    Native code can hold the interpreter's lock for ever, so no thread could do that.
    """
    ended, alive = os.pipe()
    if (child := os.fork()) == 0:
        return
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: os.kill(child, signal.SIGKILL))
    os.close(alive)
    hang_ups = select.poll()
    for descriptor in (0, ended):
        hang_ups.register(descriptor, select.POLLRDHUP)
    hang_ups.poll()
    os.kill(child, signal.SIGKILL)  # one that has died keeps its status
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.write(2, f"{CHILD_ENDED}{status}\n".encode())
    os._exit(0)
