"""Faults that later releases have cured. Measured on 2.1.4, 2.1.6, 2.2 and 2.3."""

from collections.abc import Container, Iterator

from unseam.ir import DType, Op, opset
from unseam.targets.gpu import linking, merging, view
from unseam.targets.gpu.hazards.elementwise import lines_up
from unseam.targets.rule import Effect, Example, rule

_OLD = "gpu@2.1"
_UNREAD_TYPES = (DType.RESOURCE, DType.FLOAT64, DType.UINT16, DType.UINT64)


@rule(
    "HAZ180",
    "operands of different ranks change places",
    Effect.HAZARD,
    on="ADD MUL",
    until="2.1.6",
    example=Example(
        _OLD, "ADD(f32[1, 4, 6, 5], f32[1, 1, 6, 5])", "ADD(f32[4, 6, 5], f32[1, 1, 6, 5])"
    ),
)
def swapped_ranks(op: Op) -> Iterator[str]:
    """Where the operand of higher rank is broadcast too, the other is read on the wrong axes.

    Attention scores of rank 3 and a mask of rank 4 meet this, so language models answer wrongly.
    Give both operands rank 4.
    """
    low, high = sorted(op.inputs[:2], key=lambda tensor: tensor.rank)
    if all(map(view.is_computed, (low, high))) and low.rank < high.rank <= 4:
        is_aligned = lines_up(low.shape, view.places(low.rank), high.rank)
        if high.shape != op.output.shape and not is_aligned:
            yield f"an input of rank {low.rank} is misaligned with one of rank {high.rank}"


@rule(
    "HAZ181",
    "result lost to an elementwise reader",
    Effect.HAZARD,
    on=linking.ELEMENTWISE,
    until="2.1.6",
    example=Example(
        _OLD,
        "y = TANH(f32[1, 4, 2, 4]); return y, RELU(y), ABS(y)",
        "y = TANH(f32[1, 4, 2, 4]); return y, RELU(y)",
    ),
)
def lost_to_reader(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU runs an elementwise op inside the kernel before it, which then writes nothing else.

    But that kernel's own result is an output, or an op on the CPU reads it. With a second reader
    on the GPU, it is written.
    """
    for tensor in dict.fromkeys(t for each in op.inputs for t in (each, linking.source(each))):
        host = tensor.producer
        if host and host in delegated and merging.leaves_gpu(tensor, delegated):
            is_alone = merging.sole_reader(tensor, delegated) is op
            if is_alone and linking.can_append(op, linking.source(tensor), host):
                yield f"it runs inside the {host.type} before it, whose own result is then lost"


@rule(
    "HAZ182",
    "blocks moved in a batch",
    Effect.HAZARD,
    on="DEPTH_TO_SPACE SPACE_TO_DEPTH",
    until="2.4",
    example=Example(
        _OLD,
        "DEPTH_TO_SPACE(f32[1, 4, 4, 16], block_size=2)",
        "DEPTH_TO_SPACE(f32[2, 4, 4, 16], block_size=2)",
    ),
)
def batched_blocks(op: Op) -> Iterator[str]:
    """The kernel is wrong for a batch of images. Users report that on OpenCL it does not build."""
    if op.data.shape[0] > 1:
        yield f"a batch of {op.data.shape[0]}"


@rule(
    "HAZ183",
    "groups that do not fill four channels",
    Effect.HAZARD,
    on="CONV_2D",
    until="2.4",
    example=Example(
        _OLD,
        "CONV_2D(f32[1, 5, 7, 8], const(f32[8, 3, 3, 4]), const(f32[8]))",
        "CONV_2D(f32[1, 5, 7, 6], const(f32[6, 3, 3, 3]), const(f32[6]))",
    ),
)
def ragged_groups(op: Op) -> Iterator[str]:
    """A grouped convolution is right only if each group reads and writes a multiple of 4 channels.

    One that is really depthwise is right too. Give each group a convolution of its own.
    """
    reads = op.weights.shape[3]
    if (groups := op.data.shape[3] // reads) > 1:
        writes = op.output.shape[3] // groups
        if (reads % 4 or writes % 4) and (reads, writes) != (1, 1):
            yield f"each group reads {reads} channels and writes {writes}"


@rule(
    "HAZ184",
    "adjoint of a stored matrix",
    Effect.HAZARD,
    on="BATCH_MATMUL",
    until="2.4",
    example=Example(
        _OLD,
        "BATCH_MATMUL(f32[1, 4, 8], const(f32[8, 12]))",
        "BATCH_MATMUL(f32[1, 4, 8], const(f32[12, 8]), adj_y=True)",
    ),
)
def stored_adjoint(op: Op) -> Iterator[str]:
    """The GPU does not transpose a constant right-hand matrix. Store it transposed."""
    if op.options["adj_y"] and op.inputs[1].rank == 2 and view.is_stored(op.inputs[1]):
        yield "adj_y is ignored on a constant matrix"


@rule(
    "LOAD180",
    "adjoint with ragged columns",
    Effect.BREAKS,
    on="BATCH_MATMUL",
    until="2.1.6",
    example=Example(
        _OLD,
        "BATCH_MATMUL(f32[1, 3, 4, 8], f32[1, 3, 4, 8], adj_y=True)",
        "BATCH_MATMUL(f32[1, 3, 4, 8], f32[1, 3, 6, 8], adj_y=True)",
    ),
)
def ragged_adjoint(op: Op) -> Iterator[str]:
    """With `adj_y`, the kernel builds only for a multiple of 4 columns. Use a TRANSPOSE instead."""
    if op.options["adj_y"] and view.is_computed(op.inputs[1]) and op.output.shape[-1] % 4:
        yield f"adj_y with {op.output.shape[-1]} columns, which is no multiple of 4"


@rule(
    "LOAD181",
    "element type that CompiledModel did not read",
    Effect.FAILS,
    on=opset.BUILTINS,
    until="2.1.6",
    example=Example(_OLD, "SIGN(f32[4])", "SIGN(f64[4])"),
)
def unread_type(op: Op) -> Iterator[str]:
    """CompiledModel does not open a file with resource variables, float64, uint16 or uint64.

    Streaming models keep their state in such variables; it can be made an input and an output.
    """
    for tensor in op.tensors:
        if tensor.dtype in _UNREAD_TYPES:
            yield f"this release does not read {tensor.dtype}"
