"""Arithmetic that LiteRT has under another name, or only for other types or ranks."""

from unseam.ir import Builder, DType, Tensor
from unseam.ir.shapes import with_dim
from unseam.lowering.movement import combined
from unseam.lowering.norms import reciprocal_root
from unseam.lowering.terms import Term
from unseam.rewrites.flex.node import Node, flex_rewrite, index_operand
from unseam.rewrites.rewrite import Exactness, Example, require

_ELEMENTWISE = {
    "Abs": "ABS", "Add": "ADD", "AddV2": "ADD", "Atan2": "ATAN2", "Ceil": "CEIL", "Cos": "COS",
    "Div": "DIV", "Elu": "ELU", "Equal": "EQUAL", "Exp": "EXP", "Floor": "FLOOR",
    "FloorDiv": "FLOOR_DIV", "FloorMod": "FLOOR_MOD", "Greater": "GREATER",
    "GreaterEqual": "GREATER_EQUAL", "Less": "LESS", "LessEqual": "LESS_EQUAL", "Log": "LOG",
    "LogicalAnd": "LOGICAL_AND", "LogicalNot": "LOGICAL_NOT", "LogicalOr": "LOGICAL_OR",
    "Maximum": "MAXIMUM", "Minimum": "MINIMUM", "Mul": "MUL", "Neg": "NEG", "NotEqual": "NOT_EQUAL",
    "Pow": "POW", "RealDiv": "DIV", "Relu": "RELU", "Relu6": "RELU6", "Rint": "ROUND",
    "Round": "ROUND", "Rsqrt": "RSQRT", "Select": "SELECT", "SelectV2": "SELECT_V2",
    "Sigmoid": "LOGISTIC", "Sign": "SIGN", "Sin": "SIN", "Sqrt": "SQRT", "Square": "SQUARE",
    "SquaredDifference": "SQUARED_DIFFERENCE", "Sub": "SUB", "Tanh": "TANH",
}  # fmt: skip
_REDUCTIONS = {
    "All": "REDUCE_ALL", "Any": "REDUCE_ANY", "Max": "REDUCE_MAX", "Mean": "MEAN",
    "Min": "REDUCE_MIN", "Prod": "REDUCE_PROD", "Sum": "SUM",
}  # fmt: skip
_SEARCHES = {"ArgMax": "ARG_MAX", "ArgMin": "ARG_MIN"}


@flex_rewrite(
    "flex-elementwise",
    Exactness.ROUNDING,
    on=[*_ELEMENTWISE, "AddN", "BiasAdd", "Cast", "LeakyRelu"],
    dynamic=True,
    examples=[
        Example(
            "gpu", "CUSTOM(f32[1, 2, 3, 4], f32[1, 2, 1, 4], code='FlexMul', out=f32[1, 2, 3, 4])"
        ),
        Example(
            "xnnpack",
            """
            CUSTOM(f32[1, 4, 3, 2], const(f32[4]), code='FlexBiasAdd', out=f32[1, 4, 3, 2],
                options={'data_format': 'NCHW'})
            """,
        ),
    ],
)
def flex_elementwise(node: Node, b: Builder) -> Tensor:
    """Use LiteRT's own op for TensorFlow's element-wise arithmetic.

        FlexAddV2(x, y)  ->  ADD(x, y)

    The converter leaves these to TensorFlow when the rank is high or the type is unusual. Axes are
    merged to lower the rank. 16-bit floats are computed as float32, and short integers as int32.
    """
    x = node.inputs[0]
    match node.name:
        case "AddN":
            return combined(b, "ADD", node.inputs)
        case "BiasAdd":
            bias = node.inputs[1]
            if node.get("data_format", "NHWC") == "NCHW":
                require(x.rank >= 2, "the rank of its input is not known")
                bias = b.op("RESHAPE", bias, with_dim((1,) * x.rank, 1, -1))
            return b.op("ADD", x, bias)
        case "Cast":
            require(not node.get("Truncate", False), "it truncates where LiteRT's CAST rounds")
            return b.cast(x, node.outputs[0].dtype)
        case "FloorDiv" if x.dtype is DType.FLOAT32:
            # TensorFlow floors the rounded quotient, so 1 // 0.1 is 10. LiteRT's FLOOR_DIV gives 9.
            return b.op("FLOOR", b.op("DIV", *node.inputs))
        case "Rsqrt":
            return reciprocal_root(Term(b, x)).tensor
        case "LeakyRelu":
            return b.op("LEAKY_RELU", x, alpha=node.get("alpha", 0.2))
        case "Atan2":
            node.require_static()
            require(x.shape == node.inputs[1].shape, "LiteRT's ATAN2 does not broadcast")
    return b.op(_ELEMENTWISE[node.name], *node.inputs)


@flex_rewrite(
    "flex-reduction",
    Exactness.ROUNDING,
    on=[*_REDUCTIONS, *_SEARCHES, "Cumsum", "LogSoftmax", "Softmax"],
    dynamic=True,
    examples=[
        Example(
            "gpu",
            """
            CUSTOM(f32[1, 2, 3, 4], [1, 2], code='FlexSum', out=f32[1, 1, 1, 4],
                options={'keep_dims': True})
            """,
        )
    ],
)
def flex_reduction(node: Node, b: Builder) -> list[Tensor]:
    """Use LiteRT's own op for a TensorFlow op that works along axes.

    FlexSum(x, axes)  ->  SUM(x, axes)
    """
    x = node.inputs[0]
    if node.name in ("LogSoftmax", "Softmax"):
        return node.as_builtin(b, "SOFTMAX" if node.name == "Softmax" else "LOG_SOFTMAX", x)
    axes = index_operand(b, node.inputs[1])
    if node.name in _SEARCHES:
        return node.as_builtin(b, _SEARCHES[node.name], x, axes, output_type=node.outputs[0].dtype)
    if node.name == "Cumsum":
        flags = {name: node.get(name, False) for name in ("exclusive", "reverse")}
        return node.as_builtin(b, "CUMSUM", x, axes, **flags)
    if axes.ints() == []:
        return [x]
    keep_dims = node.get("keep_dims", False)
    return node.as_builtin(b, _REDUCTIONS[node.name], x, axes, keep_dims=keep_dims)


@flex_rewrite(
    "flex-matmul",
    Exactness.ROUNDING,
    on="BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul",
    dynamic=True,
    examples=[
        Example(
            "xnnpack",
            """
            CUSTOM(f32[3, 8], const(f32[4, 8]), code='FlexMatMul', out=f32[3, 4],
                options={'transpose_b': True})
            """,
        )
    ],
)
def flex_matmul(node: Node, b: Builder) -> list[Tensor]:
    """Use LiteRT's matrix product for TensorFlow's.

    FlexMatMul(x, y)  ->  BATCH_MATMUL(x, y)
    """
    require(all(tensor.dtype.is_float for tensor in node.inputs), "it is not a product of floats")
    flags = ("transpose_a", "transpose_b") if node.name == "MatMul" else ("adj_x", "adj_y")
    adj_x, adj_y = (node.get(flag, False) for flag in flags)
    return node.as_builtin(b, "BATCH_MATMUL", *node.inputs, adj_x=adj_x, adj_y=adj_y)
