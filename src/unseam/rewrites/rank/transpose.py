import math
from collections.abc import Sequence

from unseam.ir import Builder, Op, Tensor
from unseam.lowering.axes import RANK, lifted
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


@rewrite(
    "rank4-transpose",
    Exactness.EXACT,
    on="TRANSPOSE",
    clears="RANK VER SIZE HAZ ATTR902",
    examples=[
        Example(
            "gpu",
            """
            x = RESHAPE(f32[1, 6, 20, 4], [2, 3, 4, 5, 2, 2])
            RESHAPE(TRANSPOSE(x, [4, 0, 2, 5, 1, 3]), [1, 4, 8, 15])
            """,
        )
    ],
)
def rank4_transpose(op: Op, b: Builder, context: Context) -> Tensor:
    """Write a transpose of any rank as transposes of rank 4.

        TRANSPOSE(x[1,4,4,8,8,32], [0,1,3,2,4,5])  ->  TRANSPOSE(x[4,4,8,256], [0,2,1,3])

    Unit axes go, and axes that stay side by side merge. If more than four remain, they are brought
    into place a run at a time.
    """
    x = op.data
    require(x.rank != RANK, "it has rank 4 already")
    order = [axis % x.rank for axis in constant_ints(op["permutation"], "permutation")]
    current, wanted = (
        [axis for axis in axes if x.shape[axis] != 1] for axes in (range(x.rank), order)
    )
    y = x
    while current != wanted:
        step = wanted if len(_runs(current, wanted)) <= RANK else _one_move(current, wanted)
        runs = _runs(current, step)
        before = sorted(runs, key=lambda run: current.index(run[0]))
        y = lifted(b, y, [math.prod(x.shape[axis] for axis in run) for run in before])
        extra = RANK - len(runs)
        y = b.transpose(y, [*range(extra), *(extra + before.index(run) for run in runs)])
        current = step
    return b.reshape(y, op.output.shape)


def _runs(current: Sequence[int], wanted: Sequence[int]) -> list[list[int]]:
    """`wanted`, cut into the longest runs that are contiguous in `current` too."""
    runs: list[list[int]] = []
    for axis in wanted:
        if runs and current.index(axis) == current.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _one_move(current: list[int], wanted: list[int]) -> list[int]:
    """Swap two neighbouring blocks, which takes rank 4, so as to leave the fewest runs."""
    count = len(current)
    swaps = (
        current[:i] + current[j:k] + current[i:j] + current[k:]
        for i in range(count)
        for j in range(i + 1, count)
        for k in range(j + 1, count + 1)
    )
    # Fixed ends make each run that is in place count, so that some swap always gains.
    return min(swaps, key=lambda swap: len(_runs([-1, *swap, -2], [-1, *wanted, -2])))
