"""int64, which PyTorch uses for every index and mask, and which no accelerator has."""

from collections.abc import Sequence

from unseam.compare.roles import index_count
from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.index_ranges import index_range
from unseam.ir.ranges import Interval, value_range, within
from unseam.lowering.conversions import as_int32
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import (
    MODEST_INPUT,
    Context,
    Exactness,
    Example,
    need,
    require,
    rewrite,
)

I32, I64 = DType.INT32, DType.INT64

_MOVES = opset.names(
    """BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE FILL GATHER
    GATHER_ND MATRIX_DIAG MATRIX_SET_DIAG MIRROR_PAD PACK PAD PADV2 REVERSE_SEQUENCE REVERSE_V2
    SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V STRIDED_SLICE TILE
    TRANSPOSE UNPACK"""
)
# The low 32 bits of these results depend only on the low 32 bits of the operands.
_MODULAR = _MOVES | opset.RESHAPES | opset.names("ADD ADD_N CUMSUM MUL NEG SUB SUM")
_OTHERS = opset.COMPARISONS | opset.names(
    """ABS ARG_MAX ARG_MIN BUCKETIZE CAST DIV FLOOR_DIV FLOOR_MOD MAXIMUM MEAN MINIMUM ONE_HOT RANGE
    REDUCE_MAX REDUCE_MIN REDUCE_PROD SCATTER_ND SHAPE SPARSE_TO_DENSE TOPK_V2"""
)
# Operands that LiteRT's kernel holds to the size of the data, or that give a size.
_POSITIONS = {
    op_type: positions
    for words, positions in {
        "FILL": (0,),
        """ARG_MAX ARG_MIN BROADCAST_TO EXPAND_DIMS GATHER GATHER_ND MIRROR_PAD PAD PADV2
        REVERSE_SEQUENCE TILE""": (1,),
        "SLICE": (1, 2),
    }.items()
    for op_type in opset.names(words)
}


@rewrite(
    "narrow-int64",
    Exactness.EXACT,
    on=_MODULAR | _OTHERS,
    clears="TYPE VER",
    order=30,
    dynamic=True,
    examples=[
        Example(
            "gpu",
            """
            best = ARG_MAX(f32[1, 2, 3, 8], 3, output_type=i64)
            CAST(FLOOR_MOD(MUL(best, const(i64[()], 5)), const(i64[()], 3)), out_data_type=f32)
            """,
        ),
        Example("gpu", "ARG_MAX(f32[1, 2, 3, 4], const(i64[()], 3), output_type=i32)"),
    ],
)
@any_size
def narrow_int64(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Compute in int32 where every value is proved to fit.

        op(a: int64, b: int64)  ->  CAST(op(CAST(a, int32), CAST(b, int32)), int64)

    The casts between two such ops cancel. The proof follows ranges from constants, comparisons and
    ARG_MAX. A value that is used as an index fits too, or the model could not run.
    """
    return _narrowed(op, b, None)


@rewrite(
    "narrow-int64-of-inputs",
    Exactness.EXACT,
    on=_MODULAR | _OTHERS,
    clears="TYPE VER",
    opt_in="io",
    order=31,
    dynamic=True,
    examples=[Example("gpu", "CAST(SUB(const(i64[()], 1), i64[1, 8]), out_data_type=f32)")],
)
@any_size
def narrow_int64_of_inputs(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Compute in int32 what fits as long as no integer input passes 1,048,576 either way.

        1 - mask,  CUMSUM(mask),  position + 1  in int64  ->  the same in int32

    Nothing can be proved of these when an input may be any int32. Arithmetic that could overflow
    even on such modest inputs, as a hash does, stays in int64.
    """
    require(op.graph not in context.callees, "its inputs are not the app's, and can be of any size")
    return _narrowed(op, b, (-MODEST_INPUT, MODEST_INPUT))


def _narrowed(op: Op, b: Builder, inputs: Interval | None) -> list[Tensor]:
    require(any(tensor.dtype is I64 for tensor in op.tensors), "it has no int64 operand")
    require(not any(t.dtype is I64 and t.quantization for t in op.tensors), "it is quantised")
    require(op.type != "CAST" or I32 not in (t.dtype for t in op.tensors), "it is the conversion")
    positions = [op.inputs[i] for i in _POSITIONS.get(op.type, ())]
    # Wrapped operands still give the right result, if that result fits.
    operands = () if _is_modular(op) and op.output.dtype is I64 else op.inputs
    for tensor in (*operands, *op.outputs):
        if tensor.dtype is I64 and tensor not in positions:
            fits = within(value_range(tensor, inputs), I32.limits) or index_range(tensor)
            require(fits, "its values are not known to fit int32; --allow io narrows int64 inputs")
    return [b.cast(new, old.dtype) for new, old in zip(_in_int32(op, b), op.outputs, strict=True)]


@rewrite(
    "narrow-before-cast",
    Exactness.EXACT,
    on="CAST",
    clears="TYPE",
    order=30,
    examples=[
        Example(
            "gpu",
            """
            wide = ADD(CAST(i32[1, 2, 3, 4], out_data_type=i64), const(i64[()], 7))
            CAST(MUL(wide, wide), out_data_type=i32)
            """,
        )
    ],
)
def narrow_before_cast(op: Op, b: Builder, context: Context) -> Tensor:
    """Move a cast to int32 ahead of the int64 arithmetic that it follows.

        CAST(ADD(a, b), int32)  ->  ADD(CAST(a, int32), CAST(b, int32))

    Sums, products and moves give the same low 32 bits either way, so no range is needed.
    """
    wide = op.inputs[0]
    require((wide.dtype, op.output.dtype) == (I64, I32), "it is not from int64 to int32")
    source = need(wide.producer, "the int64 values are an input; --allow io narrows it")
    require(not any(tensor.is_dynamic for tensor in source.inputs), "a shape is dynamic")
    if source.type == "CAST":
        x = source.inputs[0]
        # A float beyond int32 would saturate rather than wrap, but is no index either way.
        require(not x.dtype.is_float or index_count(op.output), "a float may not fit int32")
        return b.cast(x, I32)
    require(_is_modular(source), f"{source.label} needs all 64 bits of its operands")
    return _in_int32(source, b)[source.outputs.index(wide)]


def _is_modular(op: Op) -> bool:
    clamps_start = op.type == "DYNAMIC_UPDATE_SLICE" and op["begin"].dtype is I64
    clamps_bounds = op.type == "STRIDED_SLICE" and op["begin"].dtype is I64
    return op.type in _MODULAR and op.activation == "NONE" and not (clamps_start or clamps_bounds)


def _in_int32(op: Op, b: Builder) -> Sequence[Tensor]:
    narrowed = {x: as_int32(b, x) for x in dict.fromkeys(op.inputs) if x.dtype is I64}
    out = [Tensor("", I32, y.shape) if y.dtype is I64 else y.like() for y in op.outputs]
    options = {name: I32 if value is I64 else value for name, value in op.options.items()}
    return b.multi(op.type, *(narrowed.get(x, x) for x in op.inputs), out=out, **options)
