from collections.abc import Sequence

from unseam.ir import Builder, Op, Tensor
from unseam.lowering.axes import RANK
from unseam.lowering.orders import inverse, permuted, transposition
from unseam.rewrites.layout.shuffles import Loop, Shuffle, by_axis, chains, shuffle_of
from unseam.rewrites.rewrite import Context, Exactness, Example, NotApplicable, rewrite

_PATCHES = (
    "TANH(TRANSPOSE(RESHAPE(TRANSPOSE(f32[1, 4, 6, 8], [0, 3, 1, 2]), [1, 8, 24]), [0, 2, 1]))"
)
_HEADS = """
x = RESHAPE(TRANSPOSE(f32[1, 4, 4, 96], [0, 3, 1, 2]), [1, 3, 32, 16])
TRANSPOSE(x, [0, 1, 3, 2])
"""


@rewrite(
    "merge-shuffles",
    Exactness.EXACT,
    on="TRANSPOSE",
    order=30,
    examples=[
        Example(target, graph) for graph in (_PATCHES, _HEADS) for target in ("xnnpack", "gpu")
    ],
)
def merge_shuffles(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace transposes that have reshapes between them with one transpose, or with none.

        TRANSPOSE(RESHAPE(TRANSPOSE(x[1,8,8,64], NCHW), [1,64,64]), [0,2,1])  ->  RESHAPE(x)

    This covers patch embedding, channel shuffle and the splitting of attention heads.
    """
    for chain in reversed(list(chains(op.output))):
        transposes = [link for link in chain if transposition(link)]
        shuffle = shuffle_of(chain) if len(transposes) > 1 else None
        if shuffle is None or len(shuffle) > max(RANK, *(link.output.rank for link in transposes)):
            continue
        x = chain[0].inputs[0]
        if len(shuffle) > 1:
            x = _transpose(b, x, _as_axes(shuffle, op.output))
        return b.reshape(x, op.output.shape)
    raise NotApplicable("it follows no transpose that it can merge with")


def _as_axes(shuffle: Shuffle, result: Tensor) -> list[Loop]:
    """One loop for each axis of a transpose. The result's own axes serve if they can."""
    unit = Loop(1, result.size)
    axes = by_axis(shuffle, result.shape)
    if axes and result.rank <= RANK and all(len(loops) <= 1 for loops in axes):
        return [loops[0] if loops else unit for loops in axes]
    return [unit] * (RANK - len(shuffle)) + shuffle


def _transpose(b: Builder, x: Tensor, axes: Sequence[Loop]) -> Tensor:
    stored = tuple(sorted(range(len(axes)), key=lambda axis: -axes[axis].stride))
    return b.transpose(
        b.reshape(x, permuted([loop.size for loop in axes], stored)), inverse(stored)
    )
