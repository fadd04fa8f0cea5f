"""What the classic GPU delegate's shaders for OpenGL lack, or get wrong."""

from collections.abc import Container, Iterator

from unseam.ir import Op, opset
from unseam.ir.shapes import padded_to_rank
from unseam.ir.values import real_value
from unseam.targets.common import widens_float16
from unseam.targets.forms import axes_of, padded_axes
from unseam.targets.gpu import view
from unseam.targets.gpu.kinds import RELUS
from unseam.targets.gpu_classic.building import computed, sole_sources
from unseam.targets.gpu_classic.table import BINARY, LOGICAL, SUPPORTED, UNARY
from unseam.targets.rule import Effect, Example, rule

_GL = "gpu-classic-gl"
_NO_SHADER = (LOGICAL | opset.SELECTS) | opset.names(
    "CAST CUMSUM GATHER ONE_HOT REDUCE_MAX REDUCE_MIN REDUCE_PROD SIGN SUM TRANSPOSE"
)
_ARITHMETIC = BINARY - LOGICAL | {"ADD", "ADD_N", "MUL"}
_IN_LINE = UNARY | RELUS | _ARITHMETIC | opset.names("HARD_SWISH PRELU RELU_0_TO_1")
_TILE, _TILES = 8, 8  # of the shader for MEAN, along each side
_SHARED_FLOATS = 8192
_LONGEST_LOOP = 65_535
_CONV = "CONV_2D(f32[1, 4, 4, 8], const(f32[8, 3, 3, {}]), const(f32[8]))"
_PAD = "PADV2(f32[1, 2, 2, 4], [[0, 0], [1, 0], [0, 0], [0, 0]], {})"
_CENTRED = "x = f32[1, 3, 5, 8]\n{}(TANH(x), MEAN(f32[1, 3, 5, 8], [1, 2], keep_dims=True))"
_TWICE = "y = RELU(f32[1, 4, 4, 8])\nreturn y, TANH({})"


@rule(
    "OP451",
    "no shader",
    Effect.BREAKS,
    on=_NO_SHADER | opset.names("BATCH_MATMUL DEQUANTIZE LSTM UNPACK"),
    example=Example(
        _GL, "TILE(f32[1, 2, 3, 4], [1, 2, 1, 1])", "TRANSPOSE(f32[1, 2, 3, 4], [0, 2, 1, 3])"
    ),
)
def no_shader(op: Op) -> Iterator[str]:
    """The classic GPU delegate accepts this op, but has no OpenGL shader for it.

    It then gives up the whole model. Transposes, products of two computed tensors and most
    reductions are among them, so attention cannot run there.
    """
    match op.type:
        case "BATCH_MATMUL":
            has_one = view.is_stored(op.inputs[1])
        case "DEQUANTIZE":
            has_one = widens_float16(op) or not op.inputs[0].is_constant
        case "LSTM":
            has_one = op.options["kernel_type"] == "BASIC"
        case _:
            has_one = op.type == "UNPACK" and len(op.outputs) == 1
    if not has_one:
        yield "it is accepted, but OpenGL has no shader for it"


@rule(
    "SIZE451",
    "batch sizes differ",
    Effect.BREAKS,
    on=SUPPORTED,
    example=Example(_GL, "RESHAPE(f32[1, 4, 8], [1, 32])", "RESHAPE(f32[1, 4, 8], [4, 8])"),
)
def mixed_batches(op: Op) -> Iterator[str]:
    """On OpenGL all computed tensors need the same batch, which is the first axis at any rank.

    Give each a first axis of one.
    """
    if len({tensor.shape[0] for tensor in computed(op) if tensor.rank}) > 1:
        yield "its tensors differ in their first axis"


@rule(
    "HAZ451",
    "batch above one",
    Effect.HAZARD,
    on=SUPPORTED,
    example=Example(_GL, "RELU(f32[1, 4, 8])", "RELU(f32[4, 8])"),
)
def batch(op: Op) -> Iterator[str]:
    """On OpenGL only the first of a batch is computed, and the batch is the first axis at any rank.

    Give each tensor a first axis of one.
    """
    sizes = {tensor.shape[0] for tensor in computed(op) if tensor.rank}
    if len(sizes) == 1 and sizes != {1}:
        yield "only the first of the batch is computed"


def _shapes(op: Op) -> list[tuple[int, ...]]:
    """Of the computed operands, in the order that the shader gets them."""
    if op.output.rank > 4:
        return []
    shapes = [view.bhwc(x.shape) for x in dict.fromkeys(op.inputs) if view.is_computed(x)]
    if len(shapes) == 2 and op.type in ("ADD", "ADD_N", "MUL"):
        a, b = shapes
        if a[1] <= b[1] and a[2] <= b[2] and a[3] == b[3]:
            return [b, a]
    return shapes


@rule(
    "SIZE452",
    "broadcast without a shader",
    Effect.BREAKS,
    on=_ARITHMETIC,
    example=Example(
        _GL, "SUB(f32[1, 4, 4, 8], f32[1, 1, 1, 8])", "SUB(f32[1, 4, 4, 8], f32[1, 4, 4, 1])"
    ),
)
def unbuilt_broadcast(op: Op) -> Iterator[str]:
    """On OpenGL the second operand has the first one's shape, or one number for each channel.

    Only MUL spreads a computed operand along any axis, and only ADD and MUL take a constant that
    is more than a row. Repeat the smaller operand.
    """
    shapes, constant = _shapes(op), view.sole_constant(op)
    if len(shapes) == 2:
        a, b = (shape[1:] for shape in shapes)
        if op.type == "MUL":
            fits = all(other in (1, size) for size, other in zip(a, b, strict=True))
        else:
            fits = b in (a, (1, 1, a[-1]))
        if not fits:
            yield "no shader broadcasts these shapes"
    elif constant and op.type not in ("ADD", "ADD_N", "MUL") and not view.is_row(constant.shape):
        yield "the constant is more than a row"


@rule(
    "HAZ452",
    "broadcast with a constant",
    Effect.HAZARD,
    on=_ARITHMETIC,
    example=Example(
        _GL,
        "MUL(f32[1, 4, 4, 8], const(f32[4, 4, 8]))",
        "MUL(f32[1, 4, 4, 8], const(f32[1, 4, 8]))",
    ),
)
def wrong_broadcast(op: Op) -> Iterator[str]:
    """On OpenGL a computed operand is never spread to the size of a constant.

    MUL also reads past a constant that has only one of the height and the width. Repeat the smaller
    operand.
    """
    shapes, constant = _shapes(op), view.sole_constant(op)
    if not (constant and shapes):
        return
    result, own = view.bhwc(op.output.shape)[1:], padded_to_rank(constant.shape, 4)[1:]
    if shapes[0][1:] != result and not (op.type == "MUL" and shapes[0][1:] == (1, 1, 1)):
        yield "the computed operand is not spread"
    elif shapes[0][1:] != result or (op.type == "MUL" and own[:2] not in (result[:2], (1, 1))):
        yield "the constant is not spread"


@rule(
    "CONST451",
    "constant part of a join",
    Effect.BREAKS,
    on=opset.JOINS,
    example=Example(
        _GL,
        "CONCATENATION(f32[1, 1, 1, 8], f32[1, 1, 4, 8], axis=2)",
        "CONCATENATION(const(f32[1, 1, 1, 8]), f32[1, 1, 4, 8], axis=2)",
    ),
)
def constant_part(op: Op) -> Iterator[str]:
    """OpenGL has no shader that supplies a constant to a join, but for zeros beside one tensor."""
    constants = list(filter(view.is_stored, op.inputs))
    is_padding = len(op.inputs) == 2 and op.type == "CONCATENATION" and len(constants) == 1
    if constants and not (is_padding and view.is_zero(constants[0])):
        yield "a part is constant"


@rule(
    "ATTR451",
    "form without a shader",
    Effect.BREAKS,
    on=opset.PADS | opset.RESIZES | opset.LAYERS | opset.names("CONCATENATION MEAN"),
    example=Example(_GL, _CONV.format(8), _CONV.format(4)),
)
def unbuilt_form(op: Op) -> Iterator[str]:
    """The OpenGL shader for this op is narrower than what the delegate accepts.

    Layers need constant weights and one group, and MEAN must be over the height and the width.
    Padding needs rank 4, a resize must not shrink, and a join needs two parts.
    """
    if op.type in opset.LAYERS:
        if op.weights in computed(op):
            yield "the weights are computed"
        elif op.type == "CONV_2D":
            (units, *_, depth), channels = op.weights.shape, op.data.shape[-1]
            if depth != channels and (depth, units) != (1, channels):
                yield "it has several groups"
    elif op.type == "MEAN":
        if (op.data.rank, axes_of(op)) != (4, {1, 2}):
            yield "it is not over the height and the width"
    elif op.type in opset.PADS:
        if op.data.rank == 3 or 0 in padded_axes(op):
            yield "it pads the batch, or has rank 3"
    elif op.type in opset.RESIZES:
        if any(old > new for old, new in zip(op.data.shape, op.output.shape, strict=True)):
            yield "it shrinks the image"
    elif len(op.inputs) == 1 and not op.inputs[0].producer:
        yield "it has one part"


@rule(
    "HAZ453",
    "mean over tiles",
    Effect.HAZARD,
    on="MEAN",
    example=Example(_GL, "MEAN(f32[1, 7, 7, 8], [1, 2])", "MEAN(f32[1, 128, 96, 8], [1, 2])"),
)
def tiled_mean(op: Op) -> Iterator[str]:
    """For sides that are multiples of 8, OpenGL sums 8 by 8 tiles, however many the image has.

    It misses some, or writes past its memory. Otherwise one thread sums the whole image, and Mesa's
    driver ends such a loop after 65,535 steps. Average pools are right.
    """
    *_, height, width, channels = view.bhwc(op.data.shape)
    if height * width > _LONGEST_LOOP:
        yield "the image is too large for one loop"
    if height % _TILE or width % _TILE or channels % 4 or height == width == _TILE * _TILES:
        return
    if height * width // _TILE**2 * channels <= _SHARED_FLOATS:
        yield "the shader assumes an image of 64 by 64"


@rule(
    "HAZ454",
    "padding value ignored",
    Effect.HAZARD,
    on="PADV2",
    example=Example(_GL, _PAD.format(0.0), _PAD.format(2.0)),
)
def padding_value(op: Op) -> Iterator[str]:
    """OpenGL pads with zeros, whatever the value."""
    value = real_value(op["value"])
    if value is not None and value.any() and padded_axes(op):
        yield "it pads with zeros instead"


@rule(
    "HAZ455",
    "result lost in a merged shader",
    Effect.HAZARD,
    on=_IN_LINE,
    example=Example(_GL, _TWICE.format("TILE(y, [1, 1, 1, 1])"), _TWICE.format("y")),
)
def lost_in_a_shader(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """OpenGL runs this op inside the shader before it, whose own result is then never written.

    But that result is an output, or an op on the CPU reads it. Put a copy in between.
    """
    if op.type == "MUL" and len(_shapes(op)) == 2:  # it reads both from memory
        return
    for before, leaves in sole_sources(op, delegated):
        if leaves and before.type != "SOFTMAX":
            yield f"merged with the {before.type} before it, whose result leaves the GPU"


@rule(
    "HAZ456",
    "broadcast in a merged shader",
    Effect.HAZARD,
    on=_ARITHMETIC - {"ADD", "ADD_N", "MUL"},
    example=Example(_GL, _CENTRED.format("ADD"), _CENTRED.format("SUB")),
)
def merged_broadcast(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """OpenGL merges the op before into this one, and then reads the operands at the wrong places.

    Subtracting a mean for each channel can be enough. Repeat the smaller operand.
    """
    if len(set(_shapes(op))) == 2 and any(sole_sources(op, delegated)):
        yield "it broadcasts, and is merged with an op before it"
