from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.targets.gpu.view import is_computed


@rewrite(
    "read-a-copy",
    Exactness.EXACT,
    on=None,
    clears="OP401 LOAD401 HAZ455",
    order=70,
    examples=[
        Example("gpu-classic", "x = f32[1, 4, 4]; BATCH_MATMUL(x, x)"),
        Example("gpu-classic-gl", "y = RELU(f32[1, 4, 4, 8]); return y, TANH(y)"),
    ],
)
def read_a_copy(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Give an op a copy of its input that the classic GPU delegate neither drops nor merges.

    f(x)  ->  f(TILE(x, [1, 1, 1, 1]))
    """
    places = [at for at, x in enumerate(op.inputs) if is_computed(x) and x.rank]
    require(places, "it has no computed input")
    inputs = list(op.inputs)
    x = inputs[places[-1]]
    copy = b.op("TILE", x, [1] * x.rank, out=x.like())
    if op.type in ("ADD", "MUL") and inputs[0] is inputs[1]:  # the delegate has those as one op
        inputs[0] = copy
    inputs[places[-1]] = copy
    return b.add(op.copy(inputs, [tensor.like() for tensor in op.outputs]))
