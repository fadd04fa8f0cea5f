"""A copy of a graph, and of those that it calls, for inputs of given shapes."""

import math
import shlex
from collections.abc import Mapping, Sequence

from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.ir import Builder, Graph, Op, Shape, Signature, Tensor
from unseam.ir.shapes import is_sized, with_bare_size
from unseam.rewrites.editor import Editor
from unseam.rewrites.shapes.sizing import Misfit, resized
from unseam.rewrites.shapes.specialise import Specialiser

_MOST_DOUBLINGS, _MOST_ELEMENTS = 18, 2**22


def pinned_graph(graph: Graph, shapes: Mapping[str, Shape], litert: LiteRT) -> Graph:
    """An input that `shapes` does not name keeps the shape that the file declares."""
    inputs = _sized_inputs(graph, shapes)
    try:
        return _specialised(graph, inputs, litert)
    except Misfit as misfit:
        given = ", ".join(f"{tensor.name}={list(tensor.shape)}" for tensor in inputs)
        working = _working_shapes(graph, litert)
        advice = shape_advice(working) if working else "Give another shape with --shape."
        raise UnseamError(f"the model cannot take {given}: {misfit}. {advice}") from None


def beyond_placeholders(graph: Graph, litert: LiteRT) -> dict[str, Shape]:
    """Shapes that the graph can take, if it cannot take those that the file declares."""
    is_open = any(x.is_dynamic for x in graph.inputs)
    return _working_shapes(graph, litert) if is_open and not can_take(graph, {}, litert) else {}


def shape_flags(shapes: Mapping[str, Sequence[int]]) -> str:
    words = (
        f"{name}=" * (len(shapes) > 1) + ",".join(map(str, shape)) for name, shape in shapes.items()
    )
    return " ".join(f"--shape {shlex.quote(word)}" for word in words)


def shape_advice(working: Mapping[str, Sequence[int]]) -> str:
    return f"Give the size that the app uses; it can take {shape_flags(working)}, for one."


def _working_shapes(graph: Graph, litert: LiteRT) -> dict[str, Shape]:
    """The first that work as the open sizes double, as for a sound of at least one window."""
    dynamic = [x for x in graph.inputs if x.is_dynamic]
    for power in range(_MOST_DOUBLINGS if dynamic else 0):
        shapes = with_bare_size(dynamic, {x.name: x.shape for x in dynamic}, 2**power)
        if sum(map(math.prod, shapes.values())) > _MOST_ELEMENTS:
            break
        if can_take(graph, shapes, litert):
            return shapes
    return {}


def can_take(graph: Graph, shapes: Mapping[str, Shape], litert: LiteRT) -> bool:
    try:
        _specialised(graph, _sized_inputs(graph, shapes), litert)
    except Misfit:
        return False
    return True


def _sized_inputs(graph: Graph, shapes: Mapping[str, Shape]) -> list[Tensor]:
    return [resized(t, tuple(shapes.get(t.name, t.shape))) for t in graph.inputs]


def signature_for(graph: Graph, old: Signature) -> Signature:
    """The signature `old`, for a pinned copy of its graph."""
    inputs = dict(zip(old.graph.inputs, graph.inputs, strict=True))
    outputs = dict(zip(old.graph.outputs, graph.outputs, strict=True))
    inner = {tensor.name: tensor for tensor in graph.tensors()}
    return Signature(
        old.key,
        graph,
        [(name, inputs.get(t) or inner[t.name]) for name, t in old.inputs],
        [(name, outputs.get(t) or inner[t.name]) for name, t in old.outputs],
        old.residue,
    )


def _specialised(graph: Graph, inputs: Sequence[Tensor], litert: LiteRT) -> Graph:
    b = Builder()
    results = dict(zip(graph.outputs, _Pinner(b, litert).run(graph, inputs), strict=True))
    for old, new in results.items():
        if old.producer and not new.producer:  # folded, but an output needs an op to write it
            results[old] = b.op("RESHAPE", new, new.shape, out=resized(old, new.shape))
            b.ops[-1].origins = old.producer.origins
    pinned = Graph(inputs, [results[old] for old in graph.outputs], b.ops, graph.name)
    pinned.residue = graph.residue
    Editor(pinned).remove_unused(pinned.ops)
    pinned.edited = True
    return pinned


class _Pinner(Specialiser):
    """Gives each call its own copy of the subgraphs, sized for that call."""

    def apply(self, old: Op, inputs: list[Tensor]) -> list[Tensor]:
        op = old.copy(inputs, old.outputs)
        match op.type:
            case "WHILE" | "STABLEHLO_WHILE":
                results = [self._pin_loop(op)]
            case "IF" | "STABLEHLO_CASE":
                results = self._pin_branches(op)
            case "STABLEHLO_COMPOSITE":
                decomposition = self._called(op.subgraphs[0], inputs)
                op.options["decomposition_subgraph_index"] = decomposition
                results = [decomposition.outputs]
            case _:
                return super().apply(old, inputs)
        op.outputs = tuple(map(_agreed, old.outputs, zip(*results, strict=True)))
        return self.builder.add(op)

    def _called(self, callee: Graph, arguments: Sequence[Tensor]) -> Graph:
        return _specialised(callee, _parameters(callee, arguments), self.litert)

    def _pin_branches(self, op: Op) -> list[list[Tensor]]:
        def pinned(branch: Graph) -> Graph:
            try:
                return self._called(branch, op.inputs[1:])
            except Misfit:  # the condition may be there to keep this shape from the branch
                return branch

        for option, value in op.options.items():
            op.options[option] = (
                tuple(map(pinned, value)) if type(value) is tuple else pinned(value)
            )
        return [branch.outputs for branch in op.subgraphs]

    def _pin_loop(self, op: Op) -> list[Tensor]:
        """A variable stays dynamic unless an iteration is seen to keep its shape."""
        body = op.options["body_subgraph_index"]
        variables = _parameters(body, op.inputs)
        while True:
            pinned = _specialised(body, [tensor.copy() for tensor in variables], self.litert)
            steps = zip(body.inputs, variables, pinned.outputs, strict=True)
            kept = [_agreed(old, [a, b]) if is_sized(a) else a for old, a, b in steps]
            if _shapes(kept) == _shapes(variables):
                break
            variables = [
                new if new.is_dynamic or new.shape == old.shape else _varying(old)
                for old, new in zip(variables, kept, strict=True)
            ]
        op.options["body_subgraph_index"] = pinned
        cond = op.options["cond_subgraph_index"]
        inputs = [tensor.copy() for tensor in variables]
        op.options["cond_subgraph_index"] = _specialised(cond, inputs, self.litert)
        return variables


def _shapes(tensors: Sequence[Tensor]) -> list[Shape | None]:
    return [None if tensor.is_dynamic else tensor.shape for tensor in tensors]


def _parameters(callee: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
    return [_agreed(old, [new]) for old, new in zip(callee.inputs, arguments, strict=True)]


def _agreed(declared: Tensor, possible: Sequence[Tensor]) -> Tensor:
    """A copy of `declared`, with the shape of the tensors that it can be, if they have just one."""
    if not all(map(is_sized, possible)):
        return declared.copy()
    shapes = {tensor.shape for tensor in possible}
    return resized(declared, shapes.pop()) if len(shapes) == 1 else _varying(declared)


def _varying(declared: Tensor) -> Tensor:
    varying = declared.copy()
    if not declared.is_dynamic:
        varying.signature = (-1,) * max(declared.rank, 1)
    return varying
