from contextlib import suppress
from typing import NamedTuple

import numpy as np

from unseam.ir import Array, Builder, Op, Tensor, opset
from unseam.ir.patterns import sole_reader
from unseam.rewrites.fusion import layers
from unseam.rewrites.fusion.affine import (
    CHAIN_LIMIT,
    Affine,
    as_affine,
    channel_affine,
    is_link,
    links_before,
    moved_again,
    variable_operand,
)
from unseam.rewrites.fusion.regrouping import is_rounded, require_no_pole
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    need,
    require,
    rewrite,
)

_BATCH_NORM = """
y = CONV_2D(f32[1, 6, 6, 4], const(f32[8, 3, 3, 4]), const(f32[8]))
ADD(MUL(y, const(f32[8])), const(f32[8]), fused_activation_function="RELU")
"""
_UPSAMPLING = """
y = TRANSPOSE_CONV([1, 8, 8, 4], const(f32[4, 2, 2, 4]), f32[1, 4, 4, 4], stride_h=2, stride_w=2)
ADD(MUL(y, const(f32[4])), const(f32[4]), fused_activation_function="RELU")
"""
_FLOAT16_QUERIES = """
q = FULLY_CONNECTED(f32[6, 16], DEQUANTIZE(const(f16[8, 16])), DEQUANTIZE(const(f16[8])))
MUL(TRANSPOSE(RESHAPE(q, [1, 6, 2, 4]), [0, 2, 1, 3]), 2.0)
"""


class _Fold(NamedTuple):
    layer: Op
    chain: list[Op]
    affine: Affine
    bias: Array


@rewrite(
    "fold-output-scale",
    Exactness.ROUNDING,
    on=opset.ARITHMETIC,
    order=60,
    early=True,
    examples=[
        Example(target, graph)
        for graph in (_BATCH_NORM, _UPSAMPLING, _FLOAT16_QUERIES)
        for target in ("xnnpack", "gpu")
    ],
)
def fold_output_scale(op: Op, b: Builder, context: Context) -> Tensor:
    """Fold a constant scale and shift into the convolution or matrix product before it.

        CONV_2D(x, w, bias) * s + t  ->  CONV_2D(x, w * s, bias * s + t)

    This covers batch norm, a separate bias, layer scale and the scale of attention. Reshapes and
    transposes may lie between. Compressed weights stay compressed and lose nothing: integers are
    folded through their scales, and float16 only where each product is a float16 too, as with a
    power of two. Weights that several ops share, and layers that compute in integers, are left.
    So are weights that float16 could not hold afterwards, a layer whose result can be exact, and
    one that leads to a logarithm, a root, a power or a quotient.
    """
    layer, chain, affine, bias = _find(op, context)
    weights = layer.weights
    if affine.scales:
        stored = layers.unshared_weights(layer, context)
        require(not _folds_later(op, context), "it is folded together with the scale after it")
        factors = layers.by_output_channel(layer, affine.scale)
        weights = layers.as_operand(
            b, layer, layers.scaled_weights(layer, stored, factors, context)
        )
    activation = layer.activation if op.activation == "NONE" else op.activation
    y = layers.rebuilt(b, layer, layer.data, weights, bias, activation)
    return moved_again(b, y, chain)


def _find(op: Op, context: Context) -> _Fold:
    need(as_affine(op), "it does not scale or shift floats by a constant")
    chain = links_before(op)
    source = variable_operand(chain[0]).producer
    if source is None or source.type not in layers.FOLDABLE:
        raise NotApplicable("it does not follow a convolution or matrix product")
    between = [variable_operand(link) for link in chain]
    require(all(map(sole_reader, between)), "the layer's result is needed elsewhere too")
    layers.require_float(source)
    layers.stored_weights(source)
    affine = channel_affine(chain, at_end=False)
    commutes = source.activation == "RELU" and np.all(affine.scale > 0) and not affine.shifts
    unhindered = source.activation == "NONE" or (commutes and op.activation == "NONE")
    require(unhindered, "an activation lies between it and the layer")
    require(is_rounded(source.output), "the layer's result can be exact, and would lose digits")
    require_no_pole(op.output, context)
    return _Fold(source, chain, affine, Affine(shift=layers.bias_of(source)).then(affine).shift)


def _folds_later(op: Op, context: Context) -> bool:
    """Whether a later scale will take this one with it, so that the weights are copied once."""
    for _ in range(CHAIN_LIMIT):
        if not is_link(op) or (reader := sole_reader(op.output)) is None:
            break
        op = reader
        if (affine := as_affine(op)) and affine.scales:
            with suppress(NotApplicable):
                return bool(_find(op, context))
    return False
