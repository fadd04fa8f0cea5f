"""Elementwise functions for targets that have little more than ADD, MUL, RELU and LOGISTIC."""

from unseam.ir import Builder, DType, Op, Quantization, Tensor
from unseam.ir.ranges import value_range
from unseam.ir.values import real_value
from unseam.lowering.conversions import as_float32, stored_like
from unseam.lowering.functions import gelu
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.quantisation.floating import is_plain_bytes, step
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


def _require_float(op: Op) -> None:
    require(op.output.dtype is DType.FLOAT32, "it is not float32")


def _negated(b: Builder, x: Tensor) -> Tensor:
    value = real_value(x)
    return b.op("MUL", x, -1.0) if value is None else b.constant(-value, DType.FLOAT32)


@rewrite(
    "square-as-product",
    Exactness.EXACT,
    on="SQUARE",
    clears="OP",
    dynamic=True,
    examples=[Example("nnapi", "SQUARE(f32[1, 2, 3, 4])")],
)
@any_size
def square_as_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply a tensor by itself.

    SQUARE(x)  ->  MUL(x, x)
    """
    _require_float(op)
    return b.op("MUL", op.inputs[0], op.inputs[0])


@rewrite(
    "negation-as-product",
    Exactness.EXACT,
    on="ABS NEG SUB",
    clears="OP",
    dynamic=True,
    examples=[
        Example(
            "coreml", "SUB(f32[1, 2, 3, 4], f32[1, 1, 1, 4], fused_activation_function='RELU')"
        ),
        Example("coreml", "SUB(1.0, f32[1, 2, 3, 4])"),
        Example("nnapi-27", "ABS(NEG(f32[1, 2, 3, 4]))"),
    ],
)
@any_size
def negation_as_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Negate by multiplying with -1, which also gives a difference and an absolute value.

    SUB(a, b)  ->  ADD(a, MUL(b, -1));  ABS(x)  ->  ADD(RELU(x), RELU(MUL(x, -1)))
    """
    _require_float(op)
    x, negated = op.inputs[0], _negated(b, op.inputs[-1])
    if op.type == "NEG":
        return negated
    if op.type == "ABS":
        return b.op("ADD", b.op("RELU", x), b.op("RELU", negated))
    # Some delegates look only at the first operand's type, and refuse float16 weights there.
    terms = (x, negated) if negated.is_constant else (negated, x)
    return b.op("ADD", *terms, fused_activation_function=op.activation)


@rewrite(
    "zero-bound-as-relu",
    Exactness.EXACT,
    on="MAXIMUM MINIMUM",
    clears="OP001 OP301",
    dynamic=True,
    examples=[
        Example("coreml", "PRELU(f32[1, 2, 3, 4], const(f32[1, 1, 4]))"),
        Example("nnapi-28", "MAXIMUM(0.0, f32[1, 2, 3, 4])"),
    ],
)
@any_size
def zero_bound_as_relu(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the positive or the negative part with a RELU.

    MINIMUM(x, 0)  ->  MUL(RELU(MUL(x, -1)), -1)
    """
    _require_float(op)
    bound, x = sorted(op.inputs, key=lambda tensor: real_value(tensor) is None)
    value = need(real_value(bound), "neither operand is constant")
    require(not value.any() and x.shape == op.output.shape, "its bound is not a plain zero")
    if op.type == "MAXIMUM":
        return b.op("RELU", x)
    return _negated(b, b.op("MUL", x, -1.0, fused_activation_function="RELU"))


@rewrite(
    "gelu-as-logistic",
    Exactness.ROUNDING,
    on="GELU",
    clears="OP",
    dynamic=True,
    examples=[
        Example("nnapi", "GELU(MUL(f32[1, 8, 8, 4], 9.0))"),
        Example("coreml", "GELU(MUL(f32[1, 8, 8, 4], 9.0), approximate=True)"),
        Example("nnapi", "GELU(i8[1, 8, 8, 4](0.05), out=i8[1, 8, 8, 4](0.03, -120))"),
    ],
)
@any_size
def gelu_as_logistic(op: Op, b: Builder, context: Context) -> Tensor:
    """Compute GELU from a polynomial and a LOGISTIC, to within 4e-6.

    GELU(x)  ->  max(x, -6) * LOGISTIC(t * P(t * t)), where t is x / 6 clipped to [-1, 1]
    """
    require(op.output.dtype.bits != 16, "its 16-bit kernel rounds more coarsely")
    x = Term(b, as_float32(b, op.inputs[0]))
    y = gelu(x, op.options["approximate"], value_range(op.inputs[0])[0])
    return stored_like(b, y.tensor, op.output)


@rewrite(
    "hard-swish-as-product",
    Exactness.ROUNDING,
    on="HARD_SWISH",
    clears="OP",
    examples=[
        Example("edgetpu", "HARD_SWISH(i8[1, 8, 8, 16](0.04, 7), out=i8[1, 8, 8, 16](0.02, -109))"),
        Example("edgetpu", "HARD_SWISH(u8[1, 8, 8, 16](0.3, 90), out=u8[1, 8, 8, 16](0.2, 2))"),
    ],
)
def hard_swish_as_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Write an 8-bit HARD_SWISH as its formula, without leaving the integers.

    HARD_SWISH(x)  ->  x * RELU6(x + 3) * (1 / 6)
    """
    x, y = op.inputs[0], op.output
    require(is_plain_bytes(x) and is_plain_bytes(y), "its data is not 8-bit with a single scale")
    low, high = x.dtype.limits
    gate_step = 6 / (high - low)
    # Where the gate is open in part, |x| < 3; so its rounding moves the result by this much.
    require(3 * (gate_step / 2) / 6 <= step(y), "its steps are too fine for an 8-bit gate")

    def number(value: float) -> Tensor:
        return b.constant([high], x.dtype, Quantization.affine(value / (high - low), low))

    gate = Tensor("", x.dtype, x.shape, Quantization.affine(gate_step, low))
    b.op("ADD", x, number(3), out=gate, fused_activation_function="RELU6")
    zero_point = need(y.quantization, "it is not quantised").zero_point
    sixfold = Tensor("", x.dtype, x.shape, Quantization.affine(6 * step(y), zero_point))
    b.op("MUL", x, gate, out=sixfold)
    return b.op("MUL", sixfold, number(1 / 6), out=y.like())
