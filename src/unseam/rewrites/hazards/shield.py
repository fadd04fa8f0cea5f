"""Keeping apart two ops that the GPU would merge wrongly. It never merges across a SUB."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.patterns import unshaped
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.gpu import merging, view
from unseam.targets.gpu.hazards.fusions import LEAST_MERGED, largest_merged_weight
from unseam.targets.gpu.linking import ELEMENTWISE
from unseam.targets.target import EVERYTHING


@rewrite(
    "shield-output",
    Exactness.EXACT,
    on=None,
    clears="HAZ106 HAZ110 HAZ111 HAZ143 HALF102",
    dynamic=True,
    order=70,
    examples=[
        Example("gpu", "y = ADD(f32[1, 4, 4, 8], f32[1, 4, 4, 8]); return y, SUM(y, [1, 2, 3])"),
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
    on=opset.BINARY,
    clears="HAZ111 HAZ129",
    order=69,
    examples=[
        Example(
            "gpu",
            "MUL(CONV_2D(f32[1, 4, 4, 8], const(f32[1, 1, 1, 8]), const(f32[1])), const(f32[8]))",
        ),
    ],
)
def shield_input(op: Op, b: Builder, context: Context) -> Tensor:
    """Keep the GPU from merging an op with the one before it.

    MUL(f(x), c)  ->  MUL(SUB(f(x), 0), c)
    """
    exposed = [x for x in op.inputs if x.producer and not _is_shield(x.producer)]
    # A later part of a split, or else what the op spreads over more channels.
    chosen = [x for x in exposed if _is_later_part(x)]
    chosen = chosen or [x for x in exposed if x.size < op.output.size and real_value(x) is None]
    require(chosen, "no op before it is the trouble")
    return b.again(op, *(_shielded(b, x) if x in chosen else x for x in op.inputs))


@rewrite(
    "shield-factor",
    Exactness.EXACT,
    on="MUL",
    clears="HALF101",
    dynamic=True,
    order=69,
    examples=[
        Example("gpu", "FULLY_CONNECTED(MUL(f32[4, 8], 1e-4), const(f32[4, 8]), None)"),
        Example("gpu", "MUL(FULLY_CONNECTED(f32[4, 8], const(f32[4, 8]), None), 1e-4)"),
    ],
)
def shield_factor(op: Op, b: Builder, context: Context) -> Tensor:
    """Keep the GPU from merging a factor into weights that float16 could then not hold.

        f(x * c)  ->  f(SUB(x * c, 0))
        f(x) * c  ->  SUB(f(x) * p, 0) * (c / p)

    `p` is a power of two that the weights can take, so that `f(x)` need not fit float16 by itself.
    """
    run = merging.run_from_weights(op, EVERYTHING)
    if not run:
        return _shielded(b, b.add(op.copy(op.inputs, [op.output.like()]))[0])
    constant = need(view.sole_constant(op), "it has no constant factor")
    (x,), factor = set(op.inputs) - {constant}, need(real_value(constant), "it cannot be read")
    held = largest_merged_weight(run[:-1])
    if 0 < largest_merged_weight(run) < LEAST_MERGED < held:
        part = 2.0 ** min(math.ceil(math.log2(4 * LEAST_MERGED / held)), 0)
        x, factor = b.op("MUL", x, part, out=x.like()), np.asarray(factor / part, np.float32)
    return b.add(op.copy([_shielded(b, x), b.constant(factor)], [op.output.like()]))[0]


def _is_later_part(x: Tensor) -> bool:
    x = unshaped(x)
    return x.producer is not None and x is not x.producer.output


def _shielded(b: Builder, x: Tensor) -> Tensor:
    numeric = x.dtype in (DType.FLOAT32, DType.INT32) or (x.quantization and x.dtype.bits == 8)
    require(numeric, f"there is no SUB for {x.dtype}")
    return b.op("SUB", x, b.constant_like(x, 0), out=x.like())


def _is_shield(op: Op) -> bool:
    zero = real_value(op["right"]) if op.type == "SUB" else None
    return zero is not None and not zero.any()


@rewrite(
    "second-reader",
    Exactness.EXACT,
    on=ELEMENTWISE,
    clears="HAZ181",
    dynamic=True,
    order=70,
    examples=[Example("gpu@2.1", "y = TANH(f32[1, 4, 2, 4]); return y, LOGISTIC(y)")],
)
@any_size
def second_reader(op: Op, b: Builder, context: Context) -> Tensor:
    """Read a computed operand twice, so that the kernel which makes it must write it out.

    f(x)  ->  f(MAXIMUM(x, SUB(x, 0)))
    """
    made = [x for x in dict.fromkeys(op.inputs) if x.producer and not stored_source(x)]
    require(made, "no op computes its operands")
    require(all(x.dtype is DType.FLOAT32 for x in made), "they are not float32")
    require(not _is_shield(op), "it would only repeat itself")
    again = {x: b.op("MAXIMUM", x, _shielded(b, x)) for x in made}
    return b.again(op, *(again.get(x, x) for x in op.inputs))
