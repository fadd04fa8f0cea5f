"""Loading a model or a bundle so that it can be called. This runs in a child process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from unseam.execute import Sample, stock
from unseam.execute.engines import get_backend
from unseam.execute.engines.delegate import DelegateLibrary
from unseam.execute.engines.interpreter import InterpreterExecutable
from unseam.execute.interface import Part, Settings
from unseam.execute.litert import entry_and_outputs
from unseam.execute.timer import once
from unseam.runtime.bundle import read_bundle
from unseam.runtime.partition_runner import Conditions
from unseam.runtime.session import Session

BUNDLE = "bundle"


@dataclass(frozen=True)
class Launch:
    """All that a child needs to run one configuration."""

    source: Path | bytes
    engine: str  # `BUNDLE`, or the back end that stock LiteRT is to use
    entry: int
    signature: str | None
    samples: list[Sample]
    threads: int
    options: Mapping[str, str]
    use_xnnpack: bool = True  # for what an accelerator leaves
    named: tuple[str, ...] = ()  # a bundle loads a delegate library only if it is named


class Runner(NamedTuple):
    call: Callable[[Sample], object]  # writes the inputs, runs, and copies the outputs out
    load_ms: float
    compile_ms: float
    engine: object


class StockInterpreter(InterpreterExecutable):
    """Knows how long the file took to open. XNNPACK is applied later, at the allocation."""

    open_ms = 0.0

    def _open(self) -> None:
        self.open_ms += once(super()._open)[1]

    def compute_again(self) -> None:
        """The first graph on the last call's inputs, with no copy in or out."""
        self._native.Invoke(0)


def import_runtime(launch: Launch) -> None:
    module = "compiled_model" if launch.engine == "gpu" else "interpreter"
    import_module(f"ai_edge_litert.{module}")


def open_runner(launch: Launch, part: Part) -> Runner:
    if launch.engine == BUNDLE:
        return _open_bundle(launch)
    return _open_gpu(launch, part) if launch.engine == "gpu" else _open_interpreter(launch, part)


def _open_bundle(launch: Launch) -> Runner:
    plan, load_ms = once(read_bundle, launch.source)
    conditions = Conditions(Settings(launch.threads, launch.options), named=launch.named)
    session, compile_ms = once(Session, plan, conditions)
    signature = launch.signature
    return Runner(lambda x: session.run(x, signature), load_ms, compile_ms, session)


def _open_interpreter(launch: Launch, part: Part) -> Runner:
    backend = get_backend(launch.engine)
    if isinstance(backend, DelegateLibrary):
        load_ms = _ms_to_open(part)
        delegate, create_ms = once(backend._create, launch.options)
        executable, ms = once(
            StockInterpreter, part, launch.threads, launch.use_xnnpack, [delegate].copy
        )
        compile_ms = create_ms + ms
    else:
        executable, ms = once(StockInterpreter, part, launch.threads, launch.engine == "xnnpack")
        load_ms, compile_ms = executable.open_ms, ms - executable.open_ms
    invoke, entry = executable.invoke, launch.entry
    return Runner(
        lambda x: [y.copy() for y in invoke(x, (), entry)], load_ms, compile_ms, executable
    )


def _open_gpu(launch: Launch, part: Part) -> Runner:
    load_ms, float32 = _ms_to_open(part), launch.options.get("precision") == "fp32"
    ends = entry_and_outputs(part.model, part.model.entry_graphs[launch.entry])
    gpu, ms = once(stock.Gpu, _source(part), float32, *ends, launch.threads, launch.use_xnnpack)
    return Runner(gpu.run, load_ms, ms + once(lambda: gpu.buffers)[1], gpu)


def _ms_to_open(part: Part) -> float:
    """An accelerator opens and compiles in one step, so the opening is timed without it."""
    import_module("ai_edge_litert.interpreter")
    return once(stock.Cpu, _source(part), True)[1]


def _source(part: Part) -> str | bytes:
    return part.source if isinstance(part.source, bytes) else str(part.source)
