"""How a child is to load a model or a bundle, and what it reports of where the work went."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from unseam.execute import Sample, bench_jobs
from unseam.execute.bench_jobs import Opened, Subject
from unseam.execute.engines import get_backend
from unseam.execute.engines.delegate import DelegateLibrary
from unseam.execute.interface import Settings
from unseam.execute.protocol import Declared, Entry
from unseam.execute.timer import once
from unseam.runtime.bundle import read_bundle
from unseam.runtime.events import PartitionInfo
from unseam.runtime.partition_runner import Conditions
from unseam.runtime.session import Session

BUNDLE = "bundle"


class Seen(NamedTuple):
    """Where the work really went."""

    partitions: Sequence[PartitionInfo] = ()  # of our runtime
    events: Sequence[str] = ()
    nodes: tuple[int, list[int]] | None = None  # the Interpreter's delegate nodes, and the ops left


@dataclass(frozen=True)
class Launch:
    """All that a child needs to run one configuration."""

    source: Path | bytes
    engine: str  # `BUNDLE`, or the back end that stock LiteRT is to use
    is_first_graph: bool
    ends: tuple[Entry | None, Declared]
    signature: str | None
    samples: list[Sample]
    threads: int
    options: Mapping[str, str]
    use_xnnpack: bool = True  # for what an accelerator leaves
    named: tuple[str, ...] = ()  # a bundle loads a delegate library only if it is named

    @property
    def subject(self) -> Subject:
        return Subject(
            self._opener(), self.source, self.samples, self.threads, self.engine == "gpu"
        )

    def _opener(self) -> Callable[[Subject], Opened]:
        (entry, outputs), xnnpack = self.ends, self.use_xnnpack
        if self.engine == BUNDLE:
            return self._open_bundle
        if self.engine == "gpu":
            float32 = self.options.get("precision") == "fp32"
            return partial(
                bench_jobs.on_gpu, float32=float32, entry=entry, outputs=outputs, xnnpack=xnnpack
            )
        on_cpu = partial(bench_jobs.on_interpreter, entry=None if self.is_first_graph else entry)
        if isinstance(backend := get_backend(self.engine), DelegateLibrary):
            make = partial(backend._create, self.options)
            return partial(on_cpu, xnnpack=xnnpack, make_delegate=make)
        return partial(on_cpu, xnnpack=self.engine == "xnnpack")

    def _open_bundle(self, _: Subject) -> Opened:
        plan, load_ms = once(read_bundle, self.source)
        session, compile_ms = once(Session, plan, self.conditions)
        signature = self.signature

        def seen() -> dict[str, Any]:
            used = session.partitions_for(self.samples[0], signature)
            partitions = [each for each in session.partitions if each.index in used]
            return {"partitions": partitions, "events": list(map(str, session.events))}

        return Opened(lambda x: session.run(x, signature), load_ms, compile_ms, seen)

    @property
    def conditions(self) -> Conditions:
        return Conditions(Settings(self.threads, self.options), named=self.named)
