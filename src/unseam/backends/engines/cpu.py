"""LiteRT's own CPU paths."""

from unseam.backends.engines import host
from unseam.backends.engines.interpreter import InterpreterExecutable
from unseam.backends.interface import Backend, Device, Executable, Part, Settings


class Builtin(Backend):
    """LiteRT's kernels with no delegate."""

    name = "builtin"
    trusted = keeps_state = resizes = True

    def probe(self) -> Device:
        return host.cpu_device(host.litert_version())

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        return InterpreterExecutable(part, settings.threads, xnnpack=False)


class Xnnpack(Builtin):
    """What stock LiteRT does by default: XNNPACK, and its own kernels for the ops that remain."""

    name = target = "xnnpack"

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        return InterpreterExecutable(part, settings.threads, xnnpack=True)
