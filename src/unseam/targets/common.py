"""Rules that any target can use. Each target gives them its own limits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from unseam.ir import DType, Op, Tensor
from unseam.ir.runtime_versions import runtime_for, version_text
from unseam.ir.suppression import POST_PROCESS, suppresses
from unseam.ir.undelegated import is_kept_on_cpu
from unseam.ir.values import stored_source
from unseam.targets.prepare import is_constant, reasons_unsized
from unseam.targets.releases import Release
from unseam.targets.rule import Check, Effect, Example, rule

STOCK_CUSTOM_OPS = frozenset(
    {
        "aeq.hadamard_rotation",
        "AudioSpectrogram",
        "Mfcc",
        "NumericVerify",
        POST_PROCESS,
    }
)
"""The custom ops for which LiteRT ships a CPU kernel."""


def operands(
    op: Op, inputs: Sequence[int] | None = None, outputs: Sequence[int] | None = None
) -> Iterator[tuple[str, Tensor]]:
    """The chosen operands that are present, each with words for it. With no choice, all of them."""
    if inputs is None and outputs is None:
        inputs, outputs = range(len(op.inputs)), range(len(op.outputs))
    for position in inputs or ():
        if tensor := op.optional(position):
            yield f"input {position}", tensor
    for position in outputs or ():
        if position < len(op.outputs):
            yield "the output" if len(op.outputs) == 1 else "an output", op.outputs[position]


def _tensors(op: Op, inputs: Sequence[int] | None, outputs: Sequence[int] | None) -> list[Tensor]:
    """As `operands`, without the words: these rules run on every op, so the saving shows."""
    if inputs is None and outputs is None:
        return op.tensors
    chosen = [tensor for position in inputs or () if (tensor := op.optional(position))]
    return chosen + [op.outputs[each] for each in outputs or () if each < len(op.outputs)]


def float16_source(tensor: Tensor) -> Tensor:
    """The float16 constant that a DEQUANTIZE widens into `tensor`, or else `tensor` itself."""
    source = stored_source(tensor)
    return source if source and source.dtype is DType.FLOAT16 else tensor


def widens_float16(op: Op) -> bool:
    """Whether this is a DEQUANTIZE of float16 weights, which a delegate may see through."""
    return (
        op.type == "DEQUANTIZE" and op.inputs[0].dtype is DType.FLOAT16 and op.inputs[0].is_constant
    )


@rule(
    "OP001",
    "op not supported",
    example=Example("gpu", "SOFTMAX(f32[1, 4], beta=1.0)", "LOG_SOFTMAX(f32[1, 4])"),
)
def unsupported_op(op: Op, *, supported: Collection[str]) -> Iterator[str]:
    """The delegate has no kernel for this op, whatever its operands.

    Most such ops can be written with ops that the delegate has. The op's own page, such as
    `unseam explain WHERE`, names its rewrites or says why it has none.
    """
    if is_kept_on_cpu(op) and suppresses(op):
        yield "it suppresses overlapping boxes, which the CPU does"
    elif is_kept_on_cpu(op):
        kinds = ", ".join(inner.label for inner in op.subgraphs[0].ops)
        yield f"it keeps {kinds} on the CPU on purpose, where the answer is right"
    elif op.type not in supported and op.type != "CUSTOM":
        yield "the delegate has no kernel for this op"


@rule(
    "CUSTOM001",
    "custom op",
    example=Example("gpu", "RELU(f32[1, 4])", "CUSTOM(f32[1, 4], code='Mine', out=f32[1, 4])"),
)
def custom_op(op: Op, *, supported: Collection[str] = ()) -> Iterator[str]:
    """A custom op that the delegate does not know.

    It runs on the CPU, and only if LiteRT or the app registers a kernel under its name.
    """
    if op.type == "CUSTOM" and not op.is_flex and op.label not in supported:
        yield "the delegate does not know this custom op"


@rule(
    "CUSTOM002",
    "custom op without a kernel",
    Effect.FAILS,
    example=Example("gpu", "RELU(f32[1, 4])", "CUSTOM(f32[1, 4], code='Mine', out=f32[1, 4])"),
)
def unresolved_custom_op(
    op: Op, *, registered: Collection[str] = STOCK_CUSTOM_OPS
) -> Iterator[str]:
    """Stock LiteRT has no kernel under this name, so it does not load the model.

    The app must register one. MediaPipe does that for its own ops, and a vendor's runtime for the
    ops that its compiler leaves in a model. Such an op holds machine code for one chip, which
    cannot be turned back into ops: for any other target, start from the file that was compiled.
    """
    if op.type == "CUSTOM" and not op.is_flex and op.label not in registered:
        yield "stock LiteRT has no kernel for this custom op"


@rule(
    "FLEX001",
    "TensorFlow op",
    example=Example("gpu", "TANH(f32[1, 4])", "CUSTOM(f32[1, 4], code='FlexErf', out=f32[1, 4])"),
)
def flex_op(op: Op) -> Iterator[str]:
    """A Select TF (Flex) op, which runs in a copy of TensorFlow's CPU runtime.

    No accelerator takes it, and the app must ship the Flex delegate to load the model at all.
    """
    if op.is_flex:
        yield "only TensorFlow's runtime can run it"


@rule(
    "FLEX002",
    "TensorFlow op without its runtime",
    Effect.FAILS,
    example=Example("gpu", "TANH(f32[1, 4])", "CUSTOM(f32[1, 4], code='FlexErf', out=f32[1, 4])"),
)
def unresolved_flex_op(op: Op) -> Iterator[str]:
    """Stock LiteRT does not include the Flex delegate, so it does not load the model.

    Many Select TF ops have a builtin form, which needs no second runtime.
    """
    if op.is_flex:
        yield "stock LiteRT does not include TensorFlow's runtime"


@rule(
    "VER001",
    "op version too new",
    example=Example(
        "gpu", "SUB(f32[4], f32[4], op_version=2)", "SUB(f32[4], f32[4], op_version=3)"
    ),
)
def op_version(op: Op, *, newest: int) -> Iterator[str]:
    """The op's version is newer than the delegate knows.

    A converter raises the version when the op uses a newer feature, such as another element type.
    Relabelling it would hide the feature and not remove it.
    """
    if op.version > newest:
        yield f"version {op.version}, limit {newest}"


@rule(
    "VER002",
    "op newer than the runtime",
    Effect.FAILS,
    example=Example(
        "xnnpack@2.14",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), const(f32[2]))",
        "FULLY_CONNECTED(f32[1, 4], const(i8[2, 4]([0.1, 0.2], axis=0)), const(f32[2]))",
    ),
)
def newer_than_runtime(op: Op, *, release: Release) -> Iterator[str]:
    """The release that the target names has no kernel for this version of the op.

    It says "Didn't find op for builtin opcode", and does not load the model.
    """
    if (needed := runtime_for(op)) > release.ops:
        yield (
            f"version {op.version} of the op came with TensorFlow Lite {version_text(needed)},"
            f" after {release.title}"
        )


@rule(
    "TYPE001",
    "element type",
    example=Example("xnnpack", "ADD(f32[4], f32[4])", "ADD(i64[4], i64[4])"),
)
def element_type(
    op: Op,
    *,
    allowed: Collection[DType],
    inputs: Sequence[int] | None = None,
    outputs: Sequence[int] | None = None,
    through_float16: bool = False,
    constants: bool = True,
) -> Iterator[str]:
    """The delegate does not take this element type for this operand of this op."""
    tensors = _tensors(op, inputs, outputs)
    for tensor in map(float16_source, tensors) if through_float16 else tensors:
        if tensor.dtype not in allowed and (constants or not tensor.is_constant):
            yield f"{tensor.dtype} is not supported here"


@rule(
    "SHAPE001",
    "shape known only at run time",
    Effect.FAILS,
    example=Example(
        "gpu",
        "TILE(f32[2, 4], [2, 1])",
        "TILE(f32[2, 4], i32[2], out=f32[4, 4])",
    ),
)
def dynamic_shape(op: Op) -> Iterator[str]:
    """LiteRT cannot size this op's output as it loads the model, and the delegate needs every size.

    One such op, wherever it would run, makes the delegate give up on the model. A dynamic dimension
    on an input does no harm by itself, as LiteRT takes the size that the file declares. The harm
    comes from the shape arithmetic that converters write for it, and from slices that depend on a
    loop counter. Pin the input shapes and fold that arithmetic, or unroll the loop.
    """
    yield from reasons_unsized(op)


@rule(
    "RANK001",
    "rank too high",
    example=Example("gpu", "RELU(f32[2, 3, 4, 5])", "RELU(f32[2, 3, 4, 5, 6])"),
)
def max_rank(
    op: Op, *, limit: int, inputs: Sequence[int] | None = None, outputs: Sequence[int] | None = None
) -> Iterator[str]:
    """A tensor has more dimensions than the delegate can address.

    Attention heads, window partitions and channel shuffles are the usual sources. Axes of size one,
    and axes that stay side by side, can be merged without changing the result.
    """
    rank = max([0] + [len(tensor.shape) for tensor in _tensors(op, inputs, outputs)])
    if rank > limit:
        yield f"rank {rank}, limit {limit}"


@rule(
    "CONST001",
    "operand not constant",
    example=Example(
        "xnnpack",
        "TRANSPOSE(f32[2, 2], [1, 0])",
        "TRANSPOSE(f32[2, 2], i32[2], out=f32[2, 2])",
    ),
)
def constant_operand(
    op: Op,
    *,
    inputs: Mapping[int, str],
    through_dequantize: bool = False,
    through_float16: bool = False,
) -> Iterator[str]:
    """The delegate needs this operand when it loads the model, but it is computed at run time.

    If it depends only on constants and static shapes, it can be folded.
    """
    for position, role in inputs.items():
        tensor = op.optional(position)
        if tensor and through_float16:
            tensor = float16_source(tensor)
        if tensor and not (is_constant(tensor) or (through_dequantize and stored_source(tensor))):
            yield f"the {role} must be constant"


@rule(
    "ATTR001",
    "option not supported",
    example=Example(
        "xnnpack",
        "ADD(f32[4], f32[4], fused_activation_function='RELU')",
        "ADD(f32[4], f32[4], fused_activation_function='TANH')",
    ),
)
def option_value(op: Op, **allowed: Collection[Any]) -> Iterator[str]:
    """The delegate has the op, but not with this value of one of its options."""
    for name, values in allowed.items():
        if op.options[name] not in values:
            yield f"{name} = {op.options[name]} is not supported"


@rule(
    "LOAD001",
    "invalid op or tensor",
    Effect.FAILS,
    example=Example(
        "xnnpack",
        "FULLY_CONNECTED(f32[1, 3], const(i8[2, 3]([0.1, 0.2], axis=0)))",
        "FULLY_CONNECTED(f32[1, 3], const(i8[2, 3]([0.1, 0.2], axis=3)))",
    ),
)
def invalid_model(op: Op) -> Iterator[str]:
    """LiteRT rejects the model as it loads, before any delegate sees it.

    Some converters wrote such files, and TFLite Micro, which checks less, runs some of them.
    """
    if op.type.startswith("BUILTIN_"):
        yield "the op is newer than this version of LiteRT"
    for tensor in op.inputs + op.outputs:
        quantization = tensor.quantization
        if quantization is None or quantization.scheme:
            continue
        axis, count = quantization.axis, len(quantization.scale)
        if axis < 0 or (tensor.rank and axis >= tensor.rank):
            yield f"quantised along axis {axis}, but its rank is {tensor.rank}"
        elif count > 1 and tensor.rank and count != tensor.shape[axis]:
            yield f"{count} scales for an axis of size {tensor.shape[axis]}"
        if len(quantization.zero_point) not in (1, count):
            yield f"{count} scales but {len(quantization.zero_point)} zero points"


@rule(
    "LOAD102",
    "variable tensor",
    Effect.FAILS,
    example=Example("gpu", "ADD(f32[4], f32[4])", "ADD(var(f32[4]), f32[4])"),
)
def variable_tensor(op: Op) -> Iterator[str]:
    """CompiledModel does not load a file with variable tensors, whichever accelerator is chosen.

    Fused LSTM, RNN and SVDF ops keep their state in them. Such an op can be written out step by
    step, either starting from zero at each call or with its state as an input and an output.
    """
    if any(tensor.is_variable for tensor in op.inputs):
        yield "CompiledModel does not load variable tensors"


def stored(op_types: str | frozenset[str], inputs: dict[int, str]) -> Check:
    """`constant_operand`, for a delegate that widens float16 weights itself."""
    return constant_operand.on(op_types, inputs=inputs, through_float16=True)
