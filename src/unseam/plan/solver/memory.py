"""What counts against a processor's memory limit."""

from collections.abc import Iterable

from unseam.ir import Op
from unseam.plan.solver.ties import Ties, with_callees


def op_footprint(ties: Ties, op: Op) -> tuple[int, int]:
    """The bytes of the op's weights, and of the tensors that it reads and writes in a call.

    Engines repack weights for each op, so shared ones count each time, and as they are unpacked.
    """
    stored = {t for t in op.tensors if t in op.inputs and not ties.flows(t)}
    inner = {t for each in with_callees(op)[1:] for t in each.inputs if t.is_constant}
    computed = set(op.tensors) - stored
    return sum(t.nbytes for t in stored | inner), sum(t.nbytes for t in computed)


def memory_needed(ties: Ties, ops: Iterable[Op]) -> int:
    """The weights of each op, plus the tensors of the largest."""
    footprints = [op_footprint(ties, op) for op in ops]
    return sum(stored for stored, _ in footprints) + max((c for _, c in footprints), default=0)
