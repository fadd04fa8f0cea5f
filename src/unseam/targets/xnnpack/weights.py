"""Stored weights, and the DEQUANTIZE and DENSIFY ops that XNNPACK runs once, as it loads them."""

from collections.abc import Iterator

from unseam.ir import DType, Op, Tensor, opset
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.xnnpack.kernels import FLOATS, SIGNED_WEIGHTS, is_hybrid

_HALF_READERS = opset.LAYERS - {"TRANSPOSE_CONV"}


def unpacks_weights(op: Op | None) -> bool:
    """Whether XNNPACK works out this op's result at load time, with no kernel."""
    if op is None or op.type not in ("DENSIFY", "DEQUANTIZE") or len(op.inputs) != 1:
        return False
    source = op.inputs[0]
    if op.type == "DENSIFY":
        is_sparse = source.is_constant and bool(source.sparsity)
        return is_sparse and (source.dtype in FLOATS or source.dtype is DType.INT8)
    is_int8 = source.dtype is DType.INT8 and source.quantization is not None
    widens = (is_int8 or source.dtype is DType.FLOAT16) and op.output.dtype is DType.FLOAT32
    return widens and not source.sparsity and is_known_at_load(source)


def is_known_at_load(tensor: Tensor) -> bool:
    return tensor.is_constant or unpacks_weights(tensor.producer)


def type_as_loaded(tensor: Tensor) -> DType:
    """Float16 weights are never widened if all their readers can take them as they are."""
    producer = tensor.producer
    stays_half = (
        producer is not None
        and unpacks_weights(producer)
        and producer.inputs[0].dtype is DType.FLOAT16
        and all(op.type in _HALF_READERS and op.inputs[0] is not tensor for op in tensor.consumers)
    )
    return DType.FLOAT16 if stays_half else tensor.dtype


@rule(
    "CONST201",
    "weights not constant",
    example=Example(
        "xnnpack",
        "FULLY_CONNECTED(f32[1, 4], DEQUANTIZE(const(f16[2, 4])))",
        "FULLY_CONNECTED(f32[1, 4], f32[2, 4])",
    ),
)
def constant_weights(op: Op) -> Iterator[str]:
    """XNNPACK packs weights, biases and slopes when it loads the model, so it must know them then.

    It sees through a DENSIFY, and through a DEQUANTIZE of float16 or int8, but through nothing
    else. Fold whatever computes them. If they really vary, BATCH_MATMUL takes two run-time
    operands, and a bias can be a separate ADD.
    """
    if not is_known_at_load(op.weights):
        yield f"the {'slope' if op.type == 'PRELU' else 'weights'} must be constant"
    bias = op.bias
    if bias and not is_known_at_load(bias):
        yield "the bias must be constant"


@rule(
    "CONST202",
    "convolution without a bias",
    example=Example(
        "xnnpack",
        "DEPTHWISE_CONV_2D(f32[1, 2, 2, 4], const(f32[1, 1, 1, 4]), const(f32[4]),"
        " depth_multiplier=1)",
        "DEPTHWISE_CONV_2D(f32[1, 2, 2, 4], const(f32[1, 1, 1, 4]), depth_multiplier=1)",
    ),
)
def bias_present(op: Op) -> Iterator[str]:
    """XNNPACK takes a convolution only if it has a bias. A constant bias of zeros will do."""
    if not op.bias:
        yield "it needs a bias"


@rule(
    "TYPE201",
    "weight type",
    example=Example(
        "xnnpack",
        "DEPTHWISE_CONV_2D(f32[1, 2, 2, 4], DEQUANTIZE(const(i8[1, 1, 1, 4](0.1))), const(f32[4]),"
        " depth_multiplier=1)",
        "DEPTHWISE_CONV_2D(f32[1, 2, 2, 4], const(i8[1, 1, 1, 4]([0.1, 0.2, 0.1, 0.2], axis=3)),"
        " const(f32[4]), depth_multiplier=1)",
    ),
)
def weight_type(op: Op) -> Iterator[str]:
    """XNNPACK has no kernel for these weights on this type of input.

    Weights normally have the type of the input. Float32 input may also meet int8 weights, except
    in a depthwise convolution, and FULLY_CONNECTED alone takes int4 and int2 weights. Int8 or
    float16 weights behind a DEQUANTIZE count as float32, and cost nothing at run time.
    Sparse weights must pass through a DENSIFY.
    """
    x, weights = op.data, op.weights
    is_narrow = op.type == "FULLY_CONNECTED" and weights.dtype in SIGNED_WEIGHTS
    fits = weights.dtype is x.dtype or is_hybrid(op) or (is_narrow and x.dtype is DType.INT8)
    if not fits:
        yield f"{weights.dtype} weights on {x.dtype} input"
    if weights.sparsity:
        yield "sparse weights"


@rule(
    "TYPE202",
    "bias type",
    example=Example(
        "xnnpack",
        "FULLY_CONNECTED(f32[1, 4], DEQUANTIZE(const(f16[2, 4])), DEQUANTIZE(const(f16[2])))",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), DEQUANTIZE(const(f16[2])))",
    ),
)
def bias_type(op: Op) -> Iterator[str]:
    """The bias must be float or int32, and no narrower than float weights.

    A float16 bias behind a DEQUANTIZE counts as float16 here. Store it as float32.
    """
    weights, bias = op.weights, op.bias
    if bias is None:
        return
    if bias.dtype not in FLOATS and bias.dtype is not DType.INT32:
        yield f"a bias of {bias.dtype} is not supported"
    elif weights.dtype in FLOATS and op.type != "TRANSPOSE_CONV":
        loaded = type_as_loaded(bias)
        if loaded is not DType.FLOAT32 and loaded is not type_as_loaded(weights):
            yield f"a bias of {loaded} with {weights.dtype} weights"


@rule(
    "TYPE203",
    "float16 bias with integer weights",
    Effect.BREAKS,
    example=Example(
        "xnnpack",
        "FULLY_CONNECTED(f32[1, 4], const(i8[2, 4](0.1)), const(f32[2]))",
        "FULLY_CONNECTED(f32[1, 4], const(i8[2, 4](0.1)), DEQUANTIZE(const(f16[2])))",
    ),
)
def hybrid_bias(op: Op) -> Iterator[str]:
    """XNNPACK accepts float input, integer weights and a float16 bias, then finds no kernel.

    It does not widen a bias that is behind a DEQUANTIZE. Store the bias as float32.
    """
    bias = op.bias
    if bias and is_hybrid(op) and type_as_loaded(bias) is DType.FLOAT16:
        yield "the bias is float16, and must be float32"
