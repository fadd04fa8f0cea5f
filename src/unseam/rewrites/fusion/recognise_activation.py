import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce
from typing import Any, NamedTuple

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES, Interval
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.fusion import curves
from unseam.rewrites.fusion.affine import LARGEST_SHIFT, is_static
from unseam.rewrites.fusion.curves import Curve, OtherFunction, smooth
from unseam.rewrites.rewrite import Context, Exactness, Example, NotApplicable, rewrite

_OP_LIMIT = 24
_ROUNDING = 2**-21  # of a product of a few constants, such as 1 / 6, that float32 cannot hold
_X = smooth(0, 1)


def _power(base: Curve, exponent: Curve) -> Curve:
    for count in (2, 3):
        if exponent == smooth(count):
            return reduce(curves.multiply, [base] * count)
    raise OtherFunction


_FUNCTIONS: dict[str, Callable[..., Curve]] = {
    "ABS": lambda a: curves.maximum(a, curves.negative(a)),
    "ADD": curves.add,
    "DIV": curves.divide,
    "EXP": curves.exp,
    "LOGISTIC": curves.logistic,
    "MAXIMUM": curves.maximum,
    "MINIMUM": curves.minimum,
    "MUL": curves.multiply,
    "NEG": curves.negative,
    "POW": _power,
    "SQUARE": lambda a: curves.multiply(a, a),
    "SUB": lambda a, b: curves.add(a, curves.negative(b)),
    "TANH": curves.tanh,
    **dict.fromkeys(ACTIVATION_RANGES.keys() - {"NONE"}, lambda a: a),
}


class _Activation(NamedTuple):
    op_type: str
    options: dict[str, Any]
    curve: Curve
    tolerance: float = 0.0


_HARD_SWISH = "x = f32[1, 4, 4, 8]; DIV(MUL(x, RELU6(ADD(x, 3.0))), 6.0)"
_GELU = """
x = f32[1, 4, 4, 8]
inner = MUL(ADD(x, MUL(POW(x, 3.0), 0.044715)), 0.7978846)
MUL(MUL(x, 0.5), ADD(TANH(inner), 1.0))
"""


@rewrite(
    "recognise-activation",
    Exactness.ROUNDING,
    on="ADD DIV MAXIMUM MUL SUB",
    order=45,
    examples=[
        Example(target, graph) for graph in (_HARD_SWISH, _GELU) for target in ("xnnpack", "gpu")
    ],
)
def recognise_activation(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace float ops that spell out an activation with the one op that computes it.

        x * RELU6(x + 3) / 6  ->  HARD_SWISH(x)

    It knows HARD_SWISH, the tanh form of GELU, LEAKY_RELU, LOGISTIC and TANH, in any order of their
    factors and clamps. The ops are multiplied out exactly, and must have the function's terms and
    no others, so a guard such as `+ 1e-6` stays. A constant that float32 cannot hold may be off by
    its rounding.
    """
    for x, ops in reversed(list(_expressions(op))):
        with suppress(OtherFunction):
            curve = _multiplied_out(x, ops)
            for known in _candidates(curve):
                if curves.are_alike(curve, known.curve, known.tolerance):
                    return b.op(known.op_type, x, **known.options)
    raise NotApplicable("it does not end a known activation")


def _expressions(root: Op) -> Iterator[tuple[Tensor, list[Op]]]:
    """Each tensor of which `root` is a function, with the ops between, nearest first."""
    ops: list[Op] = []
    needed = {root.output}
    while len(ops) < _OP_LIMIT and (makers := [t.producer for t in needed if t.producer]):
        op = max(makers, key=lambda maker: maker.position)
        if not _is_pointwise(op):
            return
        ops = [op, *ops]
        needed = needed - {op.output} | {t for t in op.inputs if not stored_source(t)}
        if len(needed) == 1 and len(ops) > 1:
            yield next(iter(needed)), ops


def _is_pointwise(op: Op) -> bool:
    """Whether the op does the same to every element, and to nothing else."""
    if op.type not in _FUNCTIONS or op.activation not in ACTIVATION_RANGES or not is_static(op):
        return False
    return op.output.dtype is DType.FLOAT32 and all(
        t.size == 1 and real_value(t) is not None
        if stored_source(t)
        else t.shape == op.output.shape
        for t in op.inputs
    )


def _multiplied_out(x: Tensor, ops: list[Op]) -> Curve:
    values = {x: _X}
    for op in ops:
        result = _FUNCTIONS[op.type](*(values.get(t) or _constant(t) for t in op.inputs))
        limits = ACTIVATION_RANGES.get(op.type, ACTIVATION_RANGES[op.activation])
        values[op.output] = _clamped(result, limits)
    return values[ops[-1].output]


def _constant(tensor: Tensor) -> Curve:
    """Adding and subtracting a large one is a way of rounding, which algebra would cancel."""
    value = real_value(tensor)
    if value is None or not abs(value.item()) <= LARGEST_SHIFT:
        raise OtherFunction
    return smooth(value.item())


def _clamped(curve: Curve, limits: Interval) -> Curve:
    for clamp, limit in zip((curves.maximum, curves.minimum), limits, strict=True):
        curve = clamp(curve, smooth(limit)) if math.isfinite(limit) else curve
    return curve


@cache
def _fixed_activations() -> list[_Activation]:
    ramp = _clamped(smooth(0.5, Fraction(1, 6)), (0, 1))
    slope = math.sqrt(8 / math.pi)
    gate = curves.logistic(smooth(0, slope, 0, slope * 0.044715))
    return [
        _Activation("HARD_SWISH", {}, curves.multiply(_X, ramp), _ROUNDING),
        _Activation("GELU", {"approximate": True}, curves.multiply(_X, gate), _ROUNDING),
        _Activation("LOGISTIC", {}, curves.logistic(_X)),
        _Activation("TANH", {}, curves.tanh(_X)),
    ]


def _candidates(curve: Curve) -> Iterator[_Activation]:
    yield from _fixed_activations()
    leftmost = curve[0][1].base
    if len(leftmost) == 2 and 0 < (slope := leftmost[1]) < 1:
        leaky = curves.maximum(_X, smooth(0, slope))
        yield _Activation("LEAKY_RELU", {"alpha": float(slope)}, leaky, _ROUNDING)
