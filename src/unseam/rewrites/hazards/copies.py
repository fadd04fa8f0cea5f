"""Copies that keep the classic GPU delegate from a shortcut that goes wrong."""

from unseam.ir import Builder, Op, Tensor, opset
from unseam.lowering.movement import tiled
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.gpu.view import is_computed
from unseam.targets.gpu_classic_gl.lanes import reads_unused


@rewrite(
    "read-a-copy",
    Exactness.EXACT,
    on=None,
    clears="OP401 LOAD401 HAZ455",
    order=70,
    examples=[
        Example("gpu-classic", "x = f32[1, 4, 4]; BATCH_MATMUL(x, x)"),
        Example("gpu-classic-gl", "y = RELU(f32[1, 4, 4, 8]); return y, TANH(y)"),
        Example("gpu-classic-gl", "y = RELU(f32[1, 2, 8]); return y, SUB(y, f32[1, 2, 8])"),
    ],
)
def read_a_copy(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Give an op copies of its inputs that the classic GPU delegate neither drops nor merges.

    f(x)  ->  f(TILE(x, [1, 1, 1, 1]))
    """
    inputs = list(op.inputs)
    last_places = {x: at for at, x in enumerate(inputs) if is_computed(x) and x.rank}
    require(last_places, "it has no computed input")
    for x, at in last_places.items():
        inputs[at] = b.op("TILE", x, [1] * x.rank, out=x.like())
    if op.type in ("ADD", "MUL") and op["left"] is op["right"]:  # it has those with one input
        inputs[0] = inputs[1]
    return b.add(op.copy(inputs, [tensor.like() for tensor in op.outputs]))


@rewrite(
    "zero-unused-channels",
    Exactness.EXACT,
    on=opset.PRODUCTS | opset.names("CONCATENATION PAD PADV2"),
    clears="HAZ457",
    examples=[
        Example("gpu-classic-gl", "PAD(EXP(f32[1, 2, 2, 3]), [[0, 0], [0, 0], [0, 0], [0, 2]])"),
        Example(
            "gpu-classic-gl",
            "y = DIV(f32[1, 2, 2, 3], const(f32[3], [0.2, 0.3, 0.4]))\n"
            "CONV_2D(TANH(y), const(f32[4, 1, 1, 3]), const(f32[4]))",
        ),
    ],
)
def zero_unused_channels(op: Op, b: Builder, context: Context) -> Tensor:
    """Copy an op's input with a SLICE, which on OpenGL clears the rest of its last four channels.

    f(x[..,3])  ->  f(SLICE(TILE(x, [..,2]), [..,:3]))
    """
    x = need(reads_unused(op), "it reads no unused channels")
    twice = tiled(b, x, (*x.shape[:-1], 2 * x.shape[-1]))
    copy = b.narrow(twice, x.rank - 1, 0, x.shape[-1])
    return b.add(op.copy([copy if each is x else each for each in op.inputs], [op.output.like()]))[
        0
    ]
