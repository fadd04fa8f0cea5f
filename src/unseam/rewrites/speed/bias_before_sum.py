from unseam.ir import Builder, Op, Tensor
from unseam.ir.patterns import sole_reader
from unseam.rewrites.fusion.affine import Affine, as_affine, channel_affine, variable_operand
from unseam.rewrites.fusion.layers import FOLDABLE, bias_of, rebuilt, require_float
from unseam.rewrites.fusion.regrouping import is_rounded, require_no_pole
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    need,
    produced_by,
    require,
    rewrite,
)


@rewrite(
    "bias-before-sum",
    Exactness.ROUNDING,
    on="ADD SUB",
    order=40,
    examples=[
        Example(
            "xnnpack",
            "ADD(ADD(f32[1, 64], FULLY_CONNECTED(f32[1, 16], const(f32[64, 16]))), const(f32[64]))",
        ),
    ],
)
def bias_before_sum(op: Op, b: Builder, context: Context) -> Tensor:
    """Make a constant that is added to a sum the bias of a layer in that sum.

        (x @ w + h @ u) + c  ->  x @ w + (h @ u + c)

    Keras writes the steps of a recurrent layer in the first form. It is left ahead of a logarithm,
    a root, a power or a quotient, where the constant may be a guard.
    """
    affine = need(as_affine(op), "it does not add a constant")
    total = produced_by(variable_operand(op), "ADD")
    require(not affine.scales and total.activation == "NONE", "it does more than add")
    shift = channel_affine([op], at_end=True)
    # The later term, so that input projections stay alike from step to step and can be merged.
    for other, term in (total.inputs, total.inputs[::-1]):
        layer = term.producer
        is_free = sole_reader(term) and other is not term and term.shape == op.output.shape
        if layer and layer.type in FOLDABLE - {"TRANSPOSE_CONV"} and is_free:
            require_float(layer)
            require(layer.activation == "NONE", "the layer has a fused activation")
            require(is_rounded(term), "the layer's result can be exact, and would lose digits")
            require_no_pole(op.output, context)
            bias = Affine(shift=bias_of(layer)).then(shift).shift
            x, weights = layer.inputs[:2]
            biased = rebuilt(b, layer, x, weights, bias, "NONE")
            return b.op("ADD", other, biased, fused_activation_function=op.activation)
    raise NotApplicable("neither term of the sum is a layer of its own")
