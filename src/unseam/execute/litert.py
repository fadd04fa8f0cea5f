"""Stock LiteRT, as the judge of what a model does."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, Self

from unseam.compare.detection import clear_unwritten
from unseam.compare.inputs import Sample, zeros
from unseam.errors import UnseamError
from unseam.execute import gpu_in_c, gpu_log, jobs, sequences, stock, tensorflow, tensorflow_engine
from unseam.execute.host import Host
from unseam.execute.process import ChildProcess, Reply
from unseam.execute.protocol import IN_FLOAT16, ON_GPU, Declared, Engine, Entry, Observation, Run
from unseam.execute.remote import RunnerCommand
from unseam.execute.stand_in import untestable, with_stand_ins
from unseam.execute.timer import Pace, medians_ms, quickest_ms
from unseam.ir import Buffer, Graph, Model, Shape
from unseam.ir.copying import copy_model, entry_alone
from unseam.ir.text import parse
from unseam.targets import Target
from unseam.targets.releases import known_release
from unseam.tflite.writer import stream

DEFAULT_TIME_LIMIT = 600.0
_LEAST_CALLS = 7
# Past this many signatures, only the first runs in the whole file, or the work would be quadratic.
_MOST_LOADED_TOGETHER = 8


class LiteRT:
    """Runs models in a child process. A crash, a hang or an error is a result, never raised.

    `runner` is a command that starts another Python, whose runtime is then the judge.
    """

    def __init__(
        self, time_limit: float = DEFAULT_TIME_LIMIT, runner: RunnerCommand | None = None
    ) -> None:
        self._child = ChildProcess(time_limit, "LiteRT", runner)
        self.has_runner = runner is not None
        if self.has_runner:
            self._child.start()  # one that does not work is reported before any work is done
        self._scratch = tempfile.TemporaryDirectory(prefix="unseam-", ignore_cleanup_errors=True)
        # A child of its own: importing some versions of TensorFlow gives LiteRT a Flex delegate.
        self._tensorflow = ChildProcess(time_limit, "TensorFlow")
        self._file_numbers = itertools.count()
        self._adapter: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()
        self._tensorflow.stop()
        self._scratch.cleanup()

    @property
    def host(self) -> Host:
        return self._child.host

    def own_release(self, target: Target) -> Target:
        """A runner stands for the app's runtime, for each delegate whose release was not named."""
        release = known_release(self.host.version) if self.has_runner else None
        is_open = target.is_delegate and target.least_runtime is not None and "@" not in target.name
        if release and is_open and release.ops >= (target.least_runtime or ()):
            return target.in_release(release)
        return target

    @property
    def deadline(self) -> float:
        return self._child.deadline

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Past this time on the monotonic clock, every call raises `OutOfTime`."""
        self._child.deadline = self._tensorflow.deadline = deadline
        try:
            yield
        finally:
            self._child.deadline = self._tensorflow.deadline = math.inf

    def run(
        self, model: Model, samples: list[Sample], engine: Engine, graph: Graph | None = None
    ) -> Run:
        """Run an entry graph, the first by default, on a model that has just been loaded.

        The calls follow one another, so state is carried. That includes explicit state: where a
        sample stops short of the inputs, each further `X_in` starts at zero and then takes `X_out`.
        """
        graph = graph or model.graphs[0]
        # A runner that the user names is the build that counts, unless the model is LiteRT-LM's.
        if self._needs_stand_ins(model, engine):
            if why := untestable(model):
                return Run(failure=why, observation=Observation("fails", why))
            place, model = model.entry_graphs.index(graph), with_stand_ins(model)
            graph = model.entry_graphs[place]
        if graph is not model.graphs[0] and len(model.signatures) > _MOST_LOADED_TOGETHER:
            model = entry_alone(model, graph)
            graph = model.graphs[0]
        if engine in ON_GPU + IN_FLOAT16 and samples:
            sizes = [list(alike) for _, alike in itertools.groupby(samples, _shapes)]
            if len(sizes) > 1:  # a compiled model takes one
                return Run.joined([self.run(model, each, engine, graph) for each in sizes])
            model, graph = self._with_real_shapes(model, graph, samples[0])
        with self.as_file(model) as path:
            load = _stock_load(path, model, graph, engine)
            reply = self._child.call(jobs.run, load, *with_state(graph, samples))
        answers = [clear_unwritten(graph, answer) for answer in reply.value or ()]
        return self._outcome(reply, engine, answers)

    def generate(
        self,
        model: Model,
        engine: Engine,
        wired: Sequence[tuple[Graph, int | None, list[tuple[int, int]], int | None]],
        *arguments: object,
    ) -> Reply:
        """The job `sequences.run`, for graphs with the rest of their `Wiring`."""

        def job(loads: list[jobs.Load]) -> Reply:
            wirings = [sequences.Wiring(load, *w[1:]) for load, w in zip(loads, wired, strict=True)]
            return self._child.call(sequences.run, wirings, *arguments)

        return self._on_entries([(model, graph) for graph, *_ in wired], engine, job)

    def time_entries(
        self, calls: Sequence[tuple[Model, Graph, Sample]], engine: Engine, timer: object
    ) -> Reply:
        def job(loads: list[jobs.Load]) -> Reply:
            return self._child.call(jobs.time, loads, [sample for *_, sample in calls], timer)

        return self._on_entries([(model, graph) for model, graph, _ in calls], engine, job)

    def _on_entries(
        self,
        entries: Sequence[tuple[Model, Graph]],
        engine: Engine,
        job: Callable[[list[jobs.Load]], Reply],
    ) -> Reply:
        """Each is loaded alone, since an engine packs the weights of every graph that it loads."""
        with ExitStack() as stack:
            loads = []
            for model, graph in entries:
                alone = entry_alone(model, graph)
                alone.in_litertlm = model.is_for_litert_lm
                if self._needs_stand_ins(alone, engine):
                    if why := untestable(alone):
                        return Reply(None, why, "")
                    alone = with_stand_ins(alone)
                path = stack.enter_context(self.as_file(alone))
                loads.append(_stock_load(path, alone, alone.graphs[0], engine))
            reply = job(loads)
        return reply._replace(failure=self._outcome(reply, engine, []).failure)

    def _needs_stand_ins(self, model: Model, engine: Engine) -> bool:
        return engine in ON_GPU and (model.is_for_litert_lm or not self.has_runner)

    def _outcome(self, reply: Reply, engine: Engine, answers: list[Sample]) -> Run:
        if engine not in ON_GPU:
            return Run(answers, reply.failure)
        self._adapter = self._adapter or gpu_log.adapter(reply.log)
        observation = gpu_log.observe(reply.log, reply.failure)
        if reply.failure and observation.outcome != "fails":
            self._child.stop()  # a failed run can leave the shared GPU device unusable
        return Run(answers, observation.failure or reply.failure, observation)

    def _with_real_shapes(self, model: Model, graph: Graph, sample: Sample) -> tuple[Model, Graph]:
        """CompiledModel sizes its buffers from the file, and cuts a larger result short.

        The file gives a dynamic tensor a placeholder, and a custom op's results, such as a
        detector's boxes, often no shape at all.
        """
        resized = any(v.shape != x.shape for v, x in zip(sample, graph.inputs, strict=False))
        resized |= any(y.is_dynamic for y in graph.outputs)
        makers = (y.producer for y in graph.outputs if not y.rank)
        if (
            not (resized or any(op and op.type in ("CUSTOM", "IF") for op in makers))
            or model.unknown_fields
        ):
            return model, graph
        on_cpu = self.run(model, [sample], "xnnpack", graph)
        if on_cpu.failure:
            return model, graph
        copy = copy_model(model)
        twin = copy.graphs[model.graphs.index(graph)]
        twin.edited = True
        for tensors, values in ((twin.inputs, sample), (twin.outputs, on_cpu.outputs[0])):
            for tensor, value in zip(tensors, values, strict=False):
                tensor.shape = value.shape
        return copy, twin

    def run_reference(
        self,
        model: Model,
        samples: list[Sample],
        engine: Engine = "builtin",
        graph: Graph | None = None,
    ) -> Run:
        """Like `run`, but on the CPU any Select TF ops get TensorFlow's kernels."""
        graph = graph or model.graphs[0]
        if engine in ON_GPU + IN_FLOAT16 or not tensorflow.is_needed(graph):
            return self.run(model, samples, engine, graph)
        if tensorflow.draws_at_random(graph):
            return Run(failure=tensorflow.NOT_REPEATABLE)
        if not tensorflow.is_installed():
            return Run(failure=tensorflow.NOT_INSTALLED)
        with self.as_file(model) as path:
            load = partial(tensorflow_engine.load, Path(path), model.graphs.index(graph))
            reply = self._tensorflow.call(jobs.run, load, samples)
        return Run(reply.value or [], reply.failure)

    def observe(self, model: Model, engine: Engine) -> Observation:
        """Load a model on a delegate, without running it, and see what the delegate takes."""
        if engine == "gpu":
            observation = self.run(model, [], engine).observation
            assert observation
            return observation
        with self.as_file(model) as path:
            reply = self._child.call(stock.xnnpack_nodes, Path(path))
        if reply.failure:
            return Observation("fails", reply.failure)
        partitions, left = reply.value
        if not left:
            return Observation("whole", partitions=partitions, left=left)
        return Observation("partial" if partitions else "none", partitions=partitions, left=left)

    def time(
        self, models: Sequence[Model], samples: list[Sample], engine: Engine, seconds: float
    ) -> list[float] | None:
        """Median seconds per call, interleaved, each on its own sample. The CPU has one thread."""
        pace = Pace.at_least(_LEAST_CALLS, seconds / len(models))
        timer = partial(medians_ms, pace=pace)
        return [ms / 1e3 for ms in self._time(models, samples, engine, timer) or ()] or None

    def least_cpu_seconds(
        self, models: Sequence[Model], samples: list[Sample], seconds_each: float
    ) -> list[float] | None:
        """Each model's call in its quickest spell, with a warm cache, on one CPU thread."""
        timer = partial(quickest_ms, seconds_each=seconds_each)
        return [ms / 1e3 for ms in self._time(models, samples, "xnnpack", timer) or ()] or None

    def _time(
        self, models: Sequence[Model], samples: list[Sample], engine: Engine, timer: object
    ) -> Any:
        with ExitStack() as stack:
            loads = [
                _stock_load(stack.enter_context(self.as_file(each)), each, each.graphs[0], engine)
                for each in models
            ]
            filled = [
                with_state(model.graphs[0], [sample])[0][0]
                for model, sample in zip(models, samples, strict=True)
            ]
            return self._child.call(jobs.time, loads, filled, timer).value

    @cached_property
    def gpu(self) -> str | None:
        """The name of the GPU, if the accelerator works on this machine."""
        works = self.observe(parse("RELU(f32[1, 2, 2, 4])"), "gpu").outcome == "whole"
        return (self._adapter or "unnamed GPU") if works else None

    @property
    def why_no_gpu(self) -> str:
        if self.has_runner:
            return f"LiteRT's GPU accelerator does not work on the runner, {self.host}"
        return "LiteRT's GPU accelerator finds no driver on this machine"

    @property
    def gpu_is_real(self) -> bool:
        """A software driver places and computes as a GPU does, but its timings mean nothing."""
        return self.gpu is not None and not self.gpu.endswith(gpu_log.SOFTWARE_MARK)

    def available(self, engine: Engine) -> bool:
        if engine == "gpu":
            return self.gpu is not None
        if engine in IN_FLOAT16:  # an older runtime may lack the setting
            model = parse("RELU(f32[1, 2, 2, 4])")
            has_device = engine not in ON_GPU or self.gpu is not None
            return has_device and not self.run(model, [], engine).failure
        return self.observe(parse("RELU(f32[4])"), engine).outcome == "whole"

    @contextmanager
    def as_file(self, model: Model) -> Iterator[str]:
        model = with_external_weights_inside(model)
        if model.path and not model.edited:
            yield str(model.path)
            return
        with self.scratch_file(".tflite", partial(stream, model)) as path:
            yield path

    @contextmanager
    def scratch_file(self, suffix: str, write: Callable[[BinaryIO], object]) -> Iterator[str]:
        path = Path(self._scratch.name) / f"{next(self._file_numbers)}{suffix}"
        try:
            try:
                with path.open("wb") as file:
                    write(file)
            except OSError as error:
                raise UnseamError(f"cannot write to {path.parent}: {error.strerror}.") from None
            yield str(path)
        finally:
            with suppress(OSError):
                path.unlink()


def _shapes(sample: Sample) -> list[Shape]:
    return [value.shape for value in sample]


def with_external_weights_inside(model: Model) -> Model:
    """LiteRT's Python interpreter does not load external weights."""
    if not any(t.external for graph in model.graphs for t in graph.declared or graph.tensors()):
        return model
    model = copy_model(model)
    for graph in model.graphs:
        graph.edited = True
        for tensor in graph.tensors():
            if tensor.external and tensor.data:
                tensor.buffer, tensor.external = Buffer(tensor.data), None
    return model


def _stock_load(file: str, model: Model, graph: Graph, engine: Engine) -> jobs.Load:
    path, (entry, outputs) = Path(file), entry_and_outputs(model, graph)
    if engine == "gpu16-buffers":
        return partial(gpu_in_c.Gpu, path, gpu_in_c.FLOAT16_IN_BUFFERS, entry, outputs)
    if engine == "xnnpack16":
        return partial(stock.CpuInFloat16, path, entry, outputs)
    if engine in ON_GPU:
        return partial(stock.gpu, path, engine == "gpu", entry, outputs)
    is_first = graph is model.graphs[0]
    return partial(stock.Cpu, path, engine == "xnnpack", None if is_first else entry)


def entry_and_outputs(model: Model, graph: Graph) -> tuple[Entry | None, Declared]:
    """What the stock engines are told of a graph, since they do not read the file."""
    entry = None
    if signature := next((s for s in model.signatures if s.graph is graph), None):
        inputs = {tensor: name for name, tensor in signature.inputs}
        outputs = {tensor: name for name, tensor in signature.outputs}
        entry = Entry(
            signature.key,
            [inputs.get(tensor, tensor.name) for tensor in graph.inputs],
            [outputs.get(tensor, tensor.name) for tensor in graph.outputs],
        )
    return entry, [(tensor.shape, tensor.dtype.numpy.name) for tensor in graph.outputs]


def with_state(graph: Graph, samples: list[Sample]) -> tuple[list[Sample], list[tuple[int, int]]]:
    """The samples with zeros for the inputs that they lack, and what `jobs.run` is to carry."""
    given = min(map(len, samples), default=len(graph.inputs))
    results = {tensor.name.removesuffix("_out"): n for n, tensor in enumerate(graph.outputs)}
    carried = [
        (results[name], position)
        for position, tensor in enumerate(graph.inputs[given:], given)
        if (name := tensor.name.removesuffix("_in")) in results
    ]
    filled = [[*sample, *map(zeros, graph.inputs[len(sample) :])] for sample in samples]
    return filled, carried
