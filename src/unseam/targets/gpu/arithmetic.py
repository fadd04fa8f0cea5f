"""Rules for elementwise ops."""

from collections.abc import Iterator

from unseam.ir import DType, Op, Tensor
from unseam.targets.gpu import view
from unseam.targets.rule import Example, rule


@rule(
    "OP101",
    "one tensor as both operands",
    example=Example("gpu", "x = f32[1, 4]; MUL(x, x)", "x = f32[1, 4]; MAXIMUM(x, x)"),
)
def identical_operands(op: Op) -> Iterator[str]:
    """Only ADD and MUL may read one tensor twice on the GPU.

    Most other such ops are a copy or a constant. NOT_EQUAL of a tensor with itself tests for NaN;
    there, one operand can be replaced by a copy.
    """
    if op.data is op["right"] and view.is_computed(op.data):
        yield "both inputs are the same tensor"


@rule(
    "OP102",
    "too many operands",
    example=Example("gpu", "ADD_N(f32[4], f32[4])", "ADD_N(f32[4], f32[4], f32[4])"),
)
def operand_count(op: Op, *, exactly: int) -> Iterator[str]:
    """The GPU's kernel for this op takes a fixed number of inputs.

    A longer sum is a chain of ADD ops.
    """
    if len(op.inputs) != exactly:
        yield f"{len(op.inputs)} inputs, only {exactly} supported"


@rule(
    "RANK103",
    "computed scalar in a broadcast",
    example=Example("gpu", "ADD(f32[1], f32[3, 4])", "ADD(f32[()], f32[3, 4])"),
)
def computed_scalar(op: Op) -> Iterator[str]:
    """The GPU does not broadcast a computed tensor of rank 0.

    It takes the same value with a shape of ones.
    """
    a, b = op.inputs[:2]
    if min(a.rank, b.rank) == 0 < max(a.rank, b.rank) and all(map(view.is_computed, (a, b))):
        yield "a computed input has rank 0, at least 1 needed"


def _is_readable_scalar(constant: Tensor) -> bool:
    return view.reads_as_float(constant) or constant.dtype is DType.INT32


@rule(
    "TYPE102",
    "type of a scalar constant",
    example=Example("gpu", "LOGICAL_AND(bool[4], bool[4])", "LOGICAL_AND(bool[4], True)"),
)
def scalar_constant_type(op: Op) -> Iterator[str]:
    """A constant with a single element must be float, quantised or int32 on the GPU.

    The same constant repeated to the other operand's shape is often taken.
    """
    stored = view.sole_constant(op)
    if stored and stored.size == 1 and not _is_readable_scalar(stored):
        yield f"a single {stored.dtype} constant is not supported"


@rule(
    "SIZE101",
    "broadcast in a selection",
    example=Example(
        "gpu",
        "SELECT_V2(bool[3, 4], f32[3, 4], f32[3, 4])",
        "SELECT_V2(bool[3, 4], f32[3, 1], f32[3, 4])",
    ),
)
def selection_broadcast(op: Op) -> Iterator[str]:
    """Each branch of a selection on the GPU is a scalar or has the shape of the output.

    A branch of another shape can be broadcast first.
    """
    for branch in op.inputs[1:3]:
        if branch.shape not in ((), (1,), op.output.shape):
            yield f"a branch has shape {list(branch.shape)}, the output {list(op.output.shape)}"


@rule(
    "SIZE102",
    "shape of the PRELU slopes",
    example=Example(
        "gpu",
        "PRELU(f32[1, 2, 2, 4], const(f32[4]))",
        "PRELU(f32[1, 2, 2, 4], const(f32[1]))",
    ),
)
def slope_shape(op: Op) -> Iterator[str]:
    """The GPU takes one slope for each channel, or one for each element of an image.

    Other shapes can be broadcast ahead of time, and a single slope is a LEAKY_RELU.
    """
    image, slopes = view.bhwc(op.data.shape)[1:], op.weights.shape
    if slopes and view.is_row(slopes):
        fits = slopes[-1:] == image[-1:]
    else:
        fits = slopes in (image, (1, *image))
    if not fits:
        yield f"slopes of shape {list(slopes)} for an input of {list(op.data.shape)}"


@rule(
    "CONST105",
    "arithmetic on constants alone",
    example=Example(
        "gpu", "ADD(const(f32[2, 4]), const(f32[1, 4]))", "ADD(const(f32[2, 4]), const(f32[4]))"
    ),
)
def constant_operands(op: Op) -> Iterator[str]:
    """The GPU combines two constants only if they have the same rank, and one type that it reads.

    Fold the op.
    """
    a, b = view.inputs(op)[:2]
    if a.is_constant and b.is_constant:
        if a.dtype is not b.dtype:
            yield f"constants of types {a.dtype} and {b.dtype}"
        elif a.dtype not in (DType.INT8, DType.UINT8) and not view.has_loader(a):
            yield f"constants of type {a.dtype}"
        if a.rank != b.rank:
            yield f"constants of ranks {a.rank} and {b.rank}"
