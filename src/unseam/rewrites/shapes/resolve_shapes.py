from unseam.ir import Builder, Op, Tensor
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
    The model's outputs keep the shapes that the file declares.
    """
    require(any(tensor.is_dynamic for tensor in op.outputs), "its shape is known")
    try:
        shapes = need(real_shapes(op, context.litert), "its shape is known only at run time")
    except Misfit as misfit:
        raise NotApplicable(str(misfit)) from None
    return b.add(op.copy(op.inputs, map(resized, op.outputs, shapes)))
