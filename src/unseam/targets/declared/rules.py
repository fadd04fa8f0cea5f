"""Rules that only target files use. Each example names the setting under which it holds."""

from collections.abc import Collection, Iterator

from unseam.ir import Op, Quantization, Tensor, same_quantization
from unseam.ir.values import stored_source
from unseam.targets.rule import Effect, Example, rule

SCALES = ("per-tensor", "per-axis", "blockwise")
ROLES = ("weights", "activations")


def _computed(op: Op) -> list[Tensor]:
    return [tensor for tensor in op.tensors if not stored_source(tensor)]


def _weights(op: Op) -> list[Tensor]:
    return [source for tensor in op.inputs if (source := stored_source(tensor))]


def _example(setting: str, accepted: str, refused: str) -> Example:
    return Example(f"a target file with {setting}", accepted, refused)


@rule(
    "OP051",
    "op not known",
    Effect.UNKNOWN,
    example=_example('ops.unknown = ["ABS"]', "RELU(f32[4])", "ABS(f32[4])"),
)
def unknown_op(op: Op) -> Iterator[str]:
    """The target's file does not know whether the chip takes this op. It is counted on the CPU."""
    yield "the target's file does not say whether it runs"


@rule(
    "SIZE051",
    "dimension too long",
    example=_example("limits.max_dimension = 8", "RELU(f32[2, 8])", "RELU(f32[1, 9])"),
)
def max_dimension(op: Op, *, limit: int) -> Iterator[str]:
    """A computed tensor is longer, along one axis, than the chip can address."""
    longest = max((size for tensor in _computed(op) for size in tensor.shape), default=0)
    if longest > limit:
        yield f"a dimension of {longest:,}, limit {limit:,}"


@rule(
    "SIZE052",
    "tensor too large",
    example=_example("limits.max_elements = 8", "RELU(f32[2, 4])", "RELU(f32[3, 3])"),
)
def max_elements(op: Op, *, limit: int) -> Iterator[str]:
    """A computed tensor has more elements than the chip can hold."""
    largest = max((tensor.size for tensor in _computed(op)), default=0)
    if largest > limit:
        yield f"{largest:,} elements, limit {limit:,}"


@rule(
    "QUANT051",
    "scales of the weights",
    example=_example(
        'limits.weight_scales = ["per-tensor"]',
        "FULLY_CONNECTED(f32[1, 3], const(i8[2, 3](0.1)))",
        "FULLY_CONNECTED(f32[1, 3], const(i8[2, 3]([0.1, 0.2], axis=0)))",
    ),
)
def weight_scales(op: Op, *, allowed: Collection[str]) -> Iterator[str]:
    """The chip does not take weights with a scale for each tensor, channel or block, as here."""
    for tensor in _weights(op):
        if tensor.quantization and (kind := _scales(tensor.quantization)) not in allowed:
            yield f"{kind} weights are not supported"


def _scales(quantization: Quantization) -> str:
    if quantization.scheme:
        return "blockwise"
    return "per-axis" if quantization.per_axis else "per-tensor"


@rule(
    "QUANT052",
    "zero point",
    example=_example(
        'limits.symmetric = ["activations"]', "RELU(i8[4](0.1, 0))", "RELU(i8[4](0.1, 5))"
    ),
)
def zero_point(op: Op, *, symmetric: Collection[str]) -> Iterator[str]:
    """The chip needs a zero point of 0 for its weights, its activations or both."""
    for role in symmetric:
        tensors = _weights(op) if role == "weights" else _computed(op)
        if any(tensor.quantization and tensor.quantization.zero_point.any() for tensor in tensors):
            yield f"the {role} have a zero point"


@rule(
    "QUANT053",
    "scales differ",
    example=_example(
        "limits.same_scale = true",
        "RELU(i8[4](0.1), out=i8[4](0.1))",
        "RELU(i8[4](0.1), out=i8[4](0.2))",
    ),
)
def rescaling(op: Op) -> Iterator[str]:
    """The chip cannot rescale in this op, so its activations need one scale and zero point."""
    found = [tensor.quantization for tensor in _computed(op) if tensor.quantization]
    if not all(same_quantization(found[0], other) for other in found[1:]):
        yield "the inputs and the output are quantised differently"
