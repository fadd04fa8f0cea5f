from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import is_sized
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    need,
    require,
    rewrite,
)
from unseam.rewrites.shapes.sizing import Misfit, real_shapes, resized


@rewrite(
    "resolve-shapes",
    Exactness.EXACT,
    on=None,
    dynamic=True,
    order=-1,
    enables=lambda op: True,
    examples=[
        Example(
            "gpu",
            """
            x: f32[1, -1, 3, 4] = TANH(f32[1, 2, 3, 4])
            y: f32[1, 2, 3, 4] = RESHAPE(f32[1, 24], SHAPE(x, out_type=i32))
            ADD(x, y, out=f32[1, 2, 3, 4])
            """,
        )
    ],
)
def resolve_shapes(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Give its real shape to a tensor that is marked dynamic although its op's inputs are static.

        y[-1, 8] = TANH(x[2, 8])  ->  y[2, 8] = TANH(x[2, 8])

    Converters leave such marks where their own inference gave up, as after a loop or a custom op.
    Older ones do not say whether a scalar's rank is known, which matters to a loop or a branch.
    The model's outputs keep the shapes that the file declares.
    """
    require(any(t.is_dynamic or _hinders_a_call(t) for t in op.outputs), "its shape is known")
    try:
        shapes = need(real_shapes(op, context.litert), "its shape is known only at run time")
    except Misfit as misfit:
        raise NotApplicable(str(misfit)) from None
    return b.add(op.copy(op.inputs, map(resized, op.outputs, shapes)))


def _hinders_a_call(tensor: Tensor) -> bool:
    """Whether it is of unknown rank, and leads by others like it to a loop or a branch."""
    graph = tensor.producer and tensor.producer.graph
    unranked = [] if is_sized(tensor) or not graph or tensor in graph.outputs else [tensor]
    for each in unranked:
        if any(reader.subgraphs for reader in each.consumers):
            return True
        following = (y for reader in each.consumers for y in reader.outputs)
        unranked += [y for y in following if not (y.shape or is_sized(y) or y in unranked)]
    return False
