from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.shapes import is_sized
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.rewrites.shapes.fixed_size import fixes_size, has_fixed_size, stored_shape


@rewrite(
    "merge-reshapes",
    Exactness.EXACT,
    on=opset.RESHAPES,
    clears="OP RANK CONST",
    always=True,
    order=1,
    examples=[
        Example("gpu", "RELU(RESHAPE(RESHAPE(f32[1, 24], [1, 2, 3, 2, 2]), [1, 2, 3, 4]))"),
        Example("gpu", "RELU(SQUEEZE(EXPAND_DIMS(f32[1, 2, 3, 4], 0), squeeze_dims=[0]))"),
    ],
)
def merge_reshapes(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace a run of reshapes with one, or with none.

        RESHAPE(RESHAPE(x, a), b)  ->  RESHAPE(x, b)

    SQUEEZE and EXPAND_DIMS are reshapes too. This is also what removes the high-rank tensors
    between two ops whose rank was reduced. A RESHAPE that changes nothing stays if it would change
    or refuse a resized input.
    """
    chain = [op]
    while (earlier := chain[0].inputs[0].producer) and earlier.type in opset.RESHAPES:
        if not is_sized(earlier.inputs[0]):
            break
        chain.insert(0, earlier)
    x, y = chain[0].inputs[0], op.output
    require(is_sized(x) and (is_sized(y) or stored_shape(op) == []), "its rank is not known")
    if x.shape == y.shape and (has_fixed_size(x) or all(link.type != "RESHAPE" for link in chain)):
        return x
    own = stored_shape(op)
    require(len(chain) > 1 or own is None, "it stands alone")
    if own and not any(map(fixes_size, chain)):
        return b.op("RESHAPE", x, own)
    return b.op("RESHAPE", x, y.shape) if x.shape == y.shape else b.reshape(x, y.shape)
