"""StableHLO ops that converters leave behind when they find no builtin."""

import numpy as np

from unseam.ir import Builder, DType, Graph, Op, Tensor
from unseam.lowering.movement import interleaved, padded_with
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    require,
    rewrite,
)

_BUILTIN_FORMS = {
    "STABLEHLO_ADD": "ADD",
    "STABLEHLO_AND": "LOGICAL_AND",
    "STABLEHLO_MAXIMUM": "MAXIMUM",
    "STABLEHLO_MINIMUM": "MINIMUM",
    "STABLEHLO_MULTIPLY": "MUL",
    "STABLEHLO_OR": "LOGICAL_OR",
}
_WIDE_TYPES = (DType.FLOAT32, DType.FLOAT16, DType.INT32, DType.INT64)


def _builtin_form(op_type: str, x: Tensor) -> str:
    builtin = need(_BUILTIN_FORMS.get(op_type), f"{op_type} has no builtin form")
    types = (DType.BOOL,) if builtin.startswith("LOGICAL") else _WIDE_TYPES
    require(x.dtype in types and not x.quantization, f"{builtin} does not take {x.dtype}")
    return builtin


def combiner(body: Graph, x: Tensor) -> str:
    """The builtin op that a two-argument body amounts to."""
    simple = body.op_count == 1 and set(body.ops[0].inputs) == set(body.inputs)
    require(simple and list(body.ops[0].outputs) == body.outputs, "its body is not a single op")
    return _builtin_form(body.ops[0].type, x)


def _is_combiner(op: Op) -> bool:
    """Whether the op may be the whole body of a scatter or a window, whose kernels match on it."""
    graph = op.graph
    return bool(graph and graph.op_count == 1 and all(x.size == 1 for x in graph.inputs))


@rewrite(
    "stablehlo-as-builtin",
    Exactness.EXACT,
    on=_BUILTIN_FORMS,
    clears="OP",
    examples=[
        Example("gpu", "STABLEHLO_MULTIPLY(f32[2, 4], f32[2, 4], out=f32[2, 4])"),
        Example("gpu", "STABLEHLO_AND(bool[2, 4], bool[2, 4], out=bool[2, 4])"),
    ],
)
def stablehlo_as_builtin(op: Op, b: Builder, context: Context) -> Tensor:
    """Use the builtin op of the same meaning.

    STABLEHLO_MULTIPLY(a, b)  ->  MUL(a, b)
    """
    require(not _is_combiner(op), "it may be the body of another StableHLO op")
    return b.op(_builtin_form(op.type, op.inputs[0]), *op.inputs)


@rewrite(
    "shift-as-product",
    Exactness.EXACT,
    on="STABLEHLO_SHIFT_LEFT",
    clears="OP LOAD TYPE",
    examples=[Example("gpu", "STABLEHLO_SHIFT_LEFT(i32[4], [0, 1, 2, 9], out=i32[4])")],
)
def shift_as_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply by a power of two.

    STABLEHLO_SHIFT_LEFT(x, 3)  ->  MUL(x, 8)
    """
    x, places = op.data, need(op["right"].value, "the shift is computed at run time")
    require(x.dtype is DType.INT32, "it is not int32")
    require(np.all((places >= 0) & (places < 31)), "the shift is out of range")
    return b.op("MUL", x, b.constant(1 << places, DType.INT32))


@rewrite(
    "interior-padding",
    Exactness.EXACT,
    on="DILATE STABLEHLO_PAD",
    clears="OP",
    examples=[
        Example("gpu", "DILATE(f32[2, 3, 4], [1, 2, 3], 0.5, out=f32[2, 5, 10])"),
        Example(
            "gpu",
            """
            STABLEHLO_PAD(
                f32[3, 4], 0.0, out=f32[6, 5],
                edge_padding_low=[1, -1], edge_padding_high=[0, 2], interior_padding=[1, 0],
            )
            """,
        ),
    ],
)
def interior_padding(op: Op, b: Builder, context: Context) -> Tensor:
    """Put a value between elements by padding a new axis, and merging it away.

    DILATE(x[3], 2)  ->  PAD(x[3,1], one after) as [6], less the last element
    """
    x, value = op.inputs[0], b.reshape(op.inputs[-1], ())
    require(x.size and op.output.size and not x.quantization, "it is empty or quantised")
    if op.type == "DILATE":
        gaps, edges = [n - 1 for n in constant_ints(op["dilations"], "dilation")], [(0, 0)] * x.rank
    else:
        gaps = op.options["interior_padding"]
        edges = list(
            zip(op.options["edge_padding_low"], op.options["edge_padding_high"], strict=True)
        )
    for axis, gap in enumerate(gaps):
        x = interleaved(b, x, axis, gap, value)
    return padded_with(b, x, edges, value)
