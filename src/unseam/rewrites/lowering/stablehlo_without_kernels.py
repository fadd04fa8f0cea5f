"""StableHLO ops that the schema has and stock LiteRT cannot run on the CPU."""

import math
from collections.abc import Callable

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.lowering.movement import counting, spread
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

# Integer division and powers differ in their corner cases, so these are for float32 alone.
_FLOAT_FORMS = {
    "ABS": "ABS",
    "COSINE": "COS",
    "DIVIDE": "DIV",
    "EXPONENTIAL": "EXP",
    "FLOOR": "FLOOR",
    "LOG": "LOG",
    "LOGISTIC": "LOGISTIC",
    "POWER": "POW",
    "RSQRT": "RSQRT",
    "TANH": "TANH",
}
_SAME_FORMS = {"NEGATE": "NEG", "SELECT": "SELECT_V2", "SUBTRACT": "SUB"}
_DIRECTIONS = dict(  # as the schema numbers them
    enumerate(["EQUAL", "NOT_EQUAL", "GREATER_EQUAL", "GREATER", "LESS_EQUAL", "LESS"])
)
_TOTAL_ORDER = 2  # a comparison that ranks NaN and tells the zeros apart


def _renamed(op: Op, b: Builder) -> Tensor:
    name = op.type.removeprefix("STABLEHLO_")
    require(name in _SAME_FORMS or op.output.dtype is DType.FLOAT32, "it is not float32")
    return b.op((_FLOAT_FORMS | _SAME_FORMS)[name], *op.inputs)


def _compare(op: Op, b: Builder) -> Tensor:
    require(op.options["compare_type"] != _TOTAL_ORDER, "it orders NaN too")
    builtin = need(_DIRECTIONS.get(op.options["comparison_direction"]), "its direction is unknown")
    return b.op(builtin, *op.inputs)


def _clamp(op: Op, b: Builder) -> Tensor:
    low, x, high = op.inputs
    return b.op("MINIMUM", b.op("MAXIMUM", x, low), high)


def _slice(op: Op, b: Builder) -> Tensor:
    bounds = (op.options[name] for name in ("start_indices", "limit_indices", "strides"))
    return b.strided(op.inputs[0], [range(*each) for each in zip(*bounds, strict=True)])


def _broadcast(op: Op, b: Builder) -> Tensor:
    x, axes = op.inputs[0], list(op.options["broadcast_dimensions"] or ())
    shape = [x.shape[axes.index(axis)] if axis in axes else 1 for axis in range(op.output.rank)]
    ordered = b.transpose(x, np.argsort(axes).tolist())
    return spread(b, b.reshape(ordered, shape), op.output.shape)


def _iota(op: Op, b: Builder) -> Tensor:
    y = op.output
    require_modest(y.size)
    values = np.broadcast_to(counting(y.shape, op.options["iota_dimension"]), y.shape)
    return b.constant(values, y.dtype)


def _dot_general(op: Op, b: Builder) -> Tensor:
    require(op.output.dtype is DType.FLOAT32, "it is not float32")
    matrices = []
    for x, side in zip(op.inputs, ("lhs", "rhs"), strict=True):
        batch = list(op.options[f"{side}_batching_dimensions"] or ())
        summed = list(op.options[f"{side}_contracting_dimensions"] or ())
        kept = [axis for axis in range(x.rank) if axis not in batch + summed]
        groups = (batch, kept, summed) if side == "lhs" else (batch, summed, kept)
        moved = b.transpose(x, [axis for group in groups for axis in group])
        sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
        matrices.append(b.reshape(moved, (1, *sizes)))
    return b.reshape(b.op("BATCH_MATMUL", *matrices), op.output.shape)


_FORMS: dict[str, Callable[[Op, Builder], Tensor]] = {
    **dict.fromkeys(_FLOAT_FORMS | _SAME_FORMS, _renamed),
    "BROADCAST_IN_DIM": _broadcast,
    "CLAMP": _clamp,
    "COMPARE": _compare,
    "CONCATENATE": lambda op, b: b.concat(op.inputs, op.options["dimension"]),
    "CONVERT": lambda op, b: b.cast(op.inputs[0], op.output.dtype),
    "DOT_GENERAL": _dot_general,
    "IOTA": _iota,
    "RESHAPE": lambda op, b: b.reshape(op.inputs[0], op.output.shape),
    "SLICE": _slice,
    "TRANSPOSE": lambda op, b: b.transpose(op.inputs[0], op.options["permutation"] or ()),
}


@rewrite(
    "stablehlo-without-kernel",
    Exactness.ROUNDING,
    on=[f"STABLEHLO_{name}" for name in _FORMS],
    clears="OP LOAD RANK TYPE",
    examples=[
        Example("gpu", "STABLEHLO_TANH(f32[2, 4], out=f32[2, 4])"),
        Example("gpu", "STABLEHLO_TRANSPOSE(f32[2, 4], permutation=[1, 0], out=f32[4, 2])"),
    ],
)
def stablehlo_without_kernel(op: Op, b: Builder, context: Context) -> Tensor:
    """Write with builtin ops a StableHLO op for which LiteRT has no CPU kernel.

        STABLEHLO_TANH(x)  ->  TANH(x)

    The original does not run, so there is nothing to compare the result with. These forms follow
    StableHLO's specification.
    """
    require(not any(tensor.quantization for tensor in op.tensors), "it is quantised")
    require(op.output.size, "its result is empty")
    return _FORMS[op.type.removeprefix("STABLEHLO_")](op, b)
