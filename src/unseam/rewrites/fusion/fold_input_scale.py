from contextlib import suppress

import numpy as np

from unseam.ir import Array, Builder, Op, Tensor
from unseam.ir.patterns import is_output, made_by, unshaped
from unseam.ir.values import real_value
from unseam.rewrites.fusion import layers
from unseam.rewrites.fusion.affine import (
    CHAIN_LIMIT,
    as_affine,
    channel_affine,
    is_link,
    moved_again,
    require_movable_shifts,
    variable_operand,
)
from unseam.rewrites.fusion.regrouping import require_no_pole
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    need,
    require,
    rewrite,
)
from unseam.targets.float16.norms import root_power, squares_under

_READER_LIMIT = 32  # ops searched below one scale
_LARGEST_OFFSET = 16

_LAYER_NORM = """
x = ADD(MUL(f32[1, 1, 6, 16], const(f32[16])), const(f32[16]))
q = FULLY_CONNECTED(x, const(f32[8, 16]), const(f32[8]), keep_num_dims=True)
k = FULLY_CONNECTED(x, const(f32[8, 16]), None, keep_num_dims=True)
"""
_IMAGE_SCALING = """
x = TRANSPOSE(DIV(f32[1, 3, 8, 8], [[[0.2]], [[0.3]], [[0.4]]]), [0, 2, 3, 1])
CONV_2D(x, const(f32[4, 3, 3, 3]), const(f32[4]))
"""


def _other_layers(layer: Op) -> list[Op]:
    """The scale is saved only if every layer that reads it takes it in."""
    chains = _chains(layer)
    readers = _reading_layers(chains[0][0]) if chains else None
    return [other for other in readers or () if other is not layer]


@rewrite(
    "fold-input-scale",
    Exactness.ROUNDING,
    on=layers.FOLDABLE,
    order=60,
    together=_other_layers,
    examples=[
        Example("xnnpack", _LAYER_NORM),
        Example("xnnpack", _IMAGE_SCALING),
        Example("gpu", _IMAGE_SCALING),
    ],
)
def fold_input_scale(op: Op, b: Builder, context: Context) -> Tensor:
    """Fold a constant scale and shift into the convolutions or matrix products that read it.

        FULLY_CONNECTED(x * s + t, w, bias)  ->  FULLY_CONNECTED(x, w * s, bias + w @ t)

    This covers the end of a layer norm, and the scaling of an image. Nothing is folded into a layer
    that quantises its input, or that leads to a logarithm, a root, a power or a quotient.

    With a shift folded in, the layer adds up large terms that then cancel. So only a small shift of
    values that are already rounded is folded. For a target that may compute in float16 they must
    also come from a layer norm, which leaves nothing to cancel. No shift is folded into a
    convolution that pads, since the padding would be shifted too.
    """
    chains = _chains(op)
    require(chains, "it does not follow a constant scale or shift that only such layers read")
    layers.require_float(op)
    require(op.weights.dtype.is_float, "the layer quantises its input")
    stored = layers.unshared_weights(op, context)
    require_no_pole(op.output, context)
    for chain in chains[:-1]:
        with suppress(NotApplicable):
            return _folded(b, op, stored, chain, context)
    return _folded(b, op, stored, chains[-1], context)


def _folded(b: Builder, layer: Op, stored: Tensor, chain: list[Op], context: Context) -> Tensor:
    affine = channel_affine(chain, at_end=True)
    bias = layers.bias_of(layer)
    require_movable_shifts(chain)
    if affine.shifts:
        require(not layers.reads_zeros(layer), "the shift would reach the layer's padding")
        is_safe = not context.may_use_float16 or _is_normalised(variable_operand(chain[0]))
        require(is_safe, "the layer's sums would cancel in float16")
        require(np.abs(affine.shift).max() <= _LARGEST_OFFSET, "the layer's sums would cancel")
        bias = bias + _response(layer, affine.shift)
    if affine.scales:
        factors = layers.by_input_channel(layer, affine.scale)
        stored = layers.scaled_weights(layer, stored, factors, context)
    x = moved_again(b, variable_operand(chain[0]), chain)
    return layers.rebuilt(b, layer, x, layers.as_operand(b, layer, stored), bias, layer.activation)


def _is_normalised(x: Tensor) -> bool:
    """Whether it has had its mean taken off, and been divided by its deviation.

    It then has both signs and a size of about 1, so no constant shift can cancel it.
    """
    op = made_by(x, "DIV", "MUL")
    orders = [op.inputs, op.inputs[::-1]][: 1 + (op.type == "MUL")] if op else []
    for centred, factor in orders:
        root, difference = unshaped(factor).producer, made_by(centred, "SUB")
        mean = difference and made_by(difference["right"], "MEAN")
        squares = squares_under(root)
        if (
            op
            and difference
            and mean
            and squares
            and (root_power(root) == 0.5) == (op.type == "DIV")
        ):
            sources = mean.inputs[0], difference.inputs[0], squares.x
            if len(set(map(unshaped, sources))) == 1:
                return True
    return False


def _response(layer: Op, shift: Array) -> Array:
    """What the weights make of an input that is `shift` at every position."""
    weights = need(real_value(layer.weights), "the weights cannot be read")
    spread = np.broadcast_to(layers.by_input_channel(layer, shift), weights.shape)
    axes = list(range(weights.ndim))
    return np.asarray(np.einsum(weights, axes, spread, axes, [layers.output_axis(layer)]))


def _chains(layer: Op) -> list[list[Op]]:
    """The runs of ops that lead from a scale or shift to the layer, longest first."""
    found: list[list[Op]] = []
    chain: list[Op] = []
    op = layer.data.producer
    while op and is_link(op) and len(chain) < CHAIN_LIMIT and _reading_layers(op):
        chain = [op, *chain]
        if as_affine(op):
            found.insert(0, chain)
        op = variable_operand(op).producer
    return found


def _reading_layers(start: Op) -> list[Op] | None:
    """The layers that the op's result leads to; None if it leads anywhere else too."""
    found, links = [], [start]
    for link in links:
        if is_output(link.output) or len(links) + len(link.output.consumers) > _READER_LIMIT:
            return None
        for reader in link.output.consumers:
            if reader.type in layers.FOLDABLE and reader.data is link.output:
                found.append(reader)
            elif is_link(reader):
                links.append(reader)
            else:
                return None
    return found
