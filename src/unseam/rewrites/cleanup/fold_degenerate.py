from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.patterns import is_output, unshaped
from unseam.ir.shapes import is_sized, padded_to_rank
from unseam.lowering.movement import flipped, spread
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_WITH_ITSELF = {"DIV": 1, "SQUARED_DIFFERENCE": 0, "SUB": 0}
_OF_ONE_ELEMENT = {"ARG_MAX": 0, "ARG_MIN": 0, "LOG_SOFTMAX": 0, "SOFTMAX": 1}
_MOST_FOLLOWED = 2048


@rewrite(
    "fold-degenerate",
    Exactness.ROUNDING,
    on={*_WITH_ITSELF, *_OF_ONE_ELEMENT},
    order=3,
    enables=lambda op: True,
    examples=[
        Example("gpu", "e = EXP(f32[1, 6, 1]); BATCH_MATMUL(DIV(e, e), f32[1, 1, 8])"),
        Example("gpu", "MUL(SOFTMAX(f32[1, 2, 6, 1]), f32[1, 2, 6, 8])"),
    ],
)
def fold_degenerate(op: Op, b: Builder, context: Context) -> Tensor:
    """Store a result that is the same whatever the operand holds.

        x / x  ->  1      x - x  ->  0      SOFTMAX over one element  ->  1

    Converters write these for attention over a single key. Where `x` is zero or infinite the op
    gave NaN, so it stays if a comparison anywhere after it could be a test for that.
    """
    value = need(_result(op), "its result depends on its operands")
    require(op.activation == "NONE", "it has a fused activation")
    require(all(map(is_sized, op.tensors)) and op.output.size, "its size is not known")
    require(not any(tensor.quantization for tensor in op.tensors), "it is quantised")
    require(not (op.output.dtype.is_float and _is_tested(op, context)), "a NaN of it may be tested")
    return spread(b, b.constant(value, op.output.dtype), op.output.shape)


def _result(op: Op) -> int | None:
    x = op.inputs[0]
    if op.type in _WITH_ITSELF:
        shapes = {padded_to_rank(each.shape, op.output.rank) for each in op.inputs}
        is_same = unshaped(x) is unshaped(op["right"]) and len(shapes) == 1
        return _WITH_ITSELF[op.type] if is_same else None
    axes = op["axis"].ints() if op.type in opset.ARG_EXTREMES else [-1]
    return _OF_ONE_ELEMENT[op.type] if axes and x.rank and x.shape[axes[0]] == 1 else None


def _is_tested(op: Op, context: Context) -> bool:
    """Whether a comparison follows, or something that could hold one."""
    reached, seen = [op], {op}
    for each in reached:
        is_opaque = each.subgraphs or each.type in ("ASSIGN_VARIABLE", "CUSTOM")
        returns = each.graph in context.callees and any(map(is_output, each.outputs))
        if each.type in opset.COMPARISONS or is_opaque or returns or len(seen) > _MOST_FOLLOWED:
            return True
        readers = {reader for y in each.outputs for reader in y.consumers} - seen
        reached += readers
        seen |= readers
    return False


@rewrite(
    "outer-product",
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    clears="CONST HAZ LOAD OP",
    always=True,
    order=45,
    examples=[Example("gpu", "BATCH_MATMUL(const(f32[6, 1]), f32[1, 8])")],
)
def outer_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply element by element where a matrix product sums only one term.

    BATCH_MATMUL(x[6,1], y[1,8])  ->  MUL(x, y)
    """
    require(all(x.dtype.is_float and x.rank > 1 for x in op.tensors), "it is not of floats")
    require(op["left"].shape[-2 if op.options["adj_x"] else -1] == 1, "it sums several terms")
    flags = op.options["adj_x"], op.options["adj_y"]
    x, y = (flipped(b, each) if flag else each for each, flag in zip(op.inputs, flags, strict=True))
    return b.op("MUL", x, y)
