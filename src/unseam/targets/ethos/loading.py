"""What makes Vela reject a whole model. It checks every op first, even one that it would leave."""

from collections.abc import Collection, Iterator, Mapping

from unseam.ir import DType, Op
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
        case "SPLIT" if (axis := x.ints()) and axis[0] == -op.inputs[1].rank:
            yield "the first axis is counted from the end"
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if (len(op.inputs), len(op.intermediates)) != (24, 5):
            yield "the LSTM does not have 24 inputs and 5 intermediate tensors"
