import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.floats import SINGLE
from unseam.ir.patterns import is_real
from unseam.ir.ranges import value_range, within
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_EXACT = (-SINGLE.largest_whole, SINGLE.largest_whole)
_WHOLE = opset.RESHAPES | opset.names(
    """ADD CONCATENATION GATHER MAXIMUM MINIMUM MUL REDUCE_MAX REDUCE_MIN SELECT_V2 SLICE
    STRIDED_SLICE SUB SUM TILE TRANSPOSE"""
)
_ROUNDINGS = ("CEIL", "FLOOR", "ROUND")
_REACH = 8


@rewrite(
    "stay-in-integers",
    Exactness.EXACT,
    on="CAST",
    clears="HALF009",
    examples=[
        Example(
            "gpu",
            """
            ids = CAST(MINIMUM(MAXIMUM(i32[1, 8], 0), 30000), out=f32[1, 8])
            CAST(ADD(MUL(ids, 2.0), 1.0), out=i32[1, 8])
            """,
        )
    ],
)
def stay_in_integers(op: Op, b: Builder, context: Context) -> Tensor:
    """Do in int32 the arithmetic on whole numbers that the model does in floats.

        CAST(CAST(i, float32) * 2.0 + 1.0, int32)  ->  i * 2 + 1

    Every value on the way must be proved to stay within 2**24, where float32 is exact too.
    """
    return b.cast(_in_int32(b, op.inputs[0], {}, _REACH), op.output.dtype)


def _in_int32(b: Builder, x: Tensor, known: dict[Tensor, Tensor], reach: int) -> Tensor:
    if x in known:
        return known[x]
    require(within(value_range(x), _EXACT), "its values are not proved to stay within 2**24")
    if (value := real_value(x)) is not None:
        require(np.all(value == np.round(value)), "a constant is not a whole number")
        return b.constant(value, DType.INT32)
    op = need(x.producer if reach else None, "its values are not proved to be whole numbers")
    if op.type == "CAST" and not (op.inputs[0].dtype.is_float or op.inputs[0].quantization):
        known[x] = b.cast(op.inputs[0], DType.INT32)
    elif op.type in _ROUNDINGS:
        known[x] = _in_int32(b, op.inputs[0], known, reach - 1)
    else:
        require(op.type in _WHOLE and op.activation == "NONE", f"{op.label} has no int32 form")
        inputs = [_in_int32(b, t, known, reach - 1) if is_real(t) else t for t in op.inputs]
        known[x] = b.op(op.type, *inputs, out=Tensor("", DType.INT32, x.shape), **op.options)
    return known[x]
