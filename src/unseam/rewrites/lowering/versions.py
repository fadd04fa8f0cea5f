from unseam.ir import Builder, Op, Tensor
from unseam.ir.versions import newest_known_version, required_version
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "recompute-version",
    Exactness.EXACT,
    on=None,
    clears="VER",
    dynamic=True,
    order=22,
    examples=[Example("gpu", "SUB(f32[1, 2, 3, 4], f32[1, 2, 3, 4], op_version=3)")],
)
def recompute_version(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Give an op the version that its own types and options call for.

        SUB(a[4], b[4]) at version 3  ->  SUB(a[4], b[4]) at version 1

    The converter gives every op of a type the highest version that any of them needs, so one SUB of
    rank 5 marks them all. An op that uses the newer feature keeps its version.
    """
    require(op.type != "CUSTOM", "a custom op's version means what its author says")
    require(op.version <= newest_known_version(op), "its version stands for an unknown feature")
    require(required_version(op) != op.version, "it uses the feature that its version stands for")
    copy = op.copy(op.inputs, (tensor.like() for tensor in op.outputs))
    copy.version = required_version(op)
    return b.add(copy)
