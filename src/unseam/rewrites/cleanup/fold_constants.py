from unseam.cost.work import is_weight_unpacking
from unseam.ir import ABSENT, Builder, Op, Tensor
from unseam.ir.copying import extract, free_tensors
from unseam.ir.values import stored_source
from unseam.rewrites.editor import is_pure
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

# How many bytes larger than its operands a folded constant may be.
_GROWTH_FOR_SPEED = 2**16
_GROWTH_FOR_PLACEMENT = 2**26


@rewrite(
    "fold-constants",
    Exactness.EXACT,
    on=None,
    clears="HAZ107 HAZ201",
    always=True,
    dynamic=True,
    order=0,
    enables=lambda op: not is_weight_unpacking(op),
    examples=[
        Example("gpu", "ADD(f32[1, 2, 3, 4], BROADCAST_TO(const(f32[4]), [1, 2, 3, 4]))"),
        Example("gpu", "MUL(f32[1, 2, 3, 4], FILL([1, 2, 3, 4], 0.5))"),
    ],
)
def fold_constants(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Store the result of an op whose operands are all constant.

        op(constants)  ->  constant

    LiteRT's own kernel computes it, so the bits are the ones that LiteRT would have produced.
    Compressed weights stay compressed unless a target refuses them.
    """
    require(all(map(_is_known, op.inputs)), "an operand is computed at run time")
    require(op.outputs and is_pure(op) and not op.subgraphs, "it does more than compute")
    require(all(tensor.dtype.bits for tensor in op.outputs), "its result cannot be stored")
    troubled = bool(context.findings(op))
    stored = sum((stored_source(tensor) or tensor).nbytes for tensor in op.inputs)
    growth = sum(tensor.nbytes for tensor in op.outputs) - stored
    if is_weight_unpacking(op):
        require(troubled, "the weights are smaller as they are")
    else:
        limit = _GROWTH_FOR_PLACEMENT if troubled else _GROWTH_FOR_SPEED
        require(growth <= limit, f"the file would grow by {growth:,} bytes")
    unpacking = dict.fromkeys(tensor.producer for tensor in op.inputs if tensor.producer)
    ops = [*unpacking, op]
    require(not free_tensors(ops), "an operand is computed at run time")
    run = context.litert.run(extract(ops, op.outputs), [[]], "builtin")
    values = need(run.outputs[0] if run.outputs else None, f"LiteRT cannot run it: {run.failure}")
    require(all(value.size for value in values), "an empty tensor cannot be stored")
    return [b.constant(v, t.dtype, t.quantization) for v, t in zip(values, op.outputs, strict=True)]


def _is_known(tensor: Tensor) -> bool:
    return tensor is ABSENT or stored_source(tensor) is not None or tensor.value is not None
