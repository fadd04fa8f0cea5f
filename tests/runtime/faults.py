"""Faults put into real back ends, and third-party back ends that crash or hang."""

import os
import time

from tests.packages import declare
from unseam.execute.engines import get_backend, probing
from unseam.execute.engines.cpu import Xnnpack
from unseam.execute.engines.interpreter import InterpreterExecutable

STAGES = ("create", "prepare", "first call", "later call", "close")


def inject(monkeypatch, name, stage, after=2):
    """A call that fails does its work first and then spoils it, as a dying device might."""
    backend = get_backend(name)
    if stage == "create":
        monkeypatch.setitem(probing._answers, backend, "the injected fault")
        return
    real_prepare = backend.prepare

    def fail(*_):
        raise RuntimeError("the injected fault")

    def prepare(*arguments):
        executable = real_prepare(*arguments)
        invoke, calls = executable.invoke, iter(range(after if stage == "later call" else 0))

        def spoiling(work, buffers=()):
            results = work()
            if next(calls, None) is not None:
                return results
            for buffer in buffers:
                if buffer is not None:
                    buffer.fill(99)
            return fail()

        def failing(inputs, outputs, entry=0):
            return spoiling(lambda: invoke(inputs, outputs, entry), outputs)

        def failing_natively(handles):
            return handles._replace(run=lambda graph: spoiling(lambda: handles.run(graph)))

        def wrong(*call):
            return [array + 1 for array in invoke(*call)]

        if stage == "close":
            executable.close = fail
        elif stage == "numbers":
            executable.invoke = wrong
        elif isinstance(executable, InterpreterExecutable):  # a session may call below `invoke`
            executable.handles = list(map(failing_natively, executable.handles))
        else:
            executable.invoke = failing
        return executable

    monkeypatch.setattr(backend, "prepare", fail if stage == "prepare" else prepare)


class Crashes(Xnnpack):
    trusted = False

    def prepare(self, *_):
        os._exit(3)


class Hangs(Crashes):
    def prepare(self, *_):
        time.sleep(600)


def install_plugins(folder, monkeypatch):
    declare(
        folder,
        "faulty",
        # A back end is made once for each name, so other tests' plugins must have other names.
        f"[unseam.backends]\ndies = {__name__}:Crashes\nstalls = {__name__}:Hangs\n",
    )
    monkeypatch.syspath_prepend(folder)
