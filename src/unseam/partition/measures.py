"""What a placement is worth: its seams, and the share of the compute that it accelerates."""

from dataclasses import dataclass

from unseam.cost import operations
from unseam.cost.work import multiply_adds
from unseam.ir import DType, Op, Tensor, opset
from unseam.ir.graph import called_graphs
from unseam.ir.suppression import suppresses
from unseam.ir.values import is_weight_unpacking
from unseam.partition.plan import GraphPlan, Outcome, Plan
from unseam.targets import Target


@dataclass
class Seam:
    """A hand-over between the delegate and LiteRT's own kernels."""

    after: Op
    to_delegate: bool
    tensors: list[Tensor]
    conversions: list[str]

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors)


def seams(plan: GraphPlan, target: Target) -> list[Seam]:
    found: list[Seam] = []
    crossed: set[Tensor] = set()
    last: Op | None = None
    for turn in plan.turns:
        if all(map(is_weight_unpacking, turn)):
            continue
        inside = turn[0] in plan.delegated
        if last and (last in plan.delegated) != inside:
            tensors = [
                tensor
                for tensor in dict.fromkeys(t for op in turn for t in op.inputs)
                if tensor.producer
                and (tensor.producer in plan.delegated) != inside
                and not is_weight_unpacking(tensor.producer)
                and tensor not in crossed
            ]
            crossed.update(tensors)
            found.append(_seam(last, inside, tensors, target))
        last = turn[-1]
    return found


def _seam(after: Op, to_delegate: bool, tensors: list[Tensor], target: Target) -> Seam:
    kinds = sorted({kind for t in tensors for kind in _conversions(t, to_delegate, target)})
    return Seam(after, to_delegate, tensors, kinds)


def converted_bytes(tensors: list[Tensor], target: Target) -> int:
    return sum(4 * tensor.size for tensor in tensors if _conversions(tensor, True, target))


def _conversions(tensor: Tensor, to_delegate: bool, target: Target) -> list[str]:
    """A GPU computes in floats, and stores channels in groups of four."""
    if target.on_cpu or target.integers:
        return []
    kinds = []
    if tensor.quantization and tensor.dtype is not DType.FLOAT32:
        kinds.append("dequantise" if to_delegate else "quantise")
    if tensor.shape[-1:] != (4,):
        kinds.append("layout")
    return kinds


def is_whole_but_for_suppression(plan: Plan) -> bool:
    """Whether the CPU only ends the model by choosing among boxes, as it does best.

    It may also cut out and convert what the suppression reads, and tidy what that gives.
    """
    if plan.outcome is not Outcome.PARTIAL:
        return False
    first, *others = plan.graphs.values()
    if len(first.partitions) != 1 or any(len(g.delegated) < g.graph.op_count for g in others):
        return False
    left = [op for op in first.graph.ops if op not in first.delegated]
    tail: set[Op | None] = set()
    for op in left:
        if suppresses(op) or (any(x.producer in tail for x in op.inputs) and not multiply_adds(op)):
            tail.add(op)
    for op in reversed(left):
        readers = [reader for y in op.outputs for reader in y.consumers]
        if op.type in opset.SELECTIONS | opset.CONVERSIONS and readers and tail.issuperset(readers):
            tail.add(op)
    after = (reader for op in left for y in op.outputs for reader in y.consumers)
    return tail.issuperset(left) and first.delegated.isdisjoint(after)


def compute_share(plan: Plan) -> float:
    """From 0 to 1. Where no op does any arithmetic, it is the share of the ops."""
    if plan.outcome is Outcome.FAILS:
        return 0.0
    work = [
        (_work(op, op in graph.delegated), op in graph.delegated)
        for graph in plan.graphs.values()
        for op in graph.graph.ops
    ]
    if total := sum(amount for amount, _ in work):
        return sum(amount for amount, delegated in work if delegated) / total
    return sum(delegated for _, delegated in work) / len(work) if work else 1.0


def _work(op: Op, delegated: bool) -> int:
    if delegated and op.subgraphs:  # taken as one op, so its subgraphs have no plan of their own
        return sum(operations(inner) for g in called_graphs(op.subgraphs) for inner in g.ops)
    return operations(op)
