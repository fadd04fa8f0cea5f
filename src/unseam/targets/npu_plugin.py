"""What LiteRT does for every NPU compiler plugin, around the plugin's own choice of ops."""

from collections.abc import Callable, Iterator, Sequence

from unseam.ir import Op
from unseam.targets import common
from unseam.targets.compiled import DISPATCH_OP, Compiled
from unseam.targets.releases import FIRST_COMPILED_MODEL
from unseam.targets.rule import Check, Effect, Example, rule
from unseam.targets.target import Target

_COMPOSITE = """
    def body(x=f32[1, 4]):
        return {}
    STABLEHLO_COMPOSITE(f32[1, 4], name="my.op", decomposition_subgraph_index=body, out=f32[1, 4])
"""


@rule(
    "OP900",
    "composite with a refused part",
    example=Example("qualcomm", _COMPOSITE.format("TANH(x)"), _COMPOSITE.format("ATAN2(x, x)")),
)
def refused_part(
    op: Op, *, fuses: Callable[[Op], bool], refuses: Callable[[Op], bool]
) -> Iterator[str]:
    """The plugin has no fused kernel for this composite op, and refuses part of its decomposition.

    LiteRT puts the decomposition in the op's place and asks the plugin again, but only once: a
    composite inside another is taken only if it has a fused kernel.
    """
    if not fuses(op):
        for part in op.subgraphs[0].ops:
            if not fuses(part) if part.type == op.type else refuses(part):
                yield f"{part.label} is refused in its decomposition"


@rule(
    "LOAD900",
    "sparse weights",
    Effect.FAILS,
    example=Example(
        "qualcomm", "ADD(f32[4, 8], const(f32[4, 8]))", "ADD(f32[4, 8], DENSIFY(sparse(f32[4, 8])))"
    ),
)
def sparse_weights(op: Op) -> Iterator[str]:
    """The NPU compiler reports no error, and writes the values without saying where they belong.

    LiteRT does not load the file that results. The weights can be stored densely first.
    """
    if any(tensor.sparsity for tensor in op.inputs):
        yield "the NPU compiler loses the layout of sparse weights"


def plugin_target(
    name: str,
    *,
    title: str,
    upstream: str,
    maker: str,
    checks: Sequence[Check],
    fuses: Callable[[Op], bool],
) -> Target:
    """`fuses` says whether the plugin takes a composite op whole."""

    def refuses(op: Op) -> bool:
        return any(finding.effect is Effect.REFUSED for finding in target.findings(op))

    target = Target(
        name=name,
        title=title,
        upstream=upstream,
        evidence="checked against the compiler plugin",
        checks=[
            common.custom_op.on("CUSTOM"),
            common.flex_op.on("CUSTOM"),
            common.variable_tensor.on(),
            sparse_weights.on(),
            refused_part.on("STABLEHLO_COMPOSITE", fuses=fuses, refuses=refuses),
            *checks,
        ],
        max_partitions=None,
        on_cpu=False,
        least_runtime=FIRST_COMPILED_MODEL.ops,
        tool=name.replace("-", "_"),
        in_file_order=True,
        compiled=Compiled(DISPATCH_OP, maker),
    )
    return target
