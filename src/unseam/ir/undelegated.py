"""Keeping an op on the CPU, in a file for stock LiteRT.

LiteRT offers no delegate a subgraph whose name starts with `VALIDATION:`. So the op goes into one,
and an IF whose condition is always true calls it.
"""

from unseam.ir.builder import Builder
from unseam.ir.copying import extract, free_tensors
from unseam.ir.graph import Graph, Model, Op

_PREFIX = "VALIDATION:"
_NAME = f"{_PREFIX}unseam keeps this on the CPU"


def is_undelegated(graph: Graph) -> bool:
    return graph.name.startswith(_PREFIX)


def is_kept_on_cpu(op: Op) -> bool:
    return op.type == "IF" and all(map(is_undelegated, op.subgraphs))


def can_keep_on_cpu(op: Op) -> bool:
    """A variable belongs to its subgraph, and IF hands on no empty operand."""
    plain = all(tensor.size and not tensor.is_variable for tensor in op.tensors)
    return plain and bool(op.outputs) and not is_kept_on_cpu(op)


def keep_on_cpu(model: Model, op: Op) -> None:
    assert op.graph
    graph, arguments = op.graph, free_tensors([op])
    body, *callees = extract([op], op.outputs, arguments).graphs
    for each in (body, *callees):
        each.name, each.edited = _NAME, True
    model.graphs += [body, *callees]
    successor, builder = op.next, Builder()
    graph.remove(op)
    branches = {"then_subgraph_index": body, "else_subgraph_index": body}
    builder.multi("IF", builder.constant(True), *arguments, out=op.outputs, **branches)
    (call,) = builder.ops
    call.origins, call.inputs[0].name = op.origins, f"{op.output.name}/on the CPU"
    graph.insert(call, successor)
