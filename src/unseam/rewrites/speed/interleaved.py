"""Values that alternate along a short last axis, such as an LSTM's two states or a box's corners.

Kernels pay a call for each contiguous run, and here a run is one element. A transposition moves
whole tiles.
"""

from itertools import islice

from unseam.ir import Builder, Op, Tensor, same_quantization
from unseam.ir.shapes import is_sized, taken_ranges
from unseam.lowering.axes import RANK
from unseam.rewrites.lowering.blocks import require_one_scale
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_CUTS = ("SLICE", "STRIDED_SLICE")
_MOST_SLICES = 64  # searched for siblings, which keeps rewriting linear


def _lane(op: Op) -> list[range] | None:
    """What a slice takes of each axis, if that is one place of the last and runs of the others."""
    ranges = taken_ranges(op) if op.type in _CUTS and 1 < op.data.rank <= RANK else None
    if not ranges or not op.output.size:
        return None
    return ranges if len(ranges[-1]) == 1 < op.data.shape[-1] < op.output.size else None


def _later_lanes(op: Op) -> list[Op]:
    need(_lane(op), "it does not take one place of a short last axis")
    readers = islice(op.data.consumers, _MOST_SLICES)
    others = [other for other in readers if other is not op and _lane(other)]
    require(all(other.position > op.position for other in others), "an earlier op stands for it")
    return sorted(others, key=lambda other: other.position)


@rewrite(
    "transpose-before-slices",
    Exactness.EXACT,
    on=_CUTS,
    together=_later_lanes,
    order=60,
    examples=[
        Example(
            "xnnpack",
            "x = f32[512, 2]; MUL(SLICE(x, [0, 0], [512, 1]), SLICE(x, [0, 1], [512, 1]))",
        )
    ],
)
def transpose_before_slices(op: Op, b: Builder, context: Context) -> Tensor:
    """Bring the last axis to the front once, where slices each take one place of it.

    x[:, 0], x[:, 1]  ->  t = TRANSPOSE(x);  t[0], t[1]
    """
    x = op.data
    *others, lane = need(_lane(op), "it does not take one place of a short last axis")
    require_one_scale(x, op.output)
    # Each sibling builds this op, and share-duplicates keeps one.
    turned = b.transpose(x, [x.rank - 1, *range(x.rank - 1)])
    part = b.slice(turned, [r[0] for r in (lane, *others)], [1, *map(len, others)])
    return b.reshape(part, op.output.shape)


@rewrite(
    "transpose-after-joining",
    Exactness.EXACT,
    on="CONCATENATION PACK",
    order=60,
    examples=[Example("xnnpack", "PACK(f32[2, 256], f32[2, 256], values_count=2, axis=-1)")],
)
def transpose_after_joining(op: Op, b: Builder, context: Context) -> Tensor:
    """Join tensors end to end and transpose, where each is to fill one place of the last axis.

    PACK(a, b, axis=-1)  ->  TRANSPOSE(CONCATENATION(a[1,n], b[1,n]))
    """
    y, count = op.output, len(op.inputs)
    require(y.rank > 1 and op.options["axis"] % y.rank == y.rank - 1, "it joins another axis")
    is_one_each = all(is_sized(x) and x.size * count == y.size for x in op.inputs)
    require(is_one_each and 1 < count == y.shape[-1] < y.size // count, "its parts are wider")
    require_one_scale(y)
    require(
        all(same_quantization(x.quantization, y.quantization) for x in op.inputs), "it rescales"
    )
    joined = b.concat([b.reshape(x, [1, -1]) for x in op.inputs], 0)
    return b.activate(b.reshape(b.transpose(joined, [1, 0]), y.shape), op.activation)
