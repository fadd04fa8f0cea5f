"""One way to run a model on any back end, always in a child process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

from unseam.compare.noise import ACCELERATOR, CPU, FLOAT16, Precision
from unseam.errors import UnseamError
from unseam.execute import Engine, LiteRT, Run, Sample, jobs
from unseam.execute.interface import Part, Settings
from unseam.execute.litert import DEFAULT_TIME_LIMIT, with_state
from unseam.execute.process import ChildProcess
from unseam.execute.protocol import IN_FLOAT16, ON_GPU, Placed
from unseam.ir import Graph, Model, Op
from unseam.ir.copying import extract
from unseam.ir.graph import called_graphs
from unseam.ir.randomness import with_seeds
from unseam.partition import mirror
from unseam.targets import TARGETS, Target

_STOCK = ("builtin", "xnnpack", "gpu")


@dataclass
class Runner:
    """LiteRT's own engines fall back to the CPU as they do in an app. Others take all or none."""

    name: str
    device: str
    target: Target | None
    litert: LiteRT
    child: ChildProcess | None = None
    fresh: bool = False  # each call starts from zero state
    seeded: bool = True  # random ops draw the same numbers at every load

    @property
    def engine(self) -> Engine:
        assert not self.child
        return cast(Engine, self.name)

    @property
    def precision(self) -> Precision:
        return CPU if self.is_stock_cpu else FLOAT16 if self.name in IN_FLOAT16 else ACCELERATOR

    @property
    def is_stock_cpu(self) -> bool:
        return self.name in ("builtin", "xnnpack")

    def run(self, model: Model, samples: list[Sample], graph: Graph | None = None) -> Run:
        graph = graph or model.graphs[0]
        if self.seeded:
            model, graph = with_seeds(model, graph)
        is_carried = any(len(each) < len(graph.inputs) for each in samples)
        if self.fresh and len(samples) > 1 and (is_carried or model.has_state):
            return Run.joined([self.run(model, [sample], graph) for sample in samples])
        if self.child:
            from unseam.execute.engines.loaded import OnBackend

            with self.litert.as_file(model) as path:
                entry = model.entry_graphs.index(graph)
                load = partial(OnBackend, self.name, Part(Path(path)), Settings(), entry)
                reply = self.child.call(jobs.run, load, *with_state(graph, samples))
            return Run(reply.value or [], reply.failure)
        engine = self.engine
        run = self.litert.run_reference(model, samples, engine, graph)
        # On a busy machine, the GPU accelerator can give up waiting for a model that compiled.
        if run.timed_out and run.observation and run.observation.outcome != "fails":
            return self.litert.run(model, samples, engine, graph)
        return run

    def evaluate(self, model: Model, samples: list[Sample]) -> list[Sample] | None:
        run = self.run(model, samples)
        return None if run.failure else run.outputs

    def on(self, engine: Engine) -> "Runner":
        """One of LiteRT's own engines, used in the same way."""
        return replace(stock(engine, self.litert), fresh=self.fresh)

    def placement(self, model: Model, graph: Graph) -> tuple[Placed, list[Op]]:
        """What it says that it takes of a graph that it ran, and the ops that may be those."""
        total = sum(each.op_count for each in called_graphs([graph]))
        if self.child or self.name == "builtin":
            return Placed("whole", total, total), graph.ops
        # The GPU's log does not say which signature it speaks of.
        alone = model if len(model.entry_graphs) == 1 else graph_alone(graph)
        seen = self.litert.observe(alone, "xnnpack" if self.is_stock_cpu else "gpu")
        if seen.outcome == "fails":
            return Placed("partial", None, total), graph.ops
        if self.name == "xnnpack":
            left = set(seen.left or ())
            taken = [op for index, op in enumerate(graph.ops) if index not in left]
            return Placed(seen.outcome, len(taken), graph.op_count), taken
        if seen.outcome == "none":
            return Placed("none", 0, total), []
        placed = Placed(seen.outcome, total - sum(split.on_cpu for split in seen.splits), total)
        # The log gives counts alone. Where the rules reach the same, they say which ops.
        predicted = mirror(model, self.litert.own_release(TARGETS["gpu"])).graphs[graph].delegated
        counts = len(predicted), graph.op_count - len(predicted)
        agrees = any((split.on_gpu, split.on_cpu) == counts for split in seen.splits)
        return placed, [op for op in graph.ops if op in predicted or not agrees]


def stock(engine: Engine, litert: LiteRT) -> Runner:
    if engine in ON_GPU:
        return Runner(engine, litert.gpu or "no GPU", litert.own_release(TARGETS["gpu"]), litert)
    target = TARGETS.get(engine)
    return Runner(engine, "CPU", target and litert.own_release(target), litert)


def graph_alone(graph: Graph) -> Model:
    return extract(graph.ops, graph.outputs, graph.inputs)


@contextmanager
def open_runner(name: str, litert: LiteRT) -> Iterator[Runner]:
    """Refuses a back end that does not work on this machine."""
    name = "xnnpack" if name.lower() == "cpu" else name.lower() if name.lower() in _STOCK else name
    if name in _STOCK:
        if name == "gpu" and litert.gpu is None:
            raise UnseamError(
                f"{litert.why_no_gpu}. Without --on gpu, verify still simulates float16, and"
                " `unseam check` names known hazards."
            )
        yield stock(cast(Engine, name), litert)
        return
    if litert.has_runner:
        raise UnseamError(f"a runner has only LiteRT's own back ends: {', '.join(_STOCK)}.")
    from unseam.execute.engines import get_backend, probe

    backend = get_backend(name)
    found = probe(backend)
    with ChildProcess(DEFAULT_TIME_LIMIT) as child:
        yield Runner(name, str(found), TARGETS.get(backend.target or ""), litert, child)
