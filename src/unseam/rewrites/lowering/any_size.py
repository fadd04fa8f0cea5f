"""Letting a lowering work on tensors of dynamic shape, such as those of a Keras model's batch."""

from collections.abc import Sequence
from functools import wraps

from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.ir.values import stored_source
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.rewrite import Context, OpFunction, require

# Ops that are told no size by an operand or an option.
_SIZE_FREE = (opset.ELEMENTWISE | opset.REDUCTIONS | opset.POOLS) | opset.names(
    "ARG_MAX CONV_2D GATHER SOFTMAX"
)


def any_size(lowering: OpFunction) -> OpFunction:
    """For a rewrite that is declared `dynamic`, and whose constants fit any leading axes.

    It declines if an op that was built holds a size, and marks the tensors between as dynamic, so
    that no later rewrite relies on their shapes either.
    """

    @wraps(lowering)
    def checked(op: Op, b: Builder, context: Context) -> Tensor | Sequence[Tensor]:
        results = lowering(op, b, context)
        if any(tensor.is_dynamic for tensor in op.tensors):
            for new in b.ops:
                require(new.type in _SIZE_FREE or new.type == op.type, DYNAMIC)
                if not all(map(stored_source, new.inputs)):
                    _mark_dynamic(new, op)
        return results

    return checked


def require_static_channels(x: Tensor) -> None:
    require(not (x.signature and x.signature[-1] == -1), DYNAMIC)


def _mark_dynamic(new: Op, old: Op) -> None:
    for tensor in new.outputs:
        alike = [t for t in old.tensors if t.is_dynamic and t.shape == tensor.shape]
        signatures = [t.signature or () for t in alike] or [(-1,) * tensor.rank]
        tensor.signature = tuple(map(min, zip(*signatures, strict=True)))


def keeps_open_axes(cure: OpFunction) -> OpFunction:
    """As `any_size`, but it follows each axis, so that those which are fixed stay so."""

    @wraps(cure)
    def opened(op: Op, b: Builder, context: Context) -> Tensor | Sequence[Tensor]:
        results = cure(op, b, context)
        mark_open_axes(b.ops)
        return results

    return opened


def mark_open_axes(ops: Sequence[Op]) -> None:
    """Pass the dynamic dimensions of new ops' operands on to their results."""
    for new in ops:
        if any(x.is_dynamic for x in new.inputs) and not new.output.signature:
            _open(new)


def _open(op: Op) -> None:
    y = op.output
    reduces = op.type in opset.REDUCTIONS and op.options["keep_dims"]
    require(reduces or op.type in opset.ELEMENTWISE | {"SOFTMAX", "ZEROS_LIKE"}, DYNAMIC)
    reduced = {axis % y.rank for axis in op["axis"].ints() or ()} if reduces else set()
    declared = [padded_to_rank(x.signature, y.rank) for x in op.inputs if x.signature]
    y.signature = tuple(
        -1 if axis not in reduced and any(each[axis] < 0 for each in declared) else size
        for axis, size in enumerate(y.shape)
    )
