"""Lowering a whole graph: the order of its operations, and its inputs and outputs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from unseam.errors import UnseamError
from unseam.ir import Model, Signature, Tensor
from unseam.lowering.orders import moves_data
from unseam.webnn.lowering import (  # noqa: F401 (they declare the lowerings)
    activations,
    arithmetic,
    conversions,
    convolution,
    indexing,
    logic,
    movement,
    normalisation,
    pooling,
    products,
    recurrent,
    reductions,
    resampling,
)
from unseam.webnn.lowering.data_types import STORED
from unseam.webnn.lowering.emitter import unreshaped
from unseam.webnn.lowering.held import Held, plain
from unseam.webnn.lowering.scope import LOWERINGS, Scope
from unseam.webnn.nodes import Node, Value, in_order

SIGNATURE = "serving_default"


@dataclass(frozen=True)
class Lowered:
    model: Model


def lower(inputs: Sequence[Value], outputs: Mapping[str, Value]) -> Lowered:
    """A model of one graph and one signature, with these inputs and outputs in this order."""
    scope, nodes = Scope(), in_order(outputs.values())
    readers = Counter([*outputs.values(), *(v for node in nodes for v in node.operands)])
    _check_supported(nodes, [*inputs, *readers])
    sources = [Tensor(v.name or "", STORED[v.data_type], v.shape) for v in inputs]
    scope.values.update(zip(inputs, map(plain, sources), strict=True))
    for node in nodes:
        built = LOWERINGS[node.op](node, scope)
        results = [built] if isinstance(built, Held) else built
        for value, held in zip(node.outputs, results, strict=True):
            assert held.shape == value.shape, f"{node.op} gave {held.shape}, not {value.shape}"
            scope.values[value] = held
            if readers[value] > 1:
                scope.shared.add(unreshaped(held.tensor))
    sinks = _named_outputs(scope, outputs)
    model = scope.b.model(sources, sinks)
    named = [[(tensor.name, tensor) for tensor in side] for side in (sources, sinks)]
    model.signatures.append(Signature(SIGNATURE, model.graphs[0], named[0], named[1]))
    return Lowered(model)


def _check_supported(nodes: Iterable[Node], values: Iterable[Value]) -> None:
    for node in nodes:
        if node.op not in LOWERINGS:
            raise UnseamError(f"unsupported operation: {node.op}")
    for value in values:
        if value.data_type not in STORED:
            raise UnseamError(f"unsupported data type: {value.data_type}")


def _named_outputs(scope: Scope, outputs: Mapping[str, Value]) -> list[Tensor]:
    """A tensor of its own for each output, which nothing reads: the GPU may not write those."""
    b = scope.b
    results = [_stored(scope, value) for value in outputs.values()]
    b.prune(results)
    taken = {tensor for op in b.ops for tensor in op.inputs}
    sinks = []
    for name, x in zip(outputs, results, strict=True):
        if x.producer is None or x in taken:
            x = b.op("RESHAPE", x, x.shape, out=x.like())
        x.name = name
        taken.add(x)
        sinks.append(x)
    return sinks


def _stored(scope: Scope, value: Value) -> Tensor:
    held = scope.held(value)
    x = scope.read(value) if moves_data(held.shape, held.order) else scope.arranged(held)
    return scope.b.narrowed(x, STORED[value.data_type])
