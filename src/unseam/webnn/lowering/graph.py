"""Lowering a whole graph: the order of its operations, and its inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence

from unseam.errors import UnseamError
from unseam.ir import Model, Signature, Tensor
from unseam.ir.in_place import prevent_overwriting
from unseam.lowering.orders import moves_data
from unseam.plan.direct import simplified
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
from unseam.webnn.lowering.held import Held, plain
from unseam.webnn.lowering.scope import LOWERINGS, Scope
from unseam.webnn.nodes import Node, Value, in_order

SIGNATURE = "serving_default"


def lower(inputs: Sequence[Value], outputs: Mapping[str, Value]) -> Model:
    """A model of one graph and one signature, with these inputs and outputs in this order."""
    scope, nodes = Scope(), in_order(outputs.values())
    operands = (value for node in nodes for value in node.operands)
    _check_supported(nodes, [*inputs, *outputs.values(), *operands])
    sources = [Tensor(v.name or "", STORED[v.data_type], v.shape) for v in inputs]
    scope.values.update(zip(inputs, map(plain, sources), strict=True))
    for node in nodes:
        built = LOWERINGS[node.op](node, scope)
        results = [built] if isinstance(built, Held) else built
        for value, held in zip(node.outputs, results, strict=True):
            assert held.shape == value.shape, f"{node.op} gave {held.shape}, not {value.shape}"
            scope.values[value] = held
    sinks = _named_outputs(scope, outputs)
    model = scope.b.model(sources, sinks)
    named = [[(tensor.name, tensor) for tensor in side] for side in (sources, sinks)]
    model.signatures.append(Signature(SIGNATURE, model.graphs[0], named[0], named[1]))
    prevent_overwriting(model.graphs[0])
    return simplified(model)


def _check_supported(nodes: Iterable[Node], values: Iterable[Value]) -> None:
    for node in nodes:
        if node.op not in LOWERINGS:
            raise UnseamError(f"unsupported operation: {node.op}")
    for value in values:
        if value.data_type not in STORED:
            raise UnseamError(f"unsupported data type: {value.data_type}")


def _named_outputs(scope: Scope, outputs: Mapping[str, Value]) -> list[Tensor]:
    """A tensor of its own for each output."""
    sinks: dict[Tensor, None] = {}
    for name, value in outputs.items():
        x = _stored(scope, value)
        if x.producer is None or x in sinks:
            x = scope.b.op("RESHAPE", x, x.shape, out=x.like())
        x.name, sinks[x] = name, None
    return list(sinks)


def _stored(scope: Scope, value: Value) -> Tensor:
    held = scope.held(value)
    x = scope.read(value) if moves_data(held.shape, held.order) else scope.arranged(held)
    return scope.b.narrowed(x, STORED[value.data_type])
