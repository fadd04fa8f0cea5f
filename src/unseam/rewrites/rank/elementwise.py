from unseam.ir import Builder, Op, Shape, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.lowering.axes import RANK, group_axes, is_unquantised, lifted, merged
from unseam.lowering.movement import tiled
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "rank4-elementwise",
    Exactness.ROUNDING,
    on=opset.ELEMENTWISE | {"ADD_N"},
    clears="RANK SIZE HAZ",
    exact_if=lambda op: len(op.inputs) == 1 or is_unquantised(op),
    examples=[
        Example(
            "gpu",
            """
            x = RESHAPE(f32[1, 6, 4, 10], [2, 3, 4, 2, 5])
            RESHAPE(MUL(TANH(x), const(f32[2, 5])), [1, 6, 4, 10])
            """,
        ),
        Example("gpu", "ADD(f32[6, 8], const(f32[6, 8]))"),
    ],
)
def rank4_elementwise(op: Op, b: Builder, context: Context) -> Tensor:
    """Give every operand of an elementwise op rank 4.

        op(a[2,3,4,2,5], b[2,5])  ->  op(a[1,1,24,10], b[1,1,1,10])

    Lower ranks gain leading axes, which is how broadcasting reads them. Higher ranks merge the
    neighbouring axes that broadcast alike; if more than four remain, the operands are repeated.
    """
    require(
        not any(t.quantization and not t.quantization.per_tensor for t in op.tensors),
        "it is quantised per axis",
    )
    shape = op.output.shape
    shapes = [padded_to_rank(x.shape, len(shape)) for x in op.inputs]
    if len(shape) > RANK:
        shape, shapes = _merge(shape, shapes)
    operands = list(op.inputs)
    if len(shape) > RANK:
        # Repeating the operands over the leading axes lets those axes merge.
        spread = [shape[: 1 - RANK] + own[1 - RANK :] for own in shapes]
        operands = [
            tiled(b, b.reshape(x, s), t) for x, s, t in zip(operands, shapes, spread, strict=True)
        ]
        shape, shapes = _merge(shape, spread)
    operands = [lifted(b, x, own) for x, own in zip(operands, shapes, strict=True)]
    require(tuple(operands) != op.inputs, "its operands have rank 4 already")
    return b.reshape(b.again(op, *operands), op.output.shape)


def _merge(shape: Shape, shapes: list[Shape]) -> tuple[Shape, list[Shape]]:
    roles: list[tuple[int, ...]] = [
        tuple(own[axis] == 1 for own in shapes) for axis in range(len(shape))
    ]
    if sum(size != 1 for size in shape) <= RANK:
        # Dropping unit axes is enough, and keeps the shapes that the neighbours have.
        roles = [(axis,) for axis in range(len(shape))]
    elif len(group_axes(shape, [*roles[:-1], ()])) <= RANK:
        roles[-1] = ()  # keep the channels apart, for the same reason
    groups = group_axes(shape, roles)
    return merged(shape, groups), [merged(own, groups) for own in shapes]
