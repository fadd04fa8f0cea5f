"""LiteRT's own CPU paths."""

from collections.abc import Mapping

from unseam.execute.engines import host
from unseam.execute.engines.advice import flex_ops
from unseam.execute.engines.interpreter import InterpreterExecutable
from unseam.execute.interface import Backend, Device, Executable, Part, Settings
from unseam.ir import Model


class Builtin(Backend):
    """LiteRT's kernels with no delegate."""

    name = "builtin"
    trusted = keeps_state = resizes = True

    def probe(self) -> Device:
        return host.cpu_device(host.litert_version())

    def refusals(self, model: Model) -> Mapping[int, str]:
        ops = enumerate(model.graphs[0].ops)
        return {index: "it needs TensorFlow's kernels" for index, op in ops if flex_ops([op])}

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        return InterpreterExecutable(part, settings.threads, xnnpack=False)


class Xnnpack(Builtin):
    """What stock LiteRT does by default: XNNPACK, and its own kernels for the ops that remain."""

    name = target = "xnnpack"

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        return InterpreterExecutable(part, settings.threads, xnnpack=True)
