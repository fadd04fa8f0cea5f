"""TensorFlow ops that only move data."""

from typing import Any, NamedTuple

import numpy as np

from unseam.ir import Builder, DType, Tensor
from unseam.ir.shapes import padded_to_rank
from unseam.rewrites.flex.node import Node, flex_rewrite, index_operand, unbounded_index
from unseam.rewrites.rewrite import Exactness, Example, constant_ints, require

_MAX_MASK = 2**22  # elements


class _Builtin(NamedTuple):
    type: str
    indexes: tuple[int, ...] = (1,)  # the inputs that hold axes, sizes or positions
    options: tuple[tuple[str, Any], ...] = ()  # attributes of the same name, with their defaults


_MASKS = tuple((f"{m}_mask", 0) for m in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"))
_CORNERS = (("align_corners", False), ("half_pixel_centers", False))
_SAME_OPERANDS = {
    "BatchToSpaceND": _Builtin("BATCH_TO_SPACE_ND", (1, 2)),
    "BroadcastTo": _Builtin("BROADCAST_TO"),
    "DepthToSpace": _Builtin("DEPTH_TO_SPACE", (), (("block_size", 0),)),
    "ExpandDims": _Builtin("EXPAND_DIMS"),
    "Fill": _Builtin("FILL", (0,)),
    "Gather": _Builtin("GATHER"),
    "GatherNd": _Builtin("GATHER_ND"),
    "MirrorPad": _Builtin("MIRROR_PAD", (1,), (("mode", ""),)),
    "OneHot": _Builtin("ONE_HOT", (0, 1), (("axis", -1),)),
    "Pad": _Builtin("PAD"),
    "PadV2": _Builtin("PADV2"),
    "Reshape": _Builtin("RESHAPE"),
    "ResizeNearestNeighbor": _Builtin("RESIZE_NEAREST_NEIGHBOR", (1,), _CORNERS),
    "ReverseV2": _Builtin("REVERSE_V2"),
    "Slice": _Builtin("SLICE", (1, 2)),
    "SpaceToBatchND": _Builtin("SPACE_TO_BATCH_ND", (1, 2)),
    "SpaceToDepth": _Builtin("SPACE_TO_DEPTH", (), (("block_size", 0),)),
    "StridedSlice": _Builtin("STRIDED_SLICE", (1, 2, 3), _MASKS),
    "Tile": _Builtin("TILE"),
    "Transpose": _Builtin("TRANSPOSE"),
    "ZerosLike": _Builtin("ZEROS_LIKE", ()),
}
_IDENTITIES = (
    "EnsureShape",
    "Identity",
    "IdentityN",
    "PreventGradient",
    "Snapshot",
    "StopGradient",
)
_OTHERS = ("ConcatV2", "GatherV2", "Pack", "Shape", "Split", "SplitV", "Squeeze", "Unpack")


@flex_rewrite(
    "flex-movement",
    Exactness.EXACT,
    on=[*_SAME_OPERANDS, *_IDENTITIES, *_OTHERS],
    dynamic=True,
    examples=[
        Example(
            "gpu",
            """
            x = RESHAPE(f32[1, 6, 4, 8], [1, 2, 3, 2, 2, 4, 2])
            y = CUSTOM(x, [0, 1, 3, 5, 2, 4, 6], code='FlexTranspose', out=f32[1, 2, 2, 4, 3, 2, 2])
            RESHAPE(y, [1, 4, 4, 12])
            """,
        )
    ],
)
def flex_movement(node: Node, b: Builder) -> list[Tensor]:
    """Use LiteRT's own op for a TensorFlow op that only moves data.

        FlexTranspose(x[1,4,4,8,8,2,16], order)  ->  TRANSPOSE at rank 4

    The converter leaves these to TensorFlow when the rank is high or the type is unusual. Axes are
    merged to lower the rank, which takes static shapes.
    """
    if node.name in _IDENTITIES:
        return node.inputs
    if node.name in _OTHERS:
        return _with_other_operands(node, b)
    require(node.get("data_format", "NHWC") == "NHWC", "its channels do not come last")
    builtin = _SAME_OPERANDS[node.name]
    index = unbounded_index if node.name in ("OneHot", "StridedSlice") else index_operand
    inputs = [index(b, x) if i in builtin.indexes else x for i, x in enumerate(node.inputs)]
    options = {name: node.get(name, default) for name, default in builtin.options}
    require(options.get("mode", "REFLECT") in ("REFLECT", "SYMMETRIC"), "its mode is unknown")
    return node.as_builtin(b, builtin.type, *inputs, **options)


def _with_other_operands(node: Node, b: Builder) -> list[Tensor]:
    x, last, count = node.inputs[0], node.inputs[-1], len(node.outputs)
    match node.name:
        case "ConcatV2":
            (axis,) = constant_ints(last, "axis")
            return node.as_builtin(b, "CONCATENATION", *node.inputs[:-1], axis=axis)
        case "GatherV2":
            (axis,), indexes = constant_ints(last, "axis"), index_operand(b, node.inputs[1])
            batch = node.get("batch_dims", 0)
            batch += indexes.rank * (batch < 0)
            return node.as_builtin(b, "GATHER", x, indexes, axis=axis, batch_dims=batch)
        case "Pack":
            options = {"axis": node.get("axis", 0), "values_count": len(node.inputs)}
            return node.as_builtin(b, "PACK", *node.inputs, **options)
        case "Shape":
            return node.as_builtin(b, "SHAPE", x, out_type=node.outputs[0].dtype)
        case "Split":
            return node.as_builtin(b, "SPLIT", *node.inputs, num_splits=count)
        case "SplitV":
            sizes = index_operand(b, node.inputs[1])
            return node.as_builtin(b, "SPLIT_V", x, sizes, last, num_splits=count)
        case "Squeeze":
            axes = tuple(node.get("squeeze_dims", list[int]()))
            return node.as_builtin(b, "SQUEEZE", x, squeeze_dims=axes)
    return node.as_builtin(b, "UNPACK", x, axis=node.get("axis", 0), num=count)


@flex_rewrite(
    "flex-resize-bilinear",
    Exactness.ROUNDING,
    on="ResizeBilinear",
    dynamic=True,
    examples=[
        Example(
            "gpu", "CUSTOM(f32[1, 4, 4, 4], [8, 6], code='FlexResizeBilinear', out=f32[1, 8, 6, 4])"
        )
    ],
)
def flex_resize_bilinear(node: Node, b: Builder) -> list[Tensor]:
    """Use LiteRT's own op to resize an image.

        FlexResizeBilinear(x, size)  ->  RESIZE_BILINEAR(x, size)

    TensorFlow's gives float32 whatever it is given, so integers are cast first.
    """
    x, size = node.inputs
    options = {name: node.get(name, default) for name, default in _CORNERS}
    floats = b.cast(x, DType.FLOAT32)
    return node.as_builtin(b, "RESIZE_BILINEAR", floats, index_operand(b, size), **options)


@flex_rewrite(
    "flex-roll",
    Exactness.EXACT,
    on="Roll",
    examples=[
        Example(
            "gpu", "CUSTOM(f32[1, 6, 6, 4], [-2, 3], [1, 2], code='FlexRoll', out=f32[1, 6, 6, 4])"
        )
    ],
)
def flex_roll(node: Node, b: Builder) -> Tensor:
    """Write a cyclic shift as two slices, joined in the other order.

        FlexRoll(x, k, axis)  ->  CONCATENATION(x[-k:], x[:-k])

    A shift that is computed at run time becomes a GATHER.
    """
    x, shifts, axes = node.inputs
    require(x.size, "its input is empty")
    known = shifts.ints()
    for position, axis in enumerate(constant_ints(axes, "axis")):
        axis, size = axis % x.rank, x.shape[axis]
        if known is None:
            shift = b.narrow(b.reshape(index_operand(b, shifts), [shifts.size]), 0, position, 1)
            shift = b.op("FLOOR_MOD", shift, size)  # or the difference could overflow
            sources = b.op("FLOOR_MOD", b.op("SUB", list(range(size)), shift), size)
            x = b.op("GATHER", x, sources, axis=axis)
        elif moved := known[position] % size:
            parts = b.narrow(x, axis, size - moved, moved), b.narrow(x, axis, 0, size - moved)
            x = b.concat(parts, axis)
    return x


@flex_rewrite(
    "flex-band-part",
    Exactness.EXACT,
    on="MatrixBandPart",
    examples=[
        Example(
            "gpu", "CUSTOM(f32[1, 2, 4, 4], -1, 0, code='FlexMatrixBandPart', out=f32[1, 2, 4, 4])"
        )
    ],
)
def flex_band_part(node: Node, b: Builder) -> Tensor:
    """Keep a band of each matrix by selecting with a stored mask.

        FlexMatrixBandPart(x, below, above)  ->  SELECT_V2(mask, x, 0)

    Multiplying by the mask would turn an infinity outside the band into NaN.
    """
    x, *limits = node.inputs
    (below,), (above,) = (constant_ints(limit, "width of the band") for limit in limits)
    rows, columns = x.shape[-2:]
    require(rows * columns <= _MAX_MASK, f"the mask would have {rows * columns:,} elements")
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    band = ((below < 0) | (-offsets <= below)) & ((above < 0) | (offsets <= above))
    mask = b.constant(band.reshape(padded_to_rank(band.shape, x.rank)), DType.BOOL)
    return b.op("SELECT_V2", mask, x, b.constant(0, x.dtype))
