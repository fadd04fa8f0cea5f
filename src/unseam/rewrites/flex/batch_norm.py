import math

from unseam.ir import Builder, Tensor
from unseam.ir.shapes import with_dim
from unseam.lowering.norms import standardised
from unseam.lowering.terms import Term
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.rewrite import Exactness, Example, require


@flex_rewrite(
    "flex-batch-norm",
    Exactness.ROUNDING,
    on="FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    dynamic=True,
    examples=[
        Example(
            "xnnpack",
            """
            y, mean, variance, a, b, c = CUSTOM(
                f32[1, 2, 3, 4], const(f32[4]), const(f32[4]), const(f32[4]), const(f32[4], 0.5),
                code='FlexFusedBatchNormV3', options={'is_training': False},
                out=[f32[1, 2, 3, 4], f32[4], f32[4], f32[4], f32[4], f32[()]])
            return y
            """,
        )
    ],
)
def flex_batch_norm(node: Node, b: Builder) -> list[Tensor]:
    """Write batch normalisation as arithmetic.

        FlexFusedBatchNormV3(x, ...)  ->  (x - mean) * scale * RSQRT(variance + epsilon) + offset

    In training mode, which some models use as instance normalisation, the moments are computed.
    """
    x, scale, offset, mean, variance = (Term(b, tensor) for tensor in node.inputs)
    rank = x.tensor.rank
    require(rank >= 4, "the rank of its input is not known")
    channels = 1 if node.get("data_format", "NHWC").startswith("NC") else rank - 1
    others = [axis for axis in range(rank) if axis != channels]

    def spread(vector: Term) -> Term:
        return Term(b, b.op("RESHAPE", vector.tensor, with_dim((1,) * rank, channels, -1)))

    epsilon = node.get("epsilon", 1e-4)

    def factor(variance: Term) -> Term:
        return scale * (variance + epsilon).op("RSQRT")

    if node.get("is_training", True):
        own_mean = Term(b, b.op("MEAN", x.tensor, others))
        centred = x - spread(own_mean)
        own_variance = Term(b, b.op("MEAN", (centred * centred).tensor, others))
        if node.may_use_float16:
            require(epsilon >= 0, "its epsilon is negative")
            y = standardised(x, others, epsilon, centre=True) * spread(scale) + spread(offset)
        else:
            y = centred * spread(factor(own_variance)) + spread(offset)
        moments = [*_running(node, own_mean, own_variance, channels), own_mean, own_variance]
    else:
        # Folding the mean into the offset would cancel where the mean is far from zero.
        y = (x - spread(mean)) * spread(factor(variance)) + spread(offset)
        moments = [mean, variance, mean, variance]
    reserved = b.constant(0.0)
    return [y.tensor, *(moment.tensor for moment in moments), reserved][: len(node.outputs)]


def _running(node: Node, mean: Term, variance: Term, channels: int) -> list[Term]:
    """The moments for the next call: an unbiased variance, and both blended with those given."""
    node.require_static()
    count = math.prod(with_dim(node.inputs[0].shape, channels))
    moments = [mean, variance * (count / max(count - 1, 1))]
    if (share := node.get("exponential_avg_factor", 1.0)) == 1:
        return moments
    given = (Term(mean.builder, tensor) for tensor in node.inputs[3:])
    return [old * (1 - share) + new * share for old, new in zip(given, moments, strict=True)]
