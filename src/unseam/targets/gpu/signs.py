"""What the ops just before a tensor prove about its sign."""

from unseam.ir import Tensor, opset
from unseam.ir.values import real_range

_NEVER_NEGATIVE = opset.names(
    "ABS EXP LOGISTIC RELU RELU6 RELU_0_TO_1 RSQRT SOFTMAX SQRT SQUARE SQUARED_DIFFERENCE"
)
_KEEP_SIGN = opset.names(
    "AVERAGE_POOL_2D MAX_POOL_2D MEAN PAD RESHAPE SLICE STRIDED_SLICE SUM TRANSPOSE"
)


def is_non_negative(tensor: Tensor, depth: int = 3) -> bool:
    """False means only that there is no proof within `depth` ops."""
    if tensor.quantization and tensor.quantization.per_tensor and real_range(tensor)[0] >= 0:
        return True
    producer = tensor.producer
    if producer is None or not depth:
        return False
    if producer.type in _NEVER_NEGATIVE or producer.activation in ("RELU", "RELU6"):
        return True
    if producer.type == "CONCATENATION":
        return all(is_non_negative(part, depth - 1) for part in producer.inputs)
    return producer.type in _KEEP_SIGN and is_non_negative(producer.inputs[0], depth - 1)
