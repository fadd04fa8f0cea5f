"""Applying patches to a graph, in a way that can be undone."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

from unseam.ir import ABSENT, Builder, Graph, Op, Tensor, flex, same_quantization
from unseam.ir.graph import has_side_effect
from unseam.ir.randomness import is_random
from unseam.ir.shapes import is_sized
from unseam.rewrites import has_builtin_form
from unseam.rewrites.rewrite import require

Action: TypeAlias = Callable[[], object]

_NAME_MARK = "/unseam:"
PIN_MARK = "/size pinned"
"""In the name of what an op writes whose only job is to refuse an input of another size."""


class Editor:
    """Edits one graph, and notes every op whose situation an edit may have changed."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.touched: dict[Op, None] = {}
        self._journal: list[tuple[Action, Action]] = []  # how to do each step, and to undo it
        self._outputs = set(graph.outputs)
        self._interface = self._outputs | set(graph.inputs)

    def checkpoint(self) -> int:
        return len(self._journal)

    def step(self, do: Action, undo: Action) -> None:
        do()
        self._journal.append((do, undo))

    def on_commit(self, look: Action) -> None:
        """If the edit is kept, `look` sees the graph as it is now. Most edits are not kept."""
        self._journal.append((look, lambda: None))

    def rollback(self, checkpoint: int) -> None:
        while len(self._journal) > checkpoint:
            self._journal.pop()[1]()

    def commit(self) -> list[Op]:
        """Keep every edit, by playing them again from the start. Returns the ops they touched."""
        steps = [do for do, _ in self._journal]
        self.rollback(0)
        for do in steps:
            do()
        touched, self.touched = self.touched, {}
        return list(touched)

    def replace(
        self, op: Op, built: Sequence[Op], results: Sequence[Tensor], label: str
    ) -> list[Op]:
        """Put `built` in the place of `op`, and return the ops that were added.

        The op's output tensors live on wherever a new op can write them, so names, signatures and
        graph outputs are undisturbed.
        """
        made = {tensor for new in built for tensor in new.outputs}
        inherited: dict[Tensor, Tensor] = {}
        forwarded: list[tuple[Tensor, Tensor]] = []
        for old, new in zip(op.outputs, results, strict=True):
            if new in made and new not in inherited and not _resolves(op, old, new):
                inherited[new] = old
            else:
                forwarded.append((old, new))
        added = [_substituted(new, inherited) for new in built]
        name_after(op, added, label, results)
        successor = op.next
        self._remove(op)
        for new_op in added:
            self._insert(new_op, successor)
        for old, new in forwarded:
            forward = self._resolve if _resolves(op, old, new) else self._forward
            if copy := forward(old, inherited.get(new, new), successor):
                added.append(copy)
        for new_op in added:
            new_op.origins = op.origins
        self.remove_unused([*(tensor.producer for tensor in op.inputs), *added])
        return [new_op for new_op in added if new_op.graph]

    def remove_unused(self, candidates: Iterable[Op | None]) -> int:
        """Remove the candidates that nothing needs, and whatever only they needed."""
        pending, removed = list(candidates), 0
        while pending:
            op = pending.pop()
            if op and op.graph and not self._is_needed(op):
                self._remove(op)
                pending += [tensor.producer for tensor in op.inputs]
                removed += 1
        return removed

    def _is_needed(self, op: Op) -> bool:
        used = any(tensor.consumers or tensor in self._outputs for tensor in op.outputs)
        return used or not (is_pure(op) or flex.only_computes(op))

    def _forward(self, old: Tensor, new: Tensor, successor: Op | None) -> Op | None:
        """Make the readers of `old` read `new`. Returns the copying op, if one was needed."""
        if old not in self._outputs:
            self._rename(old, new, old.consumers)
        elif new.producer and new not in self._interface:
            self._rename(new, old, [new.producer, *new.consumers])
        else:
            require(not old.is_dynamic, "an output of dynamic shape cannot be copied")
            return self._copy(new, old, successor)
        return None

    def _resolve(self, old: Tensor, new: Tensor, successor: Op | None) -> Op | None:
        """Forward a dynamic tensor to a static one. A graph output keeps its declared shape."""
        self._rename(old, new, old.consumers)
        return self._copy(new, old, successor) if old in self._outputs else None

    def _copy(self, source: Tensor, output: Tensor, successor: Op | None) -> Op:
        builder = Builder()
        builder.op("RESHAPE", source, source.shape, out=output)
        self._insert(builder.ops[0], successor)
        return builder.ops[0]

    def _rename(self, old: Tensor, new: Tensor, ops: Iterable[Op]) -> None:
        for op in list(ops):
            inputs, outputs = ([new if t is old else t for t in s] for s in (op.inputs, op.outputs))
            undo = partial(self.graph.rewire, op, op.inputs, op.outputs)
            self.step(partial(self.graph.rewire, op, inputs, outputs), undo)
            self._touch(op)

    def _insert(self, op: Op, before: Op | None) -> None:
        self.step(partial(self.graph.insert, op, before), partial(self.graph.remove, op))
        self._touch(op)

    def _remove(self, op: Op) -> None:
        self._touch(op)
        self.step(partial(self.graph.remove, op), partial(self.graph.insert, op, op.next))

    def _touch(self, op: Op) -> None:
        near = {op: None} | {t.producer: None for t in op.inputs if t.producer}
        for tensor in op.outputs:
            near.update(tensor.consumers)
        self.step(lambda: self.touched.update(near), lambda: None)


def is_pure(op: Op) -> bool:
    """Whether the op's outputs depend on its inputs alone, and it does nothing else."""
    if op.type in ("IF", "WHILE", "STABLEHLO_COMPOSITE"):
        return all(is_pure(inner) for graph in op.subgraphs for inner in graph.ops)
    return not (
        has_side_effect(op)
        or (op.type == "CUSTOM" and not has_builtin_form(op))
        or is_random(op)
        or any(tensor.is_variable for tensor in op.inputs + op.outputs)
    )


def check_results(op: Op, results: Sequence[Tensor]) -> None:
    """A replacement must be of the type that the file declares for the output."""
    for old, new in zip(op.outputs, results, strict=True):
        alike = old.dtype is new.dtype and (old.shape == new.shape or _resolves(op, old, new))
        require(alike, f"it would give {new.dtype}{list(new.shape)}, not the declared type")
        require(same_quantization(old.quantization, new.quantization), "it would requantise")


def _resolves(op: Op, old: Tensor, new: Tensor) -> bool:
    """Whether `new` has the real shape of a dynamic output. Only static inputs can tell it."""
    if not (old.is_dynamic or is_sized(old)):  # of unknown rank, and perhaps a scalar
        is_inner = op.graph is not None and old not in op.graph.outputs
        return is_inner and not new.shape and all(map(is_sized, (new, *op.inputs)))
    if not old.is_dynamic or any(tensor.is_dynamic for tensor in (new, *op.inputs)):
        return False
    declared = old.signature or ()
    fits = all(size in (-1, real) for size, real in zip(declared, new.shape, strict=False))
    return fits and old.rank in (0, new.rank)


def _substituted(op: Op, mapping: dict[Tensor, Tensor]) -> Op:
    return op.copy((mapping.get(t, t) for t in op.inputs), (mapping.get(t, t) for t in op.outputs))


def name_after(op: Op, added: list[Op], label: str, results: Sequence[Tensor] = ()) -> None:
    """New tensors are named after the output, so that they still point to the source layer."""
    layer = op.output.name.partition(_NAME_MARK)[0] if op.outputs else ""
    tensors = [*(tensor for new in added for tensor in new.inputs + new.outputs), *results]
    for tensor in tensors:
        if not tensor.name and tensor is not ABSENT:
            tensor.name = f"{layer}{_NAME_MARK}{label}"


def number_new_tensors(graph: Graph) -> None:
    """Make the names that rewrites gave unique."""
    for number, tensor in enumerate(graph.tensors()):
        if not tensor.name or _NAME_MARK in tensor.name:
            tensor.name = f"{(tensor.name or _NAME_MARK).rstrip('0123456789.')}.{number}"
