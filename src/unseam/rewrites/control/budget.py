"""How large an unrolled loop may be."""

from collections import Counter
from collections.abc import Sequence

from unseam.cost.work import multiply_adds
from unseam.ir import Op
from unseam.ir.values import stored_source
from unseam.rewrites.rewrite import require

_MAX_OPS = 50_000
_MAX_REPEATED_MIB = 512


def require_few_ops(count: int) -> None:
    require(count <= _MAX_OPS, f"it would be over {_MAX_OPS:,} ops")


def require_little_memory(ops: Sequence[Op]) -> None:
    """The file holds shared weights once, but a delegate may pack a copy for each op."""
    readers = Counter(op.inputs[1] for op in ops if multiply_adds(op))
    repeated = sum((n - 1) * t.nbytes for t, n in readers.items() if stored_source(t)) >> 20
    reason = f"a delegate would hold {repeated:,} MiB of copies of its weights"
    require(repeated <= _MAX_REPEATED_MIB, f"{reason}; the limit is {_MAX_REPEATED_MIB}")
