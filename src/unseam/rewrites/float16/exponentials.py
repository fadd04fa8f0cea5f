from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.patterns import beside_scalar, is_output, made_by, unshaped
from unseam.rewrites.float16 import rows
from unseam.rewrites.float16.norms import as_shape_of
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.float16.norms import reduced_axes

_CODE = "HALF007"
_SATURATED = 10.0  # from here on, the TANH of a softplus is 1 in float32
_END_OF_FLOAT32 = 88.72284  # the exponent past which it overflows too
_OTHER_FORM = "it does not end a softplus or a softmax"


@rewrite(
    "bound-exponent",
    Exactness.ROUNDING,
    on="DIV LOG TANH",
    clears=_CODE,
    always=True,
    dynamic=True,
    examples=[
        Example("gpu", "LOG(ADD(EXP(f32[1, 8]), 1.0))"),
        Example("gpu", "x = f32[1, 8]; MUL(x, TANH(LOG(ADD(EXP(x), 1.0))))"),
        Example("gpu", "e = EXP(f32[1, 6, 2, 4]); DIV(e, SUM(e, [1], keep_dims=True))"),
        Example("gpu", "LOG(SUM(EXP(f32[1, 2, 8]), [2]))"),
    ],
)
@keeps_open_axes
def bound_exponent(op: Op, b: Builder, context: Context) -> Tensor:
    """Write softplus, Mish or a softmax so that its EXP cannot overflow float16.

    LOG(1 + EXP(x))        ->  RELU(x) + LOG(1 + EXP(-ABS(x)))
    TANH(LOG(1 + EXP(x)))  ->  TANH(LOG(1 + EXP(MINIMUM(x, 10))))
    e / (1 + e)            ->  LOGISTIC(x),  where e = EXP(x)
    e / SUM(e)             ->  the same, with e = EXP(x - REDUCE_MAX(x))
    LOG(SUM(e))            ->  the same, plus that maximum

    Past 88.7 float32 overflows as well, and the answers stay as LiteRT's own kernels give them:
    softplus rises no further, and a row is not shifted.
    """
    logarithm = need(made_by(op.inputs[0], "LOG"), _OTHER_FORM) if op.type == "TANH" else op
    total = need(made_by(logarithm.inputs[-1], "ADD", "MEAN", "SUM"), _OTHER_FORM)
    term, added = beside_scalar(total) or (total.inputs[0], None)
    exponential = need(made_by(term, "EXP"), _OTHER_FORM)
    require(context.finds(exponential, _CODE), "its exponent is bounded already")
    require(op.type != "DIV" or unshaped(op.inputs[0]) is exponential.output, _OTHER_FORM)
    x = exponential.inputs[0]
    if total.type == "ADD":
        require(op.type != "DIV" and added == 1 and x.size == op.output.size, _OTHER_FORM)
        y = _beside_one(b, op, x)
    else:
        y = _over_rows(b, op, b.reshape(x, term.shape), total)
    return b.activate(as_shape_of(b, y, op.output), op.activation)


def _beside_one(b: Builder, op: Op, x: Tensor) -> Tensor:
    if op.type == "TANH":
        return b.op("TANH", _softplus(b, b.op("MINIMUM", x, _SATURATED)))
    is_mish = [reader.type for reader in op.output.consumers] == ["TANH"]
    require(not is_mish or is_output(op.output), "the TANH after it has a cheaper form")
    straight = b.op("MINIMUM", b.op("RELU", x), _END_OF_FLOAT32)
    return b.op("ADD", straight, _softplus(b, b.op("NEG", b.op("ABS", x))))


def _softplus(b: Builder, x: Tensor) -> Tensor:
    return b.op("LOG", b.op("ADD", b.op("EXP", x), 1.0))


def _over_rows(b: Builder, op: Op, x: Tensor, reduction: Op) -> Tensor:
    axes = reduced_axes(reduction)
    require(axes and x.size and op.type != "TANH", _OTHER_FORM)
    if op.type == "DIV":
        placed = rows.of_operand(rows.whole(op.output), op.output, op["right"])
        require(x.size == op.output.size and placed == rows.reduced_by(reduction), _OTHER_FORM)
    peak = b.op("REDUCE_MAX", x, axes, keep_dims=True)
    peak = b.op("SELECT_V2", b.op("GREATER", b.op("ABS", peak), _END_OF_FLOAT32), 0.0, peak)
    terms = b.op("EXP", b.op("SUB", x, peak))
    total = b.op(reduction.type, terms, axes, keep_dims=True)
    return b.op("DIV", terms, total) if op.type == "DIV" else b.op("ADD", b.op("LOG", total), peak)


@rewrite(
    "keep-sigmoid-tail",
    Exactness.ROUNDING,
    on="LOGISTIC",
    clears="HALF105",
    dynamic=True,
    examples=[Example("gpu", "LOG(ADD(LOGISTIC(f32[1, 8]), 1e-6))")],
)
@keeps_open_axes
def keep_sigmoid_tail(op: Op, b: Builder, context: Context) -> Tensor:
    """Take a sigmoid's small values from an exponential, which reaches further down in float16.

    LOGISTIC(x)  ->  EXP(MINIMUM(x, 0)) * LOGISTIC(ABS(x))
    """
    x = op.data
    require(x.dtype is DType.FLOAT32, "it is not float32")
    return b.op("MUL", b.op("EXP", b.op("MINIMUM", x, 0.0)), b.op("LOGISTIC", b.op("ABS", x)))
