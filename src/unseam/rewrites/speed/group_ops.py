"""The order of a file's ops, which decides the partitions of an NPU."""

from collections.abc import Container, Sequence

from unseam.ir import Graph, Model, Op
from unseam.ir.graph import ordering_constraints
from unseam.ir.schedule import runs, schedule
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite
from unseam.targets import Effect, Target


@model_rewrite(
    "group-accepted-ops",
    Exactness.EXACT,
    clears="",
    late=True,
    order=60,
    examples=[
        Example(
            "qualcomm",
            """
            first = TANH(f32[1, 8])
            bits = BITWISE_XOR(i32[4], i32[4])
            second = EXP(first)
            return BITWISE_XOR(bits, i32[4]), LOGISTIC(second)
            """,
            whole=False,
        ),
    ],
)
def group_accepted_ops(model: Model, context: Context) -> list[str]:
    """Reorder ops so that those which an NPU takes stand side by side.

        NPU, CPU, NPU, CPU, NPU  ->  NPU, NPU, NPU, CPU, CPU

    LiteRT's NPU compiler ends a partition at every refused op in the file's list, even one on
    another branch of the graph. The order changes only if that leaves fewer partitions.
    """
    targets = [target for target in context.targets if target.in_file_order]
    changes = []
    for graph in model.live_graphs() if targets and not model.control_edges else ():
        ops = graph.ops
        accepted = [_accepted(ops, target) for target in targets]
        constraints = ordering_constraints(graph, None)
        orders = [[op for turn in schedule(ops, a, constraints) for op in turn] for a in accepted]
        best = min([ops, *orders], key=lambda order: _partitions(order, accepted))
        if best is not ops:
            _reorder(graph, best)
            before, after = _partitions(ops, accepted), _partitions(best, accepted)
            name = graph.name or "a subgraph"
            changes.append(f"reordered the ops of {name}: {before} partitions became {after}")
    return changes


def _accepted(ops: Sequence[Op], target: Target) -> set[Op]:
    return {op for op in ops if all(f.effect is not Effect.REFUSED for f in target.findings(op))}


def _partitions(ops: Sequence[Op], accepted: Sequence[Container[Op]]) -> int:
    return sum(run[0] in chosen for chosen in accepted for run in runs(ops, chosen))


def _reorder(graph: Graph, ops: Sequence[Op]) -> None:
    for op in ops:
        graph.remove(op)
        graph.insert(op)
