from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    produced_by,
    require,
    rewrite,
)

_OTHER_FORM = "it does not end a normalisation"


@rewrite(
    "centre-once",
    Exactness.ROUNDING,
    on="ADD",
    order=30,
    examples=[
        Example(
            "xnnpack",
            """
            x = f32[1, 32, 64]
            mean = MEAN(x, [0, 2])
            variance = MEAN(SQUARED_DIFFERENCE(x, RESHAPE(mean, [1, 32, 1])), [0, 2])
            scale = RSQRT(ADD(variance, 0.00001))
            shift = SUB(0.0, MUL(scale, mean))
            ADD(MUL(x, RESHAPE(scale, [1, 32, 1])), RESHAPE(shift, [1, 32, 1]))
            """,
        ),
    ],
)
def centre_once(op: Op, b: Builder, context: Context) -> Tensor:
    """Subtract the mean once in a layer norm, and use that for the variance and for the result.

        x * r + (0 - r * mean)  ->  c * r,  where c = x - mean, r = RSQRT(MEAN(SQUARE(c)) + eps)

    PyTorch's converter writes the first form. The second has half the ops, and XNNPACK does its
    SQUARE and MEAN in one pass.
    """
    require(op.output.dtype is DType.FLOAT32, "its data is not float32")
    scaled = _plain(op.inputs[0], "MUL")
    x, scale = scaled.inputs
    zero, product = _plain(op["right"], "SUB").inputs
    require(_scalar(zero) == 0, _OTHER_FORM)
    root = _plain(scale, "RSQRT")
    variance, epsilon = _plain(root.inputs[0], "ADD").inputs
    averaging = _plain(variance, "MEAN")
    deviations = _plain(averaging.inputs[0], "SQUARED_DIFFERENCE")
    mean = _plain(deviations["right"], "MEAN")
    axes = _axes(mean)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    factors = {_unshaped(factor) for factor in _plain(product, "MUL").inputs}
    require(
        mean.inputs[0] is deviations.inputs[0] is x
        and averaging.inputs[0] is deviations.output
        and scaled.output is op.inputs[0]
        and _axes(averaging) == axes
        and factors == {root.output, mean.output}
        and scale.shape == op["right"].shape == deviations["right"].shape == kept
        and product.size == scale.size,
        _OTHER_FORM,
    )
    centred = b.op("SUB", x, b.op("MEAN", x, axes, keep_dims=True))
    variance = b.op("MEAN", b.op("SQUARE", centred), axes, keep_dims=True)
    scale = b.op("RSQRT", b.op("ADD", variance, _scalar(epsilon)))
    return b.op("MUL", centred, scale, fused_activation_function=op.activation)


def _unshaped(x: Tensor) -> Tensor:
    return x.producer.inputs[0] if x.producer and x.producer.type in opset.RESHAPES else x


def _plain(x: Tensor, op_type: str) -> Op:
    op = produced_by(_unshaped(x), op_type)
    require(op.activation == "NONE", _OTHER_FORM)
    return op


def _scalar(x: Tensor) -> float:
    return float(need(real_value(x) if x.size == 1 else None, _OTHER_FORM).item())


def _axes(mean: Op) -> list[int]:
    return sorted({axis % mean.data.rank for axis in constant_ints(mean["axis"], "axis")})
