"""What makes Vela reject a whole model. It checks every op first, even one that it would leave."""

from collections.abc import Collection, Iterator, Mapping

from unseam.ir import DType, Op
from unseam.ir.values import real_value
from unseam.targets.ethos.tensors import feature_maps
from unseam.targets.rule import Effect, Example, rule

_Q8 = "i8[1, 4](0.1, 0)"


@rule(
    "TYPE804",
    "element type that Vela rejects",
    Effect.FAILS,
    example=Example("ethos-u55", f"HARD_SWISH({_Q8})", "HARD_SWISH(f32[1, 4])"),
)
def fatal_type(op: Op, *, allowed: Collection[DType], position: int = 0) -> Iterator[str]:
    """Vela does not leave this op on the CPU in this type: it rejects the model."""
    if (dtype := op.inputs[position].dtype) not in allowed:
        yield f"Vela rejects a model that has this op in {dtype}"


@rule(
    "CONST801",
    "operand that Vela must read",
    Effect.FAILS,
    example=Example(
        "ethos-u55",
        f"SPLIT(1, {_Q8}, num_splits=2)",
        f"SPLIT(i32[()], {_Q8}, num_splits=2, out=[i8[1, 2](0.1, 0), i8[1, 2](0.1, 0)])",
    ),
)
def fatal_operand(op: Op, *, inputs: Mapping[int, str]) -> Iterator[str]:
    """Vela reads this operand without asking whether it is constant, and stops if it is not."""
    for position, role in inputs.items():
        if (tensor := op.optional(position)) and not tensor.is_constant:
            yield f"Vela stops unless the {role} is constant"


@rule(
    "TYPE805",
    "constant that Vela cannot read",
    Effect.FAILS,
    example=Example(
        "ethos-u55",
        f"FULLY_CONNECTED({_Q8}, const(i8[2, 4](0.1)))",
        f"FULLY_CONNECTED({_Q8}, const(i4[2, 4](0.1)))",
    ),
)
def unreadable_constant(op: Op) -> Iterator[str]:
    """Vela crashes on stored strings, and on stored numbers of less than a byte."""
    for tensor in op.inputs:
        if tensor.buffer and tensor.dtype.bits < 8 and tensor.is_constant:
            yield f"Vela crashes on {tensor.dtype} constants"


@rule(
    "TYPE806",
    "boolean input or output",
    Effect.FAILS,
    example=Example("ethos-u55", f"RELU({_Q8})", f"LESS({_Q8}, {_Q8})"),
)
def boolean_interface(op: Op) -> Iterator[str]:
    """Vela converts a graph's boolean inputs and outputs with ops that the U55 does not have."""
    for tensor in op.tensors:
        boolean = tensor.dtype is DType.BOOL and tensor.rank and not tensor.is_constant
        if boolean and op.graph and (tensor.producer is None or tensor in op.graph.outputs):
            yield "Vela rejects a model with a boolean input or output"


@rule(
    "LOAD802",
    "accepted, but not compiled",
    Effect.BREAKS,
    example=Example(
        "ethos-u55",
        "RESIZE_NEAREST_NEIGHBOR(i8[1, 2, 2, 4](0.1, 0), [4, 4])",
        "RESIZE_NEAREST_NEIGHBOR(i8[3, 2, 2, 4](0.1, 0), [4, 4])",
    ),
)
def not_lowered(op: Op) -> Iterator[str]:
    """The op passes Vela's checks, but what Vela turns it into cannot run on the NPU."""
    x = op.inputs[0]
    match op.type:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV" if not op.weights.is_constant:
            yield "the weights are computed at run time"
        case "PRELU" if x.dtype is DType.UINT8:
            slopes = real_value(op.weights)
            if slopes is not None and slopes.min() < slopes.max() <= 1:
                yield "the data is uint8, and no slope is above 1"
        case "QUANTIZE" | "SQUARED_DIFFERENCE" if x.dtype is DType.INT32:
            yield "the data is int32"
        case "CAST" if x.dtype is DType.INT64:
            yield "the data is int64"
        case "TILE" if not op["multiples"].is_constant:
            yield "the repeats are computed at run time"
        case "RESIZE_NEAREST_NEIGHBOR" if x.shape[0] > 1 and x.shape != op.output.shape:
            yield "the batch is larger than 1"
        case "MEAN" if x.rank > 4:
            yield f"rank {x.rank}"


@rule(
    "TYPE807",
    "arithmetic that Vela accepts, but cannot compile",
    Effect.BREAKS,
    example=Example("ethos-u85", "ADD(i32[4], i32[4])", "ADD(i64[4], i64[4])"),
)
def wide_arithmetic(op: Op) -> Iterator[str]:
    """For the U85, Vela accepts arithmetic in int64, and then crashes."""
    if any(tensor.dtype is DType.INT64 for tensor in feature_maps(op)):
        yield "the data is int64"
    elif op.output.dtype is DType.INT32 and op.activation != "NONE" and op.output.rank > 4:
        yield f"{op.activation} on int32 of rank {op.output.rank}"


@rule(
    "LOAD801",
    "op that Vela rejects",
    Effect.FAILS,
    example=Example("ethos-u55", f"RESHAPE({_Q8}, [4])", f"RESHAPE({_Q8}, [4], out=i8[4](0.2, 0))"),
)
def inconsistent_op(op: Op) -> Iterator[str]:
    """LiteRT's kernel overlooks something odd about this op, but Vela rejects the model for it."""
    x, y = op.inputs[0], op.output
    match op.type:
        case "EXPAND_DIMS" | "RESHAPE" | "SQUEEZE":
            a, b = x.quantization, y.quantization
            if a and b and a.scale[:1].tolist() != b.scale[:1].tolist():
                yield "a reshape changes the scale"
        case "DEPTHWISE_CONV_2D" if x.shape[-1] * op.options["depth_multiplier"] != y.shape[-1]:
            yield "the depth multiplier does not match the shapes"
        case "SOFTMAX" if op.options["beta"] < 0:
            yield "beta is negative"
        case "SPLIT" if (axis := x.ints()) and axis[0] == -op.data.rank:
            yield "the first axis is counted from the end"
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if (len(op.inputs), len(op.intermediates)) != (24, 5):
            yield "the LSTM does not have 24 inputs and 5 intermediate tensors"
