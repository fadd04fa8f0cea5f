import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset, same_quantization
from unseam.ir.patterns import sole_reader
from unseam.ir.ranges import ACTIVATION_RANGES, Interval
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.fusion.affine import CHAIN_LIMIT, is_move, is_static, moved_again
from unseam.rewrites.fusion.layers import FOLDABLE
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_CLAMPS = opset.names("MAXIMUM MINIMUM RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1")
_HOSTS = FOLDABLE | opset.ARITHMETIC | opset.names("AVERAGE_POOL_2D MAX_POOL_2D")
_FUSABLE = {ACTIVATION_RANGES[name]: name for name in ("RELU", "RELU6", "RELU_N1_TO_1")}

_CLIPPED = """
y = CONV_2D(f32[1, 6, 6, 4], const(f32[8, 3, 3, 4]), const(f32[8]))
MAXIMUM(MINIMUM(y, 6.0), 0.0)
"""


@rewrite(
    "fuse-activation",
    Exactness.ROUNDING,
    on=_CLAMPS,
    order=55,
    early=True,
    exact_if=lambda op: op.output.dtype.is_float,
    examples=[
        Example("xnnpack", _CLIPPED),
        Example("gpu", _CLIPPED),
        Example("gpu", "RELU(ADD(f32[1, 2, 3, 4], f32[1, 2, 3, 4]))"),
        Example("xnnpack", "MINIMUM(MAXIMUM(f32[3, 4], -1.0), 1.0)"),
    ],
)
def fuse_activation(op: Op, b: Builder, context: Context) -> Tensor:
    """Make a RELU, or clamps that amount to one, the fused activation of the op before.

        MAXIMUM(MINIMUM(CONV_2D(x), 6), 0)  ->  CONV_2D(x, RELU6)

    Reshapes and transposes may lie between. Where the op before has no fused activation, several
    clamps still become one op.
    """
    x, limits = need(_clamp(op), "it does not clamp to a constant")
    chain = [op]
    while (earlier := x.producer) and sole_reader(x) and len(chain) < CHAIN_LIMIT:
        if is_move(earlier):
            x = earlier.inputs[0]
        elif clamp := _clamp(earlier):
            x, limits = clamp[0], _composed(clamp[1], limits)
        else:
            break
        chain.insert(0, earlier)
    real = x.dtype is DType.FLOAT32 or x.quantization
    require(real, "it works on integers")
    alike = all(same_quantization(x.quantization, link.output.quantization) for link in chain)
    require(alike, "it requantises")
    host = x.producer
    if host and host.type in _HOSTS and sole_reader(x) and is_static(host):
        own = need(ACTIVATION_RANGES.get(host.activation), "the op before has an activation")
        fused = _name(_composed(own, limits))
        return moved_again(b, b.again(host, *host.inputs, fused_activation_function=fused), chain)
    several = sum(link.type in _CLAMPS for link in chain) > 1
    require(several, "the op before cannot take an activation")
    return moved_again(b, b.op(_name(limits), x), chain)


def _name(limits: Interval) -> str:
    return need(_FUSABLE.get(limits), "no fused activation has these limits")


def _composed(first: Interval, second: Interval) -> Interval:
    low, high = (min(max(end, second[0]), second[1]) for end in first)
    return low, high


def _clamp(op: Op) -> tuple[Tensor, Interval] | None:
    """What the op clamps, and to which limits."""
    if op.type not in _CLAMPS or not is_static(op):
        return None
    if op.type in ACTIVATION_RANGES:
        return op.inputs[0], ACTIVATION_RANGES[op.type]
    x, limit = op.inputs[::-1] if stored_source(op.inputs[0]) else op.inputs
    value = real_value(limit)
    if value is None or not value.size or x.size != op.output.size:
        return None
    # These ops compare stored integers, whatever they mean.
    if np.any(value != value.flat[0]) or not same_quantization(x.quantization, limit.quantization):
        return None
    bound = float(value.flat[0])
    return x, (bound, math.inf) if op.type == "MAXIMUM" else (-math.inf, bound)
