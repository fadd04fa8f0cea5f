"""Rules for composite ops: a name, and a subgraph to run in its place."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.targets.gpu import view
from unseam.targets.rule import Effect, Example, rule

_FUSED = {
    "custom_call.rotary_positional_embedding",
    "odml.cache_update",
    "odml.group_norm",
    "odml.rms_norm",
    "odml.rope",
    "odml.runtime_bmm",
    "odml.scaled_dot_product_attention",
    "odml.sdpa_transposed",
    "odml.swiglu",
}

_PLAIN = "x = f32[1, 4, 8]; MUL(x, RSQRT(MEAN(SQUARE(x), [2], keep_dims=True)))"
_WRAPPED = """
def body(x=f32[1, 4, 8]):
    return MUL(x, RSQRT(MEAN(SQUARE(x), [2], keep_dims=True)))
STABLEHLO_COMPOSITE(
    f32[1, 4, 8], name="{}", decomposition_subgraph_index=body,
    composite_attributes={{"epsilon": 0.0}}, out=f32[1, 4, 8],
)
"""


def _objections(op: Op) -> Iterator[str]:
    name = op.options["name"]
    if name not in _FUSED:
        yield f"the delegate has no kernel for {name}"
    elif name == "odml.rms_norm" and (scale := op.optional(1)):
        if view.is_computed(scale):
            yield "the scale must be constant"
        if not view.is_row(scale.shape) or scale.shape[-1:] != view.bhwc(op.inputs[0].shape)[-1:]:
            yield "the scale needs one value for each channel"
    elif name == "odml.scaled_dot_product_attention":
        query, key, value, *mask = (view.bhwc(tensor.shape) for tensor in op.inputs)
        if key != value or query[-1] != key[-1] or (mask and mask[0][-1] != key[1]):
            yield "the shapes of the query, key, value and mask do not match"


@rule("OP103", "composite op", example=Example("gpu", _PLAIN, _WRAPPED.format("my.norm")))
def unknown_composite(op: Op) -> Iterator[str]:
    """The delegate has no fused kernel for this composite op, or not for these operands.

    LiteRT runs the decomposition instead, and offers that to the delegate afresh. Putting the
    decomposition in the op's place ahead of time gives the same ops with no detour.
    """
    yield from _objections(op)


@rule(
    "LOAD101",
    "composite op crashes one build",
    Effect.RISK,
    example=Example("gpu", _PLAIN, _WRAPPED.format("odml.rms_norm")),
)
def fused_composite(op: Op, *, in_litert_lm: bool) -> Iterator[str]:
    """The GPU has a fused kernel for this op, but LiteRT's Python package for Linux crashes on it.

    That package builds the accelerator and the runtime with different C++ libraries. LiteRT-LM runs
    the kernel, and builds for Android and Apple devices, which have one library, should too.

    A model for LiteRT-LM keeps its fused ops. In others `fix` puts the decomposition in their
    place, which loads everywhere. `--skip inline-composites` keeps them.
    """
    if is_fused(op) and not in_litert_lm:
        yield f"{op.options['name']} crashes LiteRT's Python package for Linux"


def is_fused(op: Op) -> bool:
    return op.type == "STABLEHLO_COMPOSITE" and not any(_objections(op))
