"""Faults put into real back ends, and third-party back ends that crash or hang."""

import os
import time

from unseam.backends.engines import get_backend, probing
from unseam.backends.engines.cpu import Xnnpack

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

        def failing(inputs, outputs, entry=0):
            results = invoke(inputs, outputs, entry)
            if next(calls, None) is not None:
                return results
            for buffer in outputs:
                if buffer is not None:
                    buffer.fill(99)
            return fail()

        def wrong(*call):
            return [array + 1 for array in invoke(*call)]

        if stage == "close":
            executable.close = fail
        else:
            executable.invoke = wrong if stage == "numbers" else failing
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
    package = folder / "faulty-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        # A back end is made once for each name, so other tests' plugins must have other names.
        f"[unseam.backends]\ndies = {__name__}:Crashes\nstalls = {__name__}:Hangs\n"
    )
    monkeypatch.syspath_prepend(folder)
