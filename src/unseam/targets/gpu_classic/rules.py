"""The rules that the classic GPU delegate does not share with its successor."""

from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.ir.opset import names
from unseam.targets.gpu.view import inputs, is_computed
from unseam.targets.rule import Effect, Example, rule

FLOATS = frozenset({DType.FLOAT32, DType.FLOAT16})
_READS_CONDITIONS = names("CAST SELECT SELECT_V2")


@rule(
    "TYPE401",
    "cast not supported",
    example=Example(
        "gpu-classic", "CAST(i32[1, 4], out=f32[1, 4])", "CAST(u8[1, 4], out=f32[1, 4])"
    ),
)
def cast_types(op: Op) -> Iterator[str]:
    """The classic GPU delegate casts between float32 and int32, and between floats and booleans.

    Booleans must come from one op, and go as floats to just one other.
    """
    x, y = inputs(op)[0], op.output
    tests_floats = x.dtype in FLOATS and y.dtype is DType.BOOL
    if x.dtype is DType.BOOL and y.dtype in FLOATS:
        if not x.producer or len(x.consumers) != 1 or len(y.consumers) != 1:
            yield "a cast of booleans must stand between one op and one other"
    elif not (tests_floats or {x.dtype, y.dtype} <= {DType.FLOAT32, DType.INT32}):
        yield f"a cast from {x.dtype} to {y.dtype}"


@rule(
    "TYPE402",
    "use of a comparison",
    example=Example(
        "gpu-classic",
        "x = f32[1, 2, 2, 4]; SELECT_V2(LESS(x, 0.0), x, 1.0)",
        "x = f32[1, 2, 2, 4]; LESS(x, 0.0)",
    ),
)
def condition_reader(op: Op) -> Iterator[str]:
    """The classic GPU delegate takes a comparison only if one op turns its result into floats.

    That op is a CAST or a selection.
    """
    readers = list(op.output.consumers)
    if not (
        len(readers) == 1
        and readers[0].type in _READS_CONDITIONS
        and readers[0].output.dtype in FLOATS
    ):
        yield "its result must go to a single CAST or SELECT that gives floats"


@rule(
    "RANK401",
    "broadcast across ranks",
    example=Example(
        "gpu-classic", "ADD(f32[1, 3, 4], f32[1, 3, 4])", "ADD(f32[1, 3, 4], f32[3, 4])"
    ),
)
def mixed_ranks(op: Op) -> Iterator[str]:
    """The classic GPU delegate adds and multiplies few pairs of tensors that differ in rank.

    Leading axes of size one make the ranks equal.
    """
    short, long = sorted((tensor.shape for tensor in op.inputs[:2]), key=len)
    if len(short) < 2 or len(short) == len(long):
        return
    if len(long) == 4:
        if long[0] == 1 and (len(short) == 3 or short == (1, 1)):
            return
        if short == (long[0], long[3]):
            return
    yield f"inputs of ranks {len(long)} and {len(short)}"


@rule(
    "RANK402",
    "computed matrix in a selection",
    example=Example(
        "gpu-classic",
        "SELECT_V2(bool[1, 3, 4], f32[1, 3, 4], 0.0)",
        "SELECT_V2(bool[3, 4], f32[3, 4], 0.0)",
    ),
)
def selected_matrix(op: Op) -> Iterator[str]:
    """A branch of rank 2 must be constant on the classic GPU delegate. Any other rank will do."""
    if any(branch.rank == 2 and is_computed(branch) for branch in op.inputs[1:3]):
        yield "a computed branch has rank 2"


@rule(
    "SIZE401",
    "shape of a one-hot encoding",
    example=Example(
        "gpu-classic",
        "ONE_HOT(i32[1, 3], 4, 1.0, 0.0, axis=-1)",
        "ONE_HOT(i32[2, 3], 4, 1.0, 0.0, axis=-1)",
    ),
)
def one_hot_form(op: Op) -> Iterator[str]:
    """The classic GPU delegate encodes one row of indexes, as float32 and along a last axis.

    A comparison with a constant range does the same for any shape.
    """
    shape = op["indices"].shape
    if any(size != 1 for size in shape[len(shape) > 3 : -1]):
        yield "the indexes are more than one row"
    if op.options["axis"] != -1:
        yield f"axis = {op.options['axis']} is not supported"


@rule(
    "RANK403",
    "constant in a matrix product",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        "BATCH_MATMUL(f32[1, 2, 4], const(f32[4, 3]))",
        "BATCH_MATMUL(f32[1, 2, 4], const(f32[1, 4, 3]))",
    ),
)
def constant_factor(op: Op) -> Iterator[str]:
    """The delegate accepts any BATCH_MATMUL, but builds only some, and then gives up the model.

    A constant must be on the right, and of rank 2. Such a product is also a FULLY_CONNECTED.
    """
    left, right = op.inputs
    if not is_computed(left) or not (is_computed(right) or right.rank == 2):
        yield "a constant must be the right-hand side, and of rank 2"


@rule(
    "HAZ401",
    "transposed operand of a matrix product",
    Effect.HAZARD,
    example=Example(
        "gpu-classic",
        "BATCH_MATMUL(f32[1, 4, 4], f32[1, 4, 4])",
        "BATCH_MATMUL(f32[1, 4, 4], f32[1, 4, 4], adj_y=True)",
    ),
)
def ignored_transpose(op: Op) -> Iterator[str]:
    """The classic GPU delegate never reads `adj_x` or `adj_y`, so it multiplies the wrong way.

    A TRANSPOSE before the product does what the option says.
    """
    for name in ("adj_x", "adj_y"):
        if op.options[name]:
            yield f"{name} is ignored"
