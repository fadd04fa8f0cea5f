"""Keeping an op on the CPU, in a file for stock LiteRT.

LiteRT offers no delegate a subgraph whose name starts with `VALIDATION:`. So the op goes into one,
and an IF whose condition is always true calls it.
"""

from collections.abc import Sequence

from unseam.ir.builder import Builder
from unseam.ir.copying import extract, free_tensors
from unseam.ir.graph import Graph, Model, Op, called_graphs
from unseam.ir.tensor import Tensor
from unseam.ir.values import is_weight_unpacking

_PREFIX = "VALIDATION:"


def is_undelegated(graph: Graph) -> bool:
    return graph.name.startswith(_PREFIX)


def is_kept_on_cpu(op: Op) -> bool:
    return op.type == "IF" and all(map(is_undelegated, op.subgraphs))


def can_keep_on_cpu(op: Op) -> bool:
    """A variable belongs to its subgraph, IF hands on no empty operand, and kernels may compute a
    constant result only once."""
    plain = all(tensor.size and not tensor.is_variable for tensor in op.tensors)
    if plain and op.graph and is_weight_unpacking(op):
        readers = op.output.consumers
        return (
            op.output not in op.graph.outputs
            and bool(readers)
            and all(map(can_keep_on_cpu, readers))
        )
    return plain and bool(op.outputs and free_tensors([op])) and not is_kept_on_cpu(op)


def call_on_cpu(
    b: Builder,
    ops: Sequence[Op],
    results: Sequence[Tensor],
    what: str = "",
    out: Sequence[Tensor] | None = None,
) -> list[Tensor]:
    """Add one op that runs `ops` on LiteRT's own kernels, and gives their `results`."""
    arguments = free_tensors(ops, results)
    body, *callees = extract(ops, results, arguments).graphs
    for each in (body, *callees):
        each.name, each.edited = f"{_PREFIX}unseam keeps this on the CPU {what}".rstrip(), True
    branches = {"then_subgraph_index": body, "else_subgraph_index": body}
    return b.multi("IF", True, *arguments, out=out or [each.like() for each in results], **branches)


def keep_on_cpu(model: Model, op: Op) -> None:
    """Weights are unpacked beside their reader: that kernel writes its result only at the first
    call, and an IF's results do not last until the next."""
    if op.graph is None:  # it went with an op that it feeds, or is fed by
        return
    if is_weight_unpacking(op):
        for reader in list(op.output.consumers):
            keep_on_cpu(model, reader)
        return
    graph, unpacking = op.graph, _unpacking_for(op)
    successor, builder = op.next, Builder()
    graph.remove(op)
    call_on_cpu(builder, [*unpacking, op], op.outputs, out=op.outputs)
    (call,) = builder.ops
    model.graphs += called_graphs(call.subgraphs[:1])
    call.origins, call.inputs[0].name = op.origins, f"{op.output.name}/on the CPU"
    graph.insert(call, successor)
    for maker in reversed(unpacking):
        if not maker.output.consumers and maker.output not in graph.outputs:
            graph.remove(maker)


def _unpacking_for(op: Op) -> list[Op]:
    makers = [x.producer for x in op.inputs if x.producer and is_weight_unpacking(x.producer)]
    return list(dict.fromkeys(each for maker in makers for each in [*_unpacking_for(maker), maker]))
