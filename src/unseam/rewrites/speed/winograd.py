import math
from functools import cache

import numpy as np

from unseam.cost import Kernel
from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.rewrites.fusion.layers import unshared_weights, window
from unseam.rewrites.fusion.regrouping import is_rounded, require_no_pole
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.rewrites.speed.convolutions import (
    LEAST_USES_OF_A_WEIGHT,
    float_filter,
    no_bias,
    padding_of,
)

_TAPS, _TILE = 3, 4
# With infinity as the sixth. Small points, with their reciprocals, keep the rounding error low.
_POINTS = (1, 0, -1, 0.5, -2)
_LEAST_CHANNELS = 32  # with fewer, the transforms cost about what is saved
_MOST_TIME = 0.8  # of the layer as it is


@rewrite(
    "winograd",
    Exactness.ROUNDING,
    on="CONV_2D CONV_3D",
    order=45,
    examples=[
        Example("xnnpack", "CONV_2D(f32[1, 22, 20, 64], const(f32[64, 3, 3, 64]), const(f32[64]))"),
        Example("xnnpack", "CONV_3D(f32[1, 4, 10, 10, 32], const(f32[3, 3, 3, 32, 32]))"),
    ],
)
def winograd(op: Op, b: Builder, context: Context) -> Tensor:
    """Halve the multiplications of a convolution with three taps along its first spatial axis.

        CONV(x, w[3, ...])  ->  A @ [CONV((B @ x)[i], (G @ w)[i]) for i in 0..5]

    This is Winograd's F(4, 3): four rows of output come from six one-row convolutions, not twelve.
    The layer's weights double, so only float32 layers that use each weight many times get it. An
    infinite input spreads along that axis as NaN, and a row takes rounding errors from the five
    beside it. So it is left out ahead of a logarithm, a root, a power or a quotient, and for GPUs,
    where float16 is too coarse.
    """
    require(not context.may_use_float16, "a target may compute in float16")
    x, y, weights = op.data, op.output, float_filter(op)
    require(window(op)[0] == (_TAPS, 1, 1), "it does not have three adjacent taps at stride 1")
    require(unshared_weights(op, context).dtype is DType.FLOAT32, "its weights are compressed")
    (batch, count), tiles = y.shape[:2], -(-y.shape[1] // _TILE)
    channels = min(weights.shape[3], y.shape[-1])
    require(channels >= _LEAST_CHANNELS, f"it has fewer than {_LEAST_CHANNELS} channels")
    uses = batch * tiles * math.prod(y.shape[2:-1])
    require(uses >= LEAST_USES_OF_A_WEIGHT, "its output is too small to repay larger weights")
    require(is_rounded(y), "its result can be exact, and would lose digits")
    require_no_pole(y, context)

    of_input, of_filter, of_output = _transforms()
    tap_axis = 1 if op.type == "CONV_2D" else 0
    filters = np.tensordot(of_filter, np.moveaxis(weights, tap_axis, 0), 1).astype(np.float32)
    before = padding_of(op)[0][0]
    spread = _tiled(of_input, tiles)[:, before : before + x.shape[1]]
    points = _times(b, spread, b.reshape(x, [1, *x.shape[:2], -1]))
    products = []
    for point, one_tap in enumerate(filters):
        rows = b.reshape(b.narrow(points, 2, point * tiles, tiles), [batch, tiles, *x.shape[2:]])
        # Every output takes the first point's product once, so that one carries the bias.
        bias = (op.bias if point == 0 else None) or no_bias(b, op)
        one_tap = np.expand_dims(one_tap, tap_axis)
        product = b.again(op, rows, one_tap, bias, fused_activation_function="NONE")
        products.append(b.reshape(product, [1, batch, tiles, -1]))
    joined = b.concat([b.concat(products[:2], 2), *products[2:]], 2)  # XNNPACK joins up to five
    result = _times(b, _tiled(of_output.T, tiles).T[:count], joined)
    result = b.reshape(b.activate(result, op.activation), y.shape)
    working = [new for new in b.ops if new.type != "RESHAPE"]
    times = (context.fleet.cpu_times(each, Kernel.XNNPACK) for each in [op, *working])
    is_clear_gain = all(sum(new) <= _MOST_TIME * old for old, *new in zip(*times, strict=True))
    require(is_clear_gain, "it would save too little to repay larger weights")
    return result


@cache
def _transforms() -> tuple[Array, Array, Array]:
    """For the input, the filter and the output. They evaluate polynomials, or interpolate."""

    def evaluation(coefficients: int) -> Array:
        finite = np.vander(np.array(_POINTS), coefficients, increasing=True)
        return np.vstack([finite, np.eye(coefficients)[-1]])

    interpolation = np.linalg.inv(evaluation(_TILE + _TAPS - 1)).T
    return np.round(interpolation, 12), evaluation(_TAPS), evaluation(_TILE).T


def _tiled(transform: Array, tiles: int) -> Array:
    """One tile's transform at every tile, with the rows ordered by point and then by tile."""
    points, span = transform.shape
    matrix = np.zeros((points, tiles, (tiles - 1) * _TILE + span))
    for tile in range(tiles):
        matrix[:, tile, tile * _TILE : tile * _TILE + span] = transform
    return matrix.reshape(points * tiles, -1)


def _times(b: Builder, matrix: Array, rows: Tensor) -> Tensor:
    return b.op("BATCH_MATMUL", matrix.astype(np.float32)[None, None], rows)
