"""Keeping apart two ops that the GPU would merge wrongly. It never merges across a SUB."""

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


@rewrite(
    "shield-output",
    Exactness.EXACT,
    on=None,
    clears="HAZ106 HAZ110 HAZ111",
    dynamic=True,
    order=70,
    examples=[
        Example("gpu", "y = ADD(f32[1, 4, 4, 8], f32[1, 4, 4, 8]); return y, SUM(y, [1, 2, 3])"),
        Example(
            "gpu",
            """
            y = PAD(f32[1, 4, 4, 4], [[0, 0], [1, 1], [1, 1], [0, 0]])
            AVERAGE_POOL_2D(y, filter_height=3, filter_width=3, padding='VALID')
            """,
        ),
    ],
)
def shield_output(op: Op, b: Builder, context: Context) -> Tensor:
    """Keep the GPU from merging an op with the one after it.

        f(x)  ->  SUB(f(x), 0)

    Subtracting zero changes no bit, and the GPU runs it inside the kernel before it.
    """
    require(len(op.outputs) == 1, "it has several outputs")
    require(not any(map(_is_shield, [op, *op.output.consumers])), "it is kept apart already")
    return _shielded(b, b.add(op.copy(op.inputs, [op.output.like()]))[0])


@rewrite(
    "shield-input",
    Exactness.EXACT,
    on="ADD MUL",
    clears="HAZ111",
    order=69,
    examples=[
        Example(
            "gpu",
            "MUL(CONV_2D(f32[1, 4, 4, 8], const(f32[1, 1, 1, 8]), const(f32[1])), const(f32[8]))",
        )
    ],
)
def shield_input(op: Op, b: Builder, context: Context) -> Tensor:
    """Keep the GPU from merging an op with the one before it.

    MUL(f(x), c)  ->  MUL(SUB(f(x), 0), c)
    """
    x = need(next((t for t in op.inputs if real_value(t) is None), None), "it is constant")
    require(x.producer and not _is_shield(x.producer), "it is kept apart already")
    require(x.size < op.output.size, "the op before it is not the trouble")
    return b.again(op, *(_shielded(b, x) if tensor is x else tensor for tensor in op.inputs))


def _shielded(b: Builder, x: Tensor) -> Tensor:
    numeric = x.dtype in (DType.FLOAT32, DType.INT32) or (x.quantization and x.dtype.bits == 8)
    require(numeric, f"there is no SUB for {x.dtype}")
    return b.op("SUB", x, b.constant_like(x, 0), out=x.like())


def _is_shield(op: Op) -> bool:
    zero = real_value(op.inputs[1]) if op.type == "SUB" else None
    return zero is not None and not zero.any()
