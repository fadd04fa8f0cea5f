from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.control.inlining import Inliner, as_outputs_of, is_all_plain, require_no_state
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.targets import Target

_NORM = """
def body(x=f32[1, 2, 4, 8], scale=f32[8]):
    return MUL(MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [3], keep_dims=True), 1e-3))), scale)
STABLEHLO_COMPOSITE(
    f32[1, 2, 4, 8], const(f32[8]), name="{}", decomposition_subgraph_index=body,
    composite_attributes={{"epsilon": 1e-3}}, out=f32[1, 2, 4, 8],
)
"""


def is_fused_by(target: Target, op: Op) -> bool:
    """Whether an accelerator runs the op as one, and never its decomposition."""
    return op.type == "STABLEHLO_COMPOSITE" and not (target.on_cpu or target.findings(op))


@rewrite(
    "inline-composites",
    Exactness.ROUNDING,
    on="STABLEHLO_COMPOSITE",
    clears="OP LOAD TYPE RANK HAZ ATTR CONST SIZE",
    dynamic=True,
    order=30,
    exact_if=is_all_plain,
    examples=[
        Example("gpu", _NORM.format("odml.rms_norm")),
        Example("xnnpack", _NORM.format("my.norm")),
    ],
)
def inline_composites(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Put a composite op's decomposition in its place.

        STABLEHLO_COMPOSITE("odml.rms_norm", x, scale)  ->  x * RSQRT(MEAN(x * x) + e) * scale

    A composite that an accelerator takes as one op is left alone, unless another cannot run it.
    """
    accelerators = [target for target in context.targets if not target.on_cpu]
    is_fused = accelerators and all(is_fused_by(target, op) for target in accelerators)
    require(not is_fused, "the accelerator has a fused kernel for it")
    require_no_state(op.subgraphs)
    decomposition = op.options["decomposition_subgraph_index"]
    return as_outputs_of(op, b, Inliner(b, context.litert).run(decomposition, op.inputs))
