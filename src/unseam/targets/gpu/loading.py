"""Graphs that CompiledModel or its GPU accelerator cannot load."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.targets.gpu import view
from unseam.targets.rule import Effect, Example, rule

_FEW_ROWS = 8  # up to here the GPU uses another kernel, which loads and is wrong


@rule(
    "LOAD102",
    "variable tensor",
    Effect.FAILS,
    example=Example("gpu", "ADD(f32[4], f32[4])", "ADD(var(f32[4]), f32[4])"),
)
def variable_tensor(op: Op) -> Iterator[str]:
    """CompiledModel does not load a file with variable tensors, whichever accelerator is chosen.

    Fused LSTM, RNN and SVDF ops keep their state in them. Such an op can be written out step by
    step, either starting from zero at each call or with its state as an input and an output.
    """
    if any(tensor.is_variable for tensor in op.inputs):
        yield "CompiledModel does not load variable tensors"


@rule(
    "SIZE103",
    "empty tensor",
    Effect.BREAKS,
    example=Example("gpu", "RELU(f32[2, 1, 4])", "RELU(f32[2, 0, 4])"),
)
def empty_tensor(op: Op) -> Iterator[str]:
    """The delegate accepts a tensor with no elements, and then fails to allocate it.

    An empty input of a CONCATENATION can be left out.
    """
    data = op.inputs if op.type == "CONCATENATION" else op.inputs[:1]
    if any(0 in tensor.shape for tensor in data + op.outputs):
        yield "a tensor has no elements"


@rule(
    "RANK105",
    "quantised FULLY_CONNECTED changes the rank",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "FULLY_CONNECTED(f32[1, 9, 8], const(i8[4, 8](0.01)), keep_num_dims=True)",
        "FULLY_CONNECTED(f32[1, 9, 8], const(i8[4, 8](0.01)))",
    ),
)
def flattening_product(op: Op) -> Iterator[str]:
    """With quantised weights, the GPU leaves out the reshape that FULLY_CONNECTED implies.

    Its kernel then has an input with rows along the width and an output with rows along the batch,
    and does not compile. Reshape the input to a matrix first.
    """
    source, target = view.bhwc(op.inputs[0].shape), view.bhwc(op.output.shape)
    if view.is_integer_product(op) and source[0] == 1 and target[0] > _FEW_ROWS:
        yield f"the input has rank {op.inputs[0].rank} and the output {op.output.rank}"


@rule(
    "QUANT104",
    "dequantised constant of rank 2 or 3",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "ADD(f32[1, 1, 2, 4], DEQUANTIZE(const(i8[1, 1, 2, 4](0.1))))",
        "ADD(f32[2, 4], DEQUANTIZE(const(i8[2, 4](0.1))))",
    ),
)
def dequantised_matrix(op: Op) -> Iterator[str]:
    """The GPU stores a dequantised constant in one layout and reads it in another.

    The two agree only at rank 4, or when the first axis has size one. Weight-only quantisation
    writes this form. Dequantise the constant ahead of time, or give it to its consumer directly.
    """
    stored = op.inputs[0]
    if stored.is_constant and stored.quantization and stored.rank in (2, 3) and stored.shape[0] > 1:
        yield f"a constant of rank {stored.rank} with {stored.shape[0]} rows"
