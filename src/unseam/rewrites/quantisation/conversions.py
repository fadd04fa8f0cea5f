from unseam.ir import Builder, DType, Op, Tensor, opset, same_quantization
from unseam.ir.ranges import type_range, value_range, within
from unseam.rewrites.quantisation.floating import MOVES, clamped, is_plain_bytes, step
from unseam.rewrites.rewrite import Context, Exactness, Example, produced_by, require, rewrite

_MOST_MOVES = 6
_NEED_NO_SIGN = opset.names("LOG POW RSQRT SQRT")
_LARGEST_RESCALING = 2**22  # the integer kernel shifts a byte left by this factor, in 32 bits
_NOT_BYTES = "its data is not 8-bit with a single scale"


@rewrite(
    "cancel-quantisation",
    Exactness.ROUNDING,
    on="DEQUANTIZE",
    order=4,
    examples=[
        Example("xnnpack", "EXP(DEQUANTIZE(QUANTIZE(TANH(f32[8, 32]), out=i8[8, 32](0.008))))"),
        Example(
            "xnnpack",
            """
            x = QUANTIZE(ADD(f32[8, 32], f32[8, 32]), out=i8[8, 32](0.005))
            EXP(DEQUANTIZE(RESHAPE(x, [4, 64])))
            """,
        ),
    ],
)
def cancel_quantisation(op: Op, b: Builder, context: Context) -> Tensor:
    """Skip the rounding in a round trip through integers, and keep its clamp.

        DEQUANTIZE(QUANTIZE(x))  ->  MINIMUM(MAXIMUM(x, low), high)

    The clamp goes too where `x` is proved to lie in the range. Reshapes, transposes and slices may
    stand between the two. The result moves by half a step at most, towards the true value. The
    rounding stays ahead of a root, a logarithm or a power, if it may be what makes a small negative
    number zero.
    """
    stored, moves = op.inputs[0], list[Op]()
    require(is_plain_bytes(stored) and op.output.dtype is DType.FLOAT32, _NOT_BYTES)
    while (move := stored.producer) and move.type in MOVES and len(moves) < _MOST_MOVES:
        alike = same_quantization(move.inputs[0].quantization, stored.quantization)
        require(alike and not move.inputs[0].is_dynamic, "an op between them does more than move")
        stored = move.inputs[0]
        moves.append(move)
    x = produced_by(stored, "QUANTIZE").inputs[0]
    require(x.dtype is DType.FLOAT32 or is_plain_bytes(x), _NOT_BYTES)
    x = clamped(b, b.dequantize(x), type_range(stored))
    is_rooted = any(reader.type in _NEED_NO_SIGN for reader in op.output.consumers)
    require(not is_rooted or value_range(x)[0] >= 0, "its rounding can keep a root from being NaN")
    for move in reversed(moves):
        moved = Tensor("", DType.FLOAT32, move.output.shape)
        x = b.op(move.type, x, *move.inputs[1:], out=moved, **move.options)
    return x


@rewrite(
    "merge-requantisations",
    Exactness.ROUNDING,
    on="QUANTIZE",
    order=4,
    exact_if=lambda op: _is_rounded_once(op),
    examples=[
        Example("xnnpack", "TANH(DEQUANTIZE(QUANTIZE(DEQUANTIZE(i8[64](0.1)), out=i8[64](0.1))))"),
        Example("xnnpack", "QUANTIZE(QUANTIZE(f32[64], out=i8[64](0.02)), out=u8[64](0.02, 128))"),
    ],
)
def merge_requantisations(op: Op, b: Builder, context: Context) -> Tensor:
    """Convert once where the graph converts twice.

        QUANTIZE(DEQUANTIZE(x)),  QUANTIZE(QUANTIZE(x))  ->  QUANTIZE(x),  or x

    A first QUANTIZE stays if it clamps or rounds more than the second.
    """
    middle, y = op.inputs[0], op.output
    x = produced_by(middle, "DEQUANTIZE", "QUANTIZE").inputs[0]
    require(is_plain_bytes(y) and (is_plain_bytes(x) or x.dtype is DType.FLOAT32), _NOT_BYTES)
    if middle.quantization:
        require(is_plain_bytes(middle), _NOT_BYTES)
        low, high = type_range(middle)
        holds = (low - step(y) / 2, high + step(y) / 2)
        is_wide = within(type_range(y), holds) or within(type_range(x), holds)
        require(is_wide and step(middle) <= step(y), "the first conversion loses more")
    if x.dtype is y.dtype and same_quantization(x.quantization, y.quantization):
        return x
    require(x.dtype.is_float or step(x) < _LARGEST_RESCALING * step(y), "the scales lie far apart")
    return b.quantize(x, y)


def _is_rounded_once(op: Op) -> bool:
    """Whether the pair converts there and back, or its second half only relabels."""
    first = op.inputs[0].producer
    returns = first is not None and first.type == "DEQUANTIZE"
    source = first.inputs[0] if first and returns else op.inputs[0]
    alike = same_quantization(source.quantization, op.output.quantization)
    return alike and source.dtype is op.output.dtype


@rewrite(
    "requantise-through-float",
    Exactness.ROUNDING,
    on="QUANTIZE",
    clears="TYPE204 QUANT203",
    exact_if=lambda op: all(map(is_plain_bytes, op.tensors)) and len({*map(step, op.tensors)}) == 1,
    examples=[
        Example("xnnpack", "QUANTIZE(u8[1, 16, 16, 3](0.1, 128), out=i8[1, 16, 16, 3](0.1))")
    ],
)
def requantise_through_float(op: Op, b: Builder, context: Context) -> Tensor:
    """Convert between two quantised types by way of float.

    QUANTIZE(uint8) to int8  ->  QUANTIZE(DEQUANTIZE(uint8)) to int8
    """
    x, y = op.inputs[0], op.output
    require(is_plain_bytes(x) and is_plain_bytes(y), _NOT_BYTES)
    return b.quantize(b.dequantize(x), y)


@rewrite(
    "requantise-parts",
    Exactness.ROUNDING,
    on="CONCATENATION",
    clears="QUANT204",
    examples=[
        Example("xnnpack", "CONCATENATION(u8[8, 64](0.1, 9), u8[8, 64](0.05, 100), axis=0)"),
    ],
)
def requantise_parts(op: Op, b: Builder, context: Context) -> Tensor:
    """Give the parts of a concatenation the quantisation of the whole, so that it only copies.

    CONCATENATION(a, b)  ->  CONCATENATION(a, QUANTIZE(b))
    """
    require(all(map(is_plain_bytes, op.tensors)), _NOT_BYTES)
    whole = op.output.quantization
    parts = [
        part if same_quantization(part.quantization, whole) else b.quantize(part, op.output)
        for part in op.inputs
    ]
    require(tuple(parts) != op.inputs, "its parts are quantised alike")
    return b.again(op, *parts)
