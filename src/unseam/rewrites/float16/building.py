"""What these rewrites share."""

from collections.abc import Sequence
from functools import wraps

from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.rewrite import Context, OpFunction, require

_SIZE_FREE = opset.ELEMENTWISE | {"SOFTMAX"}


def is_flagged(op: Op, code: str, context: Context) -> bool:
    return any(finding.code == code for finding in context.findings(op))


def at_any_size(cure: OpFunction) -> OpFunction:
    """Carry open dimensions through the ops that a cure builds. It declines if one holds a size."""

    @wraps(cure)
    def opened(op: Op, b: Builder, context: Context) -> Tensor | Sequence[Tensor]:
        results = cure(op, b, context)
        for new in b.ops:
            if any(x.is_dynamic for x in new.inputs) and not new.output.signature:
                _open(new)
        return results

    return opened


def _open(op: Op) -> None:
    y = op.output
    reduces = op.type in opset.REDUCTIONS and op.options["keep_dims"]
    require(reduces or op.type in _SIZE_FREE, DYNAMIC)
    reduced = {axis % y.rank for axis in op.inputs[1].ints() or ()} if reduces else set()
    declared = [padded_to_rank(x.signature, y.rank) for x in op.inputs if x.signature]
    y.signature = tuple(
        -1 if axis not in reduced and any(each[axis] < 0 for each in declared) else size
        for axis, size in enumerate(y.shape)
    )


def unless_zero(b: Builder, tested: Tensor, value: Tensor, otherwise: float) -> Tensor:
    return b.op("SELECT_V2", b.op("EQUAL", tested, 0.0), otherwise, value)


def times(b: Builder, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else b.op("MUL", x, float(factor))
