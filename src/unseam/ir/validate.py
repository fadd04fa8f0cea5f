"""Structural checks. A model that fails one cannot be reasoned about, let alone run."""

import math
from graphlib import CycleError, TopologicalSorter

from unseam.errors import ModelError
from unseam.ir.declaration import DECLARED
from unseam.ir.graph import ABSENT, Graph, Model, Op
from unseam.ir.tensor import Tensor

MAX_RANK = 64
MAX_ELEMENTS = 2**48
MAX_NESTING = 64

OPERAND_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError)
"""What code for valid ops raises on one that passes these checks yet makes no sense, such as one
with a stride of zero or a float for an axis."""


def validate(model: Model) -> None:
    """Raise `ModelError` for the first structural fault."""
    if not model.graphs:
        raise ModelError("it has no subgraphs")
    for number, graph in enumerate(model.graphs):
        for tensor in graph.tensors():
            if fault := _tensor_fault(tensor):
                raise ModelError(f"tensor {tensor.name[:200]!r} of subgraph {number} {fault}")
        _check_order(graph, number)
    _check_calls(model)


def _tensor_fault(tensor: Tensor) -> str | None:
    if tensor.rank > MAX_RANK:
        return f"has rank {tensor.rank}; the limit is {MAX_RANK}"
    if min(tensor.shape, default=0) < 0 or math.prod(filter(None, tensor.shape)) > MAX_ELEMENTS:
        return f"has the impossible shape {list(tensor.shape)}"
    data = tensor.data if tensor.external else tensor.data or None
    if data is not None and not tensor.sparsity and len(data) < tensor.nbytes:
        return f"needs {tensor.nbytes} bytes but stores {len(data)}"
    return None


def _check_order(graph: Graph, number: int) -> None:
    done: set[Op | None] = {None}
    for index, op in enumerate(graph.ops):
        declared = DECLARED[op.type]
        inputs, outputs = declared.least_inputs, declared.least_outputs
        fault = None
        if len(op.inputs) < inputs or ABSENT in op.inputs[:inputs]:
            fault = f"lacks one of its {inputs} required inputs"
        elif len(op.outputs) < outputs or ABSENT in op.outputs[:outputs]:
            fault = "has no output"
        elif any(t.producer is not op and _needs_one_writer(t, op) for t in op.outputs):
            fault = "writes a tensor that another op also writes"
        elif any(t.producer not in done and not t.is_variable for t in op.inputs):
            fault = _describe_early_read(graph)
        if fault:
            raise ModelError(f"op #{index} ({op.label[:200]}) of subgraph {number} {fault}")
        done.add(op)


def _needs_one_writer(tensor: Tensor, op: Op) -> bool:
    """Ops that a vendor's compiler made may each write their own part of a concatenation."""
    writers = {op.label, tensor.producer.label if tensor.producer else ""}
    return tensor is not ABSENT and not (op.type == "CUSTOM" and len(writers) == 1)


def _describe_early_read(graph: Graph) -> str:
    producers = {op: [t.producer for t in op.inputs if t.producer] for op in graph.ops}
    try:
        TopologicalSorter(producers).prepare()
    except CycleError:
        return "reads a tensor before it is written, because the graph has a cycle"
    return "reads a tensor before it is written: the ops are out of order"


def _check_calls(model: Model) -> None:
    callees = {graph: {c for op in graph.ops for c in op.subgraphs} for graph in model.graphs}
    depth: dict[Graph, int] = {}
    try:
        for graph in TopologicalSorter(callees).static_order():
            depth[graph] = 1 + max((depth[callee] for callee in callees[graph]), default=0)
    except CycleError:
        raise ModelError("its subgraphs call each other in a cycle") from None
    if max(depth.values()) > MAX_NESTING:
        raise ModelError(f"its subgraphs nest deeper than the limit of {MAX_NESTING}")
