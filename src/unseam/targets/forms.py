"""Rules on the form of an op's operands and options, shared by the delegates for phones."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from unseam.ir import DType, Op, opset
from unseam.targets import common, prepare
from unseam.targets.rule import Check, Example, rule

BYTES = frozenset({DType.INT8, DType.UINT8})
CLAMPS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")


def vocabulary(supported: frozenset[str], custom_ops: frozenset[str] = frozenset()) -> list[Check]:
    """What every delegate with static shapes asks: that the model loads, and that it has the op."""
    return [
        common.invalid_model.on(),
        common.unresolved_custom_op.on("CUSTOM", registered=common.STOCK_CUSTOM_OPS | custom_ops),
        common.unresolved_flex_op.on("CUSTOM"),
        common.dynamic_shape.on(prepare.SIZED_BY_VALUES),
        common.unsupported_op.on(opset.BUILTINS - supported, supported=supported),
        common.custom_op.on("CUSTOM", supported=custom_ops),
        common.flex_op.on("CUSTOM"),
    ]


def versions(newest: Mapping[int, str], others: Collection[str] = ()) -> list[Check]:
    """A check for each version's op types. Those of `others` that have none stop at version 1."""
    groups = [(version, opset.names(words)) for version, words in newest.items()]
    groups.append((1, frozenset(others).difference(*(op_types for _, op_types in groups))))
    return [common.op_version.on(op_types, newest=version) for version, op_types in groups]


def axes_of(op: Op) -> set[int]:
    """The axes in a constant operand, none negative. Empty if they are computed at run time."""
    rank = op.data.rank
    return {axis % rank for axis in op["axis"].ints() or () if rank}


def padded_axes(op: Op) -> set[int]:
    """The axes that a padding op lengthens."""
    return {at // 2 for at, amount in enumerate(op["paddings"].ints() or ()) if amount}


@rule(
    "RANK050",
    "rank not supported",
    example=Example("nnapi-28", "SOFTMAX(f32[2, 4], beta=1.0)", "SOFTMAX(f32[2, 3, 4], beta=1.0)"),
)
def allowed_ranks(
    op: Op, *, ranks: Collection[int], inputs: Sequence[int] = (0,), outputs: Sequence[int] = ()
) -> Iterator[str]:
    """The delegate has this op only for tensors with certain numbers of dimensions.

    Adding axes of size one changes nothing, if the delegate takes the RESHAPE that adds them.
    """
    for _, tensor in common.operands(op, inputs, outputs):
        if tensor.rank not in ranks:
            yield f"rank {tensor.rank}, only {' or '.join(map(str, ranks))} supported"


@rule(
    "RANK051",
    "scalar operand",
    example=Example("nnapi", "SUM(f32[4], [0], keep_dims=True)", "SUM(f32[4], [0])"),
)
def no_scalar(
    op: Op, *, inputs: Sequence[int] = (), outputs: Sequence[int] = (), stored: bool = False
) -> Iterator[str]:
    """The delegate has no tensors of rank 0 here. It takes the same value with a shape of ones."""
    for role, tensor in common.operands(op, inputs, outputs):
        if not tensor.rank and not (stored and common.float16_source(tensor).is_constant):
            yield f"{role} has rank 0, at least 1 needed"


@rule(
    "ATTR050",
    "option too large",
    example=Example(
        "hexagon",
        "RELU6(CONV_2D(u8[1, 8, 8, 2](0.1), const(u8[2, 3, 3, 2](0.1)), const(i32[2](0.01)),"
        " stride_h=3, out=u8[1, 3, 8, 2](0.5)))",
        "RELU6(CONV_2D(u8[1, 8, 8, 2](0.1), const(u8[2, 3, 3, 2](0.1)), const(i32[2](0.01)),"
        " stride_h=4, out=u8[1, 2, 8, 2](0.5)))",
    ),
)
def largest_option(op: Op, **limits: int) -> Iterator[str]:
    """The delegate has the op, but not with so large a stride, dilation or window."""
    for name, limit in limits.items():
        if op.options[name] > limit:
            yield f"{name} = {op.options[name]}, limit {limit}"


@rule(
    "CONST050",
    "layer without a bias",
    example=Example(
        "nnapi",
        "CONV_2D(f32[1, 4, 4, 2], const(f32[3, 1, 1, 2]), const(f32[3]))",
        "CONV_2D(f32[1, 4, 4, 2], const(f32[3, 1, 1, 2]))",
    ),
)
def bias_listed(op: Op) -> Iterator[str]:
    """The delegate takes this layer only if it lists a bias. A constant bias of zeros will do."""
    if len(op.inputs) < 3:
        yield "it needs a bias"


@rule(
    "QUANT050",
    "weights quantised per axis",
    example=Example(
        "hexagon",
        "RELU6(FULLY_CONNECTED(i8[1, 4](0.1), const(i8[2, 4](0.1)), None, out=i8[1, 2](0.5)))",
        "RELU6(FULLY_CONNECTED(i8[1, 4](0.1), const(i8[2, 4]([0.1, 0.2], axis=0)), None,"
        " out=i8[1, 2](0.5)))",
    ),
)
def one_weight_scale(op: Op) -> Iterator[str]:
    """The delegate takes this layer only with one scale for all its weights.

    A FULLY_CONNECTED with a scale for each row is also a 1x1 CONV_2D, which more delegates take.
    """
    quantization = op.weights.quantization
    if quantization and not quantization.per_tensor:
        yield "the weights have more than one scale"


@rule(
    "SIZE050",
    "several rows in a product",
    example=Example(
        "coreml",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), const(f32[2]))",
        "FULLY_CONNECTED(f32[3, 4], const(f32[2, 4]), const(f32[2]))",
    ),
)
def single_row(op: Op, *, flattens: bool = False) -> Iterator[str]:
    """The delegate applies FULLY_CONNECTED to one vector only.

    Over many rows, the same layer is a 1x1 CONV_2D.
    """
    rows = op.output if flattens else op.inputs[0]
    if rows.size != rows.shape[-1]:
        yield f"{rows.size // rows.shape[-1]} rows, only 1 supported"
