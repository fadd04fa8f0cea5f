"""The `custom_call` ops, which only LiteRT's GPU accelerator has kernels for."""

from typing import Any

from unseam.ir import Builder, Op, Tensor
from unseam.ir.custom_options import stored_options
from unseam.lowering.norms import centred, normalised, standardised
from unseam.lowering.terms import Term
from unseam.rewrites.custom.declare import count, custom_rewrite, number
from unseam.rewrites.custom.registry import SHIPPED, DecompositionBuilder, Value
from unseam.rewrites.rewrite import Context, Exactness, Example, require

_USUAL_GROUPS, _USUAL_EPSILON = 32, 1e-6  # of a GroupNorm without options


@custom_rewrite(
    "custom-norm",
    Exactness.ROUNDING,
    on="custom_call.GroupNorm custom_call.LayerNorm custom_call.RmsNorm",
    examples=[
        Example(
            "xnnpack",
            """
            CUSTOM(f32[1, 2, 3, 8], const(f32[8]), const(f32[8]), code='custom_call.GroupNorm',
                options={'num_groups': 2, 'epsilon': 1e-5}, out=f32[1, 2, 3, 8])
            """,
        )
    ],
)
def custom_norm(op: Op, b: Builder, context: Context) -> Tensor:
    """Write out a group, layer or RMS normalisation, for engines other than the GPU.

        custom_call.RmsNorm(x, scale)  ->  x * RSQRT(MEAN(x * x) + epsilon) * scale

    For an accelerator the input is scaled first, so that its squares fit float16.
    """
    source, kind = op.inputs[0], op.label.removeprefix("custom_call.")
    x, axes = Term(b, source), [source.rank - 1]
    if kind == "GroupNorm":
        groups, channels = count(op, "num_groups", _USUAL_GROUPS), source.shape[-1]
        require(
            source.rank > 1 and channels % groups == 0, "its channels do not divide into groups"
        )
        x, axes = x.reshaped(source.shape[0], -1, groups, channels // groups), [1, 3]
    epsilon = number(op, "epsilon", 0 if stored_options(op) else _USUAL_EPSILON)
    if context.may_use_float16:
        require(epsilon >= 0, "its epsilon is negative")
        y = standardised(x, axes, epsilon, centre=kind != "RmsNorm")
    else:
        x = x if kind == "RmsNorm" else centred(x, axes)
        y = normalised(x, x * x, axes, epsilon)
    y = y.reshaped(*source.shape)
    if scale := op.optional(1):
        y = y * Term(b, scale)
    if kind != "RmsNorm" and (shift := op.optional(2)) and shift.size:
        y = y + Term(b, shift)
    return y.tensor


def _pixel_shuffle(b: DecompositionBuilder, inputs: list[Value], options: Any) -> Value:
    shuffled: Value = b.op("DEPTH_TO_SPACE", inputs[0], block_size=options["block_size"])
    return shuffled


SHIPPED["custom_call.PixelShuffle"] = _pixel_shuffle
