import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.fusion.affine import is_static
from unseam.rewrites.rewrite import Context, Exactness, Example, NotApplicable, rewrite

_OP_LIMIT = 24
# Exporters write constants such as 1 / 6 and sqrt(2 / pi) to five digits or more.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 3e-5, 1e-6


def _logistic(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "ABS": np.abs,
    "ADD": np.add,
    "DIV": np.divide,
    "EXP": np.exp,
    "LOGISTIC": _logistic,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "NEG": np.negative,
    "POW": np.power,
    "SIGN": np.sign,
    "SQUARE": np.square,
    "SUB": np.subtract,
    "TANH": np.tanh,
    **dict.fromkeys(ACTIVATION_RANGES.keys() - {"NONE"}, np.positive),
}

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

    It knows HARD_SWISH, both forms of GELU, LEAKY_RELU, LOGISTIC and TANH, however they are
    written: the ops are evaluated in double precision, densely near zero and sparsely over the rest
    of float32's range, and must agree with the function to five digits throughout.
    """
    for x, ops in reversed(list(_expressions(op))):
        curve = _evaluated(x, ops)
        for op_type, options, expected in _candidates(curve):
            allowed = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.abs(expected)
            if np.all(np.abs(curve - expected) <= allowed):
                return b.op(op_type, x, **options)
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


@cache
def _points() -> Array:
    """Begins with -1."""
    far = np.geomspace(1e-3, 1e38, 256)
    return np.concatenate([[-1], np.linspace(-12, 12, 769), far, -far])


def _evaluated(x: Tensor, ops: list[Op]) -> Array:
    values = {x: _points()}
    with np.errstate(all="ignore"):
        for op in ops:
            operands = [
                values[t] if t in values else np.asarray(real_value(t)).ravel() for t in op.inputs
            ]
            result = _FUNCTIONS[op.type](*operands)
            limits = ACTIVATION_RANGES.get(op.type, ACTIVATION_RANGES[op.activation])
            values[op.output] = np.clip(result, *limits)
    return values[ops[-1].output]


@cache
def _fixed_curves() -> list[tuple[str, dict[str, Any], Array]]:
    x = _points()
    tanh_form = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    erf_form = np.array([math.erf(point / math.sqrt(2)) for point in x])
    return [
        ("HARD_SWISH", {}, x * np.clip(x + 3, 0, 6) / 6),
        ("GELU", {"approximate": True}, x * (1 + tanh_form) / 2),
        ("GELU", {"approximate": False}, x * (1 + erf_form) / 2),
        ("LOGISTIC", {}, _logistic(x)),
        ("TANH", {}, np.tanh(x)),
    ]


def _candidates(curve: Array) -> Iterator[tuple[str, dict[str, Any], Array]]:
    yield from _fixed_curves()
    x, slope = _points(), -float(curve[0])
    if 0 < slope < 1:
        yield "LEAKY_RELU", {"alpha": slope}, np.maximum(x, slope * x)
