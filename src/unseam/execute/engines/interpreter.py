"""A partition in LiteRT's Interpreter, which the CPU, delegate and Flex back ends share.

Calls go straight to the native wrapper: the public methods cost more than a small model does.
"""

import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unseam.execute.engines import native_log
from unseam.execute.engines.advice import flex_advice
from unseam.execute.interface import BackendError, Executable, Part, cause_of
from unseam.execute.nodes import running_nodes
from unseam.ir import Array, Model, opset

LITERT_ERRORS = (RuntimeError, ValueError, MemoryError)
NO_FLEX = "Select TensorFlow op"


class NoFlexDelegate(BackendError):
    """The model has Select TF ops, and this process has nothing to run them."""


class _Entry(NamedTuple):
    """A graph and its tensors, by their numbers in the file."""

    graph: int
    inputs: list[int]
    outputs: list[int]


class Handles(NamedTuple):
    """All that a call of one entry needs, looked up once."""

    write: Callable[[int, Array, int], None]  # raises ValueError for another type or shape
    run: Callable[[int], None]
    graph: int
    sources: list[int]
    views: list[Callable[[], Array]]  # these two raise ValueError for an empty output
    copies: list[Callable[[], Array]]


class InterpreterExecutable(Executable):
    """`delegates` makes the delegates for one interpreter, which go ahead of XNNPACK."""

    _announced = False  # XNNPACK prints a line, once in a process
    _interpreter: Any
    _native: Any
    handles: list[Handles]  # replaced when the interpreter is, and empty once it is closed

    def __init__(
        self, part: Part, threads: int, xnnpack: bool, delegates: Callable[[], list[Any]] = list
    ) -> None:
        self._part, self._threads = part, threads
        self._xnnpack, self._delegates = xnnpack, delegates
        announces = xnnpack and not self._announced
        with native_log.diverted() if announces else nullcontext():
            self._load()
        InterpreterExecutable._announced |= xnnpack

    def invoke(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None], entry: int = 0
    ) -> Sequence[Array]:
        if not self.handles:
            raise BackendError("the partition is closed")
        write, run, graph, sources, views, _ = self.handles[entry]
        try:
            try:
                if len(sources) == 1:  # setting up a loop costs as much as the copy
                    write(sources[0], inputs[0], graph)
                else:
                    for position, index in enumerate(sources):
                        write(index, inputs[position], graph)
            except ValueError:  # it compares the shapes anyway, so we do not
                self._resize(self._entries[entry], inputs)
            run(graph)
            try:
                return [views[0]()] if len(views) == 1 else [view() for view in views]
            except ValueError:
                return self.copied_outputs(entry)
        except LITERT_ERRORS as error:
            raise self.failure("run", error) from None

    def copied_outputs(self, entry: int) -> list[Array]:
        """The slow way to read them, which works for every type and shape."""
        graph, _, outputs = self._entries[entry]
        return [_copy_out(self._native, index, graph) for index in outputs]

    def nodes(self) -> tuple[int, list[int]]:
        """How many nodes of the first graph are delegates', and which of its ops remain."""
        return running_nodes(self._interpreter)

    def reset(self) -> None:
        if _changes_with_calls(self._part.model):
            self._load()  # nothing less resets a resource variable

    def save_state(self) -> list[Array] | None:
        if self._assigns_resources:
            return None  # the binding cannot read a resource variable
        return [_copy_out(self._native, index, graph) for graph, index in self._variables]

    def restore_state(self, state: Sequence[Array]) -> None:
        for (graph, index), value in zip(self._variables, state, strict=True):
            self._native.SetTensor(index, value, graph)

    @cached_property
    def _variables(self) -> list[tuple[int, int]]:
        return [
            (number, index)
            for number, graph in enumerate(self._part.model.graphs)
            for index, tensor in enumerate(graph.declared)
            if tensor.is_variable and tensor.consumers
        ]

    @cached_property
    def _assigns_resources(self) -> bool:
        return any(op.type == "ASSIGN_VARIABLE" for op in self._part.model.ops())

    def close(self) -> None:
        super().close()
        self._interpreter, self._native, self.handles = None, None, []

    def failure(self, verb: str, error: Exception) -> BackendError:
        if NO_FLEX in str(error):
            return NoFlexDelegate(flex_advice(self._part.model))
        return BackendError(f"LiteRT cannot {verb} it: {cause_of(error)}")

    def _load(self) -> None:
        try:
            self._open()
            try:
                for entry in self._entries:
                    self._native.AllocateTensors(entry.graph)
            except RuntimeError as error:
                if not self._is_dynamic() or _lacks_a_kernel(error):
                    raise
                self._open()  # the declared shapes are placeholders, so wait for real ones
        except LITERT_ERRORS as error:
            raise self.failure("prepare", error) from None

    def _open(self) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        source, plain = self._part.source, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        delegates = self._delegates()
        interpreter = Interpreter(
            model_path=str(source) if isinstance(source, Path) else None,
            model_content=None if isinstance(source, Path) else source,
            experimental_delegates=delegates,
            num_threads=self._threads,
            experimental_op_resolver_type=OpResolverType.AUTO if self._xnnpack else plain,
        )
        self._interpreter = interpreter
        self._native = interpreter._interpreter
        # We hold the wrapper directly, so it can outlive the object that keeps these for it.
        weakref.finalize(self._native, delegates.clear).atexit = False
        self._entries = _entries(self._native, self._part)
        self.handles = list(map(self._handles, self._entries))

    def _handles(self, entry: _Entry) -> Handles:
        native, (graph, inputs, outputs) = self._native, entry
        # A view is made anew at each call, since a tensor of data-dependent shape moves others.
        view = partial(native.tensor, self._interpreter)
        careful = partial(_copy_out, native)
        views, copies = (
            [partial(read if self._is_plain(i, graph) else careful, i, graph) for i in outputs]
            for read in (view, native.GetTensor)
        )
        return Handles(native.SetTensor, native.Invoke, graph, inputs, [*views], [*copies])

    def _is_plain(self, index: int, graph: int) -> bool:
        native = self._native
        dtype = np.dtype(native.TensorType(index, graph))
        is_packed = (
            dtype.kind in "iu"
            and dtype.itemsize == 1
            and self._part.model.graphs[graph].declared[index].dtype.bits < 8
        )
        return dtype.kind in "fiubc" and not is_packed and len(native.TensorSize(index, graph)) > 0

    def _is_dynamic(self) -> bool:
        return any(t.is_dynamic for graph in self._part.model.entry_graphs for t in graph.inputs)

    def _resize(self, entry: _Entry, inputs: Sequence[Array]) -> None:
        native = self._native
        feeds = list(zip(entry.inputs, inputs, strict=True))
        for index, value in feeds:
            native.ResizeInputTensor(index, np.array(value.shape, np.int32), False, entry.graph)
        native.AllocateTensors(entry.graph)
        for index, value in feeds:
            native.SetTensor(index, value, entry.graph)


def _entries(native: Any, part: Part) -> list[_Entry]:
    if not any(map(native.GetSubgraphIndexFromSignature, native.GetSignatureDefs())):
        # The usual case, which need not wait for the model to be read.
        return [_Entry(0, native.InputIndices().tolist(), native.OutputIndices().tolist())]
    entries = []
    for graph in part.model.entry_graphs:
        numbers = {tensor: number for number, tensor in enumerate(graph.declared)}
        inputs, outputs = ([numbers[t] for t in side] for side in (graph.inputs, graph.outputs))
        entries.append(_Entry(part.model.graphs.index(graph), inputs, outputs))
    return entries


def _copy_out(native: Any, index: int, graph: int) -> Array:
    shape = native.TensorSize(index, graph)
    if not shape.all():  # LiteRT refuses to read some empty tensors
        dtype = np.dtype(native.TensorType(index, graph))
        return np.empty(shape, object if dtype.kind in "SU" else dtype)
    return np.asarray(native.GetTensor(index, graph))


def _lacks_a_kernel(error: Exception) -> bool:
    return "unresolved custom op" in str(error) or NO_FLEX in str(error)


def _changes_with_calls(model: Model) -> bool:
    return model.has_state or any(op.type in opset.RANDOM | {"CUSTOM"} for op in model.ops())
