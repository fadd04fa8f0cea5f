"""Element-wise operations, conversions and reductions."""

from unseam.ir import Shape
from unseam.webnn.data import ir_type
from unseam.webnn.nodes import Node, Value
from unseam.webnn.onnx.writer import Writer, translates


def _capitalised(words: str) -> dict[str, str]:
    return {word: word[0].upper() + word[1:] for word in words.split()}


# Their operands, and their options if they have any, are ONNX's.
_ALIKE = {
    **_capitalised("add sub mul div max min abs ceil cos erf exp floor identity log neg"),
    **_capitalised("reciprocal sign sin sqrt tan elu gelu hardSigmoid hardSwish leakyRelu"),
    **_capitalised("relu sigmoid softmax softplus softsign tanh concat"),
    "roundEven": "Round",
    "matmul": "MatMul",
}
_PREDICATES = {
    **_capitalised("equal greater greaterOrEqual isNaN"),
    "lesser": "Less",
    "lesserOrEqual": "LessOrEqual",
    "isInfinite": "IsInf",
}
_LOGIC = {"logicalAnd": "And", "logicalOr": "Or", "logicalXor": "Xor", "logicalNot": "Not"}
_REDUCTIONS = {
    **_capitalised("reduceL1 reduceL2 reduceLogSum reduceLogSumExp reduceMax reduceMean"),
    **_capitalised("reduceMin reduceSum reduceSumSquare"),
    "reduceProduct": "ReduceProd",
}


@translates(*_ALIKE)
def alike(w: Writer, node: Node) -> str:
    return w.op(_ALIKE[node.op], *node.inputs, **node.options)


@translates("pow")
def power(w: Writer, node: Node) -> str:
    data_type = node.outputs[0].data_type
    if ir_type(data_type).is_float:
        return w.op("Pow", *node.inputs)
    return w.cast(w.op("Pow", *(w.cast(x, "int64") for x in node.inputs)), data_type)


@translates(*_PREDICATES)
def predicate(w: Writer, node: Node) -> str:
    return w.cast(w.op(_PREDICATES[node.op], *node.inputs), "uint8")


@translates("notEqual")
def not_equal(w: Writer, node: Node) -> str:
    return w.cast(w.op("Not", w.op("Equal", *node.inputs)), "uint8")


@translates(*_LOGIC)
def logic(w: Writer, node: Node) -> str:
    return w.cast(w.op(_LOGIC[node.op], *(w.cast(x, "bool") for x in node.inputs)), "uint8")


@translates("where")
def where(w: Writer, node: Node) -> str:
    condition, *choices = node.inputs
    return w.op("Where", w.cast(condition, "bool"), *choices)


@translates("clamp")
def clamp(w: Writer, node: Node) -> str:
    (x,) = node.inputs
    bounds = (w.constant(node.options[side], x.data_type) for side in ("min_value", "max_value"))
    return w.op("Clip", x, *bounds)


@translates("linear")
def linear(w: Writer, node: Node) -> str:
    (x,) = node.inputs
    alpha, beta = (w.constant(node.options[name], x.data_type) for name in ("alpha", "beta"))
    return w.op("Add", w.op("Mul", x, alpha), beta)


@translates("prelu")
def prelu(w: Writer, node: Node) -> str:
    x, slope = node.inputs  # PRelu would not broadcast x
    negative = w.op("Less", x, w.constant(0, x.data_type))
    return w.op("Where", negative, w.op("Mul", x, slope), x)


@translates("cast")
def cast(w: Writer, node: Node) -> str:
    return w.cast(node.inputs[0], node.options["data_type"])


# ONNX's own quantising operators have blocks along one axis only, and fewer types.
@translates("quantizeLinear")
def quantize(w: Writer, node: Node) -> str:
    x, scale, zero = node.inputs
    steps = w.op("Round", w.op("Div", w.cast(x, "float32"), _spread(w, scale, "float32", x.shape)))
    # Far beyond any type's range, and well within int64's.
    steps = w.op("Clip", steps, *(w.constant(bound, "float32") for bound in (-(2**40), 2**40)))
    level = w.op("Add", w.cast(steps, "int64"), _spread(w, zero, "int64", x.shape))
    bounds = map(w.constant, ir_type(zero.data_type).limits)
    return w.cast(w.op("Clip", level, *bounds), zero.data_type)


@translates("dequantizeLinear")
def dequantize(w: Writer, node: Node) -> str:
    x, scale, zero = node.inputs
    steps = w.op("Sub", w.cast(x, "int64"), _spread(w, zero, "int64", x.shape))
    real = w.op("Mul", w.cast(steps, "float32"), _spread(w, scale, "float32", x.shape))
    return w.cast(real, scale.data_type)


def _spread(w: Writer, blocks: Value, data_type: str, shape: Shape) -> str:
    """One value for each block, as a tensor that broadcasts to `shape`."""
    x = w.cast(blocks, data_type)
    for axis, (count, size) in enumerate(zip(blocks.shape, shape, strict=True)):
        if count not in (1, size):
            x = w.op("Gather", x, w.constant([i * count // size for i in range(size)]), axis=axis)
    return x


@translates(*_REDUCTIONS)
def reduce(w: Writer, node: Node) -> str:
    # Runtimes differ on an empty list of axes, so each element gets an axis to itself.
    x = w.op("Unsqueeze", node.inputs[0], w.constant([0]))
    axes = w.constant([0, *(axis + 1 for axis in node.options["axes"])])
    return w.reshape(w.op(_REDUCTIONS[node.op], x, axes), node.outputs[0].shape)


@translates("argMax", "argMin")
def find(w: Writer, node: Node) -> str:
    op, options = "ArgMax" if node.op == "argMax" else "ArgMin", node.options
    index = w.op(op, *node.inputs, axis=options["axis"], keepdims=options["keep_dimensions"])
    return w.cast(index, options["output_data_type"])


@translates("cumulativeSum")
def cumulative_sum(w: Writer, node: Node) -> str:
    axis, options = w.constant(node.options["axis"]), node.options
    return w.op(
        "CumSum", *node.inputs, axis, exclusive=options["exclusive"], reverse=options["reversed"]
    )
