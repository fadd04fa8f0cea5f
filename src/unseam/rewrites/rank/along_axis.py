from collections.abc import Sequence

from unseam.ir import Builder, Op, Tensor
from unseam.ir.builder import Operand
from unseam.lowering.axes import RANK, around, lifted, position_in_view
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

_LAST_AXIS = "L2_NORMALIZATION LOG_SOFTMAX SOFTMAX TOPK_V2"


@rewrite(
    "rank4-along-axis",
    Exactness.EXACT,
    on=f"ARG_MAX ARG_MIN CONCATENATION CUMSUM GATHER SPLIT SPLIT_V {_LAST_AXIS}",
    clears="RANK VER SIZE ATTR HAZ",
    examples=[
        Example(
            "gpu",
            """
            x = RESHAPE(f32[1, 6, 4, 10], [2, 3, 4, 2, 5])
            RESHAPE(CONCATENATION(SOFTMAX(x), x, axis=2), [1, 6, 8, 10])
            """,
        )
    ],
)
def rank4_along_axis(op: Op, b: Builder, context: Context) -> Sequence[Tensor]:
    """Give rank 4 to an op that works along one axis.

        CONCATENATION(a[2,3,4,2,5], ..., axis=2)  ->  CONCATENATION(a[1,6,4,10], ..., axis=2)

    All the axes before that one merge, and so do all those after it. The leading axis is left at 1,
    as a GPU reads it as the batch.
    """
    x = op.data
    axis = _axis(op) % x.rank
    require(not (x.quantization and not x.quantization.per_tensor), "it is quantised per axis")
    require(x.rank != RANK or x.shape[0] != 1 or axis == 0, "it has rank 4 already")
    # Leading unit axes disturb the neighbours least, unless a hazard needs more than that.
    keeps_axes = x.rank < RANK
    new_axis = axis + RANK - x.rank if keeps_axes else position_in_view(x.rank, axis)

    def view(tensor: Tensor) -> Tensor:
        return lifted(b, tensor, None if keeps_axes else around(tensor.shape, axis))

    inputs: list[Operand] = [*op.inputs]
    options = {"axis": new_axis} if "axis" in op.options else {}
    match op.type:
        case "CONCATENATION":
            inputs = [view(part) for part in op.inputs]
        case "SPLIT":
            inputs = [new_axis, view(x)]
        case "SPLIT_V":
            inputs = [view(x), constant_ints(op["sizes"], "list of sizes"), new_axis]
        case "ARG_MAX" | "ARG_MIN" | "CUMSUM":
            inputs = [view(x), new_axis]
        case "GATHER":
            require(op.options["batch_dims"] == 0, "it gathers by batch")
            inputs = [view(x), b.reshape(op["indices"], [-1])]
        case "TOPK_V2":
            inputs = [view(x), constant_ints(op["count"], "count")[0]]
        case _:
            inputs[0] = view(x)
    results = b.again_multi(op, *inputs, **options)
    return [b.reshape(new, old.shape) for new, old in zip(results, op.outputs, strict=True)]


def _axis(op: Op) -> int:
    if op.type in _LAST_AXIS.split():
        return -1
    if "axis" in op.options:
        return int(op.options["axis"])
    return constant_ints(op["axis"], "axis")[0]
