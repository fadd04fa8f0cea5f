"""Apps resize inputs that the file declares static. The fixed model must be right then, or refuse.

Rewrites are made for the declared sizes, and most that depend on them fail to prepare at any other.
Where one would run and be wrong, an op that changes nothing makes the model refuse instead.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from unseam.compare.probes import resized_probes
from unseam.ir import Builder, DType, Op, Tensor
from unseam.optimise.entries import Entry
from unseam.optimise.rewritten import Rewritten
from unseam.optimise.search import Candidate, Search
from unseam.rewrites.editor import PIN_MARK
from unseam.rewrites.shapes.pinning import can_take

_NO_LONGER = (
    "The original could be resized to {sizes}, which it does not declare. The fixed model refuses"
    " that; to run at another size, convert the model at that size and fix it."
)


@dataclass
class _Sizes:
    """The original at other sizes."""

    entry: Entry

    @cached_property
    def others(self) -> list[Entry]:
        """Only where it runs with another count of elements: a swap alone can fool a RESHAPE."""
        graph = self.entry.reference.graph
        tried = (replace(self.entry, probes=probes) for probes in resized_probes(graph))
        ran = [entry for entry in tried if not entry.expected.failure]
        declared = [x.size for x in graph.inputs]
        return ran if any([v.size for v in e.samples[0]] != declared for e in ran) else []


@dataclass
class Resizing:
    search: Search
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)

    def guarded(self, candidate: Candidate) -> Candidate | None:
        """None if no guard keeps it from answering wrongly."""
        self.notes.clear()
        for sizes in self._sizes if candidate.model is not self.search.original else ():
            for by_axis in (False, True, None):
                wrong, refused = _outcomes(sizes, candidate)
                wrong = list(filter(self._is_defined, wrong))
                if not wrong:
                    break
                if by_axis is None:
                    return None
                guard = partial(_guard, sizes.entry, wrong, by_axis)
                candidate = self.search.revised(candidate, guard)
            if refused:
                shapes = [list(value.shape) for value in refused[0].samples[0]]
                self.notes.append(_NO_LONGER.format(sizes=", ".join(map(str, shapes))))
        return candidate

    def _is_defined(self, entry: Entry) -> bool:
        """At some sizes the original runs only by reading past the end of a tensor."""
        graph, sample = entry.reference.graph, entry.samples[0]
        shapes = {x.name: value.shape for x, value in zip(graph.inputs, sample, strict=True)}
        return can_take(graph, shapes, self.search.litert)

    @cached_property
    def _sizes(self) -> list[_Sizes]:
        if "static-shapes" in self.search.request.allow and any(
            x.is_dynamic for entry in self.entries for x in entry.reference.graph.inputs
        ):
            return []
        # No drawn input of another size is a step of a sequence.
        return [_Sizes(e) for e in self.entries if not (e.is_generated or e.expected.failure)]


def _outcomes(sizes: _Sizes, candidate: Candidate) -> tuple[list[Entry], list[Entry]]:
    """The sizes at which it is wrong, and those that it refuses."""
    wrong, refused = [], []
    for entry in sizes.others:
        pair = entry.pair(candidate.model)
        if [x.rank for x in pair.inputs] != [x.rank for x in pair.reference.graph.inputs]:
            return [], sizes.others
        trial = entry.trial(candidate.model, entry.cpu.engine)
        if trial.verdict is None:
            refused.append(entry)
        elif not (trial.verdict.passed and _same_shapes(entry, trial.run.outputs[0])):
            wrong.append(entry)
    return wrong, refused


def _same_shapes(entry: Entry, answer: list[np.ndarray]) -> bool:
    sides = zip(entry.expected.outputs[0], answer, strict=False)
    return all(a.shape == b.shape or a.ndim != b.ndim for a, b in sides)


def _guard(
    entry: Entry, wrong: list[Entry], by_axis: bool, result: Rewritten, twins: dict[Op, Op]
) -> None:
    """A RESHAPE refuses another count of elements; a SUB of zeros, another length of one axis."""
    pair = entry.pair(result.model)
    graph = pair.tested.graph
    for place, x in enumerate(pair.inputs):
        shapes = {each.samples[0][place].shape for each in wrong} - {x.shape}
        b, guarded = Builder(), x
        counted = x.is_dynamic or all(op.type == "RESHAPE" for op in x.consumers)
        if shapes and not by_axis and not counted:
            guarded = b.op("RESHAPE", x, x.shape, out=x.like(name=f"{x.name}{PIN_MARK}"))
        elif by_axis and (x.dtype in (DType.FLOAT32, DType.INT32, DType.INT64) or x.quantization):
            for axis in _changed_axes(x, shapes):
                zeros = np.zeros([n if each == axis else 1 for each, n in enumerate(x.shape)])
                y = x.like(name=f"{x.name}{PIN_MARK} along {axis}")
                guarded = b.op("SUB", guarded, b.constant_like(x, zeros), out=y)
        readers, first = list(x.consumers), graph.ops[0]
        for op in b.ops:
            graph.insert(op, first)
        for reader in readers if b.ops else ():
            graph.rewire(reader, [guarded if t is x else t for t in reader.inputs], reader.outputs)
        if b.ops and x.name not in result.guards:
            result.guards.append(x.name)


def _changed_axes(x: Tensor, shapes: set[tuple[int, ...]]) -> list[int]:
    """As few as tell each of `shapes` from the declared one."""
    axes: list[int] = []
    for shape in sorted(shapes):
        changed = [axis for axis, size in enumerate(x.shape) if 1 < size != shape[axis]]
        if set(axes).isdisjoint(changed):
            axes += changed[:1]
    return axes
