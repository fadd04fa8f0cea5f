"""Variants of a graph that show, or disturb, what happens inside it. The graph is not changed."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count

from unseam.ir import ABSENT, Builder, Graph, Model, Op, Tensor
from unseam.ir.copying import copy_model, extract
from unseam.ir.values import is_weight_unpacking


def is_numeric(tensor: Tensor) -> bool:
    """Whether its values can be handed in and out of LiteRT."""
    dtype = tensor.dtype
    return tensor is not ABSENT and dtype.bits >= 8 and dtype.numpy.isbuiltin == 1


def inner_tensors(graph: Graph) -> list[Tensor]:
    """Every number that the graph computes, in execution order."""
    ops = (op for op in graph.ops if not is_weight_unpacking(op))
    return [tensor for op in ops for tensor in op.outputs if is_numeric(tensor) and tensor.size]


def assembled(ops: Sequence[Op], outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Model:
    """As `extract`, with distinct names at the interface: LiteRT finds buffers by them."""
    model = extract(ops, outputs, inputs)
    graph, taken, numbers = model.graphs[0], set[str](), count()
    for tensor in dict.fromkeys(graph.inputs + graph.outputs):
        base = tensor.name or "tensor"
        while not tensor.name or tensor.name in taken:
            tensor.name = f"{base}_{next(numbers)}"
        taken.add(tensor.name)
    return model


def tap(builder: Builder, tensor: Tensor) -> Tensor:
    """A copy to hand out. Making the tensor itself an output can break a delegate's fused kernel.

    A further reader can only keep ops from being fused, which hides some faults and causes none.
    """
    if not tensor.rank:
        return tensor
    return builder.op("RESHAPE", tensor, tensor.shape, out=tensor.like(tensor.shape))


def exposed(graph: Graph, tensors: Sequence[Tensor], tapped: Collection[Op] = ()) -> Model:
    """Its outputs are `tensors`. Those that the `tapped` ops write are handed out as copies."""
    builder, wanted, copies = Builder(), set(tensors), {}
    for op in graph.ops:
        builder.ops.append(op)
        if op in tapped:
            for tensor in op.outputs:
                if tensor in wanted and tensor.consumers and not tensor.is_dynamic:
                    copies[tensor] = tap(builder, tensor)
    outputs = [copies.get(tensor, tensor) for tensor in tensors]
    return assembled(builder.ops, outputs, graph.inputs)


def fed(graph: Graph, given: Sequence[Tensor], outputs: Sequence[Tensor]) -> Model:
    """Each reader of a `given` tensor takes it from a further input, and so inherits no error."""
    stand_ins = {tensor: tensor.like(name=tensor.name) for tensor in given}
    ops = [op.copy((stand_ins.get(t, t) for t in op.inputs), op.outputs) for op in graph.ops]
    return assembled(ops, outputs, [*graph.inputs, *stand_ins.values()])


def disturbed(
    graph: Graph,
    outputs: Sequence[Tensor],
    disturb: Callable[[Builder, Tensor], Tensor],
    constants: Iterable[Tensor] = (),
) -> Model:
    """Every input and result, and each of `constants`, passes through `disturb` before use."""
    builder = Builder()
    changed = {tensor: disturb(builder, tensor) for tensor in [*graph.inputs, *constants]}
    for op in graph.ops:
        builder.ops.append(op.copy((changed.get(t, t) for t in op.inputs), op.outputs))
        if not is_weight_unpacking(op):
            changed |= {t: disturb(builder, t) for t in op.outputs if t is not ABSENT}
    return assembled(builder.ops, [changed.get(t, t) for t in outputs], graph.inputs)


def with_checked_slices(model: Model, graph: Graph) -> tuple[Model, Graph]:
    """A SLICE of fixed size reads past the end of an input that is too short. Here it fails."""
    if not any(map(_is_unchecked, model.ops())):
        return model, graph
    copy = copy_model(model)
    for op in filter(_is_unchecked, copy.ops()):
        assert op.graph
        op.output.signature, op.graph.edited = (-1,) * op.output.rank, True
    return copy, copy.graphs[model.graphs.index(graph)]


def _is_unchecked(op: Op) -> bool:
    return op.type == "SLICE" and op.inputs[0].is_dynamic and not op.output.is_dynamic
