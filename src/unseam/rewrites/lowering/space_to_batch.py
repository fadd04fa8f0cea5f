"""Moves between space and batch or depth. TensorFlow writes dilated convolutions with them."""

import math

import numpy as np

from unseam.ir import Array, Builder, Op, Tensor, opset, same_quantization
from unseam.ir.patterns import unshaped
from unseam.ir.shapes import same_padding
from unseam.rewrites.lowering.blocks import require_one_scale
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    constant_ints,
    produced_by,
    require,
    rewrite,
)

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")


def _blocks_and_edges(op: Op) -> tuple[list[int], Array]:
    require_one_scale(op.inputs[0])
    edges = constant_ints(op["edges"], "padding or crop")
    return constant_ints(op["blocks"], "block size"), np.reshape(edges, (-1, 2))


def _dilated_layer(op: Op) -> tuple[Op, Op, list[int]]:
    """The ops that lead to a BATCH_TO_SPACE_ND, and which image axis each block belongs to."""
    layer = produced_by(unshaped(op.inputs[0]), *_CONVOLUTIONS)
    first = produced_by(unshaped(layer.inputs[0]), "SPACE_TO_BATCH_ND")
    blocks, options = _blocks_and_edges(op)[0], layer.options
    require(blocks == _blocks_and_edges(first)[0], "its blocks differ from those made before")
    steps = ("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")
    plain = options["padding"] == "VALID" and all(options[step] == 1 for step in steps)
    require(plain, "the convolution is padded, strided or dilated already")
    for outer, inner in ((first, layer.inputs[0]), (op, layer.output)):
        tensors = outer.inputs[0], outer.output
        require(same_quantization(*(t.quantization for t in tensors)), "it requantises")
        require(not inner.is_dynamic, "a shape is dynamic")
    # A 1-D convolution gains a unit height or width around the 2-D op.
    for axes in ([1, 2], [2], [1]):
        pairs = (layer.inputs[0], first.output), (layer.output, op.inputs[0])
        if all(tuple(a.shape[i] for i in (0, *axes, 3)) == z.shape for a, z in pairs):
            return first, layer, axes
    raise NotApplicable("the data is reshaped on the way")


@rewrite(
    "space-to-batch-as-dilation",
    Exactness.ROUNDING,
    on="BATCH_TO_SPACE_ND",
    clears="OP RANK903",
    order=40,
    examples=[
        Example(
            "gpu",
            """
            x = SPACE_TO_BATCH_ND(f32[1, 7, 8, 4], [2, 2], [[2, 3], [2, 2]])
            y = CONV_2D(x, const(f32[4, 3, 3, 4]), const(f32[4]), padding="VALID")
            BATCH_TO_SPACE_ND(y, [2, 2], [[0, 1], [0, 0]])
            """,
        ),
        Example(
            "xnnpack",
            """
            x = EXPAND_DIMS(SPACE_TO_BATCH_ND(f32[1, 30, 8], [4], [[8, 2]]), 1)
            y = DEPTHWISE_CONV_2D(x, const(f32[1, 1, 3, 8]), const(f32[8]), padding="VALID")
            BATCH_TO_SPACE_ND(SQUEEZE(y, squeeze_dims=[1]), [4], [[0, 2]])
            """,
        ),
    ],
)
def space_to_batch_as_dilation(op: Op, b: Builder, context: Context) -> Tensor:
    """Recognise a dilated convolution that was spelt out.

    BATCH_TO_SPACE_ND(CONV_2D(SPACE_TO_BATCH_ND(x, [2,2])))  ->  CONV_2D(x, dilation 2)
    """
    first, layer, axes = _dilated_layer(op)
    (blocks, pads), (_, crops) = _blocks_and_edges(first), _blocks_and_edges(op)
    x = first.inputs[0]
    shape, dilations, edges = np.ones(4, int), np.ones(4, int), np.zeros((4, 2), int)
    shape[[0, *axes, 3]], dilations[axes], edges[axes] = x.shape, blocks, pads - crops
    x = b.reshape(x, shape.tolist())
    same = [same_padding(shape[i], layer.weights.shape[i], 1, dilations[i]) for i in (1, 2)]
    is_same = np.array_equal(edges[1:3], same)
    if not is_same:
        cuts = np.maximum(-edges, 0)
        require(np.all(shape > cuts.sum(axis=1)), "it reads only padding")
        x = b.slice(x, cuts[:, 0].tolist(), (shape - cuts.sum(axis=1)).tolist())
        x = b.pad(x, np.maximum(edges, 0).tolist())
    options = {"dilation_h_factor": int(dilations[1]), "dilation_w_factor": int(dilations[2])}
    y = b.again(layer, x, *layer.inputs[1:], padding="SAME" if is_same else "VALID", **options)
    return b.reshape(y, op.output.shape)


def _begins_dilation(op: Op) -> bool:
    """Whether a SPACE_TO_BATCH_ND leads only to a BATCH_TO_SPACE_ND that will absorb it."""
    while len(op.output.consumers) == 1:
        (op,) = op.output.consumers
        if op.type == "BATCH_TO_SPACE_ND":
            try:
                return bool(_dilated_layer(op))
            except NotApplicable:
                return False
        if op.type not in opset.RESHAPES and op.type not in _CONVOLUTIONS:
            break
    return False


@rewrite(
    "batch-blocks-as-transpose",
    Exactness.EXACT,
    on="BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
    clears="OP RANK903 TYPE901",
    examples=[
        Example("gpu", "SPACE_TO_BATCH_ND(f32[1, 5, 6, 4], [2, 3], [[1, 0], [0, 0]])"),
        Example("gpu", "BATCH_TO_SPACE_ND(f32[6, 3, 4], [3], [[1, 1]])"),
    ],
)
def batch_blocks_as_transpose(op: Op, b: Builder, context: Context) -> Tensor:
    """Move blocks between space and batch with a transpose.

    SPACE_TO_BATCH_ND(x[N,H,C], [2])  ->  TRANSPOSE(x[N,H/2,2,C], [2,0,1,3]) as [2N,H/2,C]
    """
    x, (blocks, edges) = op.data, _blocks_and_edges(op)
    require(x.size and op.output.size, "it is empty")
    to_batch, count = op.type == "SPACE_TO_BATCH_ND", len(blocks)
    require(not (to_batch and _begins_dilation(op)), "it is part of a dilated convolution")
    batched = op.output.shape if to_batch else x.shape
    batch, steps, rest = (
        batched[0] // math.prod(blocks),
        batched[1 : count + 1],
        batched[count + 1 :],
    )
    pairs = list(zip(steps, blocks, strict=True))
    split = [batch, *(size for pair in pairs for size in pair), math.prod(rest)]
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    if to_batch:
        padded = b.pad(x, [(0, 0), *edges.tolist(), *[(0, 0)] * len(rest)])
        return b.reshape(b.transpose(b.reshape(padded, split), order), batched)
    moved = b.transpose(b.reshape(x, [split[i] for i in order]), np.argsort(order).tolist())
    whole = b.reshape(moved, [batch, *map(math.prod, pairs), *rest])
    return b.slice(whole, [0, *edges[:, 0].tolist(), *[0] * len(rest)], op.output.shape)


@rewrite(
    "depth-blocks-as-transpose",
    Exactness.EXACT,
    on="DEPTH_TO_SPACE SPACE_TO_DEPTH",
    clears="OP TYPE ATTR VER HAZ182",
    order=55,
    examples=[
        Example("gpu", "DEPTH_TO_SPACE(i32[1, 2, 3, 8], block_size=2)"),
        Example("gpu", "TANH(SPACE_TO_DEPTH(f32[1, 2, 3, 4], block_size=1))"),
    ],
)
def depth_blocks_as_transpose(op: Op, b: Builder, context: Context) -> Tensor:
    """Move blocks between space and depth with a transpose.

    DEPTH_TO_SPACE(x[N,H,W,4C], 2)  ->  TRANSPOSE(x[N*H,W,2,2C], [0,2,1,3]) as [N,2H,2W,C]
    """
    x, block = op.data, op.options["block_size"]
    require_one_scale(x)
    to_space = op.type == "DEPTH_TO_SPACE"
    batch, height, width, depth = x.shape if to_space else op.output.shape
    middle = (width, block) if to_space else (block, width)
    view = b.reshape(x, (batch * height, *middle, depth // block))
    return b.reshape(b.transpose(view, [0, 2, 1, 3]), op.output.shape)
