from collections.abc import Container, Sequence

from unseam.ir import Graph, Model, Op
from unseam.ir.values import is_weight_unpacking
from unseam.rewrites.editor import is_pure
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite


@model_rewrite(
    "refused-op-first",
    Exactness.EXACT,
    clears="",
    late=True,
    examples=[
        Example(
            "xnnpack",
            "SOFTMAX(ADD(TANH(f32[4, 16]), CAST(bool[4, 16], out_data_type=f32)))",
            whole=False,
        ),
    ],
)
def refused_op_first(model: Model, context: Context) -> list[str]:
    """Start with an op that must stay on the CPU, if that joins two partitions.

        delegate, CPU (the mask), delegate  ->  CPU (the mask), delegate

    LiteRT gives the first turn to the side that owns the first op. If the delegate starts, it runs
    until it needs the CPU's result, and the seam falls there, often at the largest tensor.
    """
    changes = []
    for graph in () if model.control_edges else model.live_graphs():
        if op := _better_first_op(graph, context):
            graph.remove(op)
            graph.insert(op, graph.ops[0])
            changes.append(f"moved {op.label} to the start of {graph.name or 'a subgraph'}")
    return changes


def _better_first_op(graph: Graph, context: Context) -> Op | None:
    ops = graph.ops
    sources = (op for op in ops if not any(tensor.producer for tensor in op.inputs))
    movable = (op for op in sources if is_pure(op) and not is_weight_unpacking(op))
    first = next((op for op in movable if context.findings(op)), None)
    if first is None or context.findings(ops[0]):
        return None
    refused = {op for op in ops if context.findings(op)}
    return first if _partitions(ops, refused, True) < _partitions(ops, refused, False) else None


def _partitions(ops: Sequence[Op], refused: Container[Op], cpu_starts: bool) -> int:
    """The two sides take turns, each running all that it can. This counts the delegate's."""
    turns: dict[Op | None, int] = {}
    for op in ops:
        ready = max((turns.get(tensor.producer, 0) for tensor in op.inputs), default=0)
        turns[op] = ready + ((ready % 2 == 0) != ((op in refused) == cpu_starts))
    return len({turns[op] for op in ops if op not in refused})
