"""Estimated times. They rank alternatives; they do not predict a device."""

from enum import StrEnum

from unseam.cost.work import elements, is_weight_unpacking, multiply_adds, traffic
from unseam.ir import Op, opset


class Kernel(StrEnum):
    """Whose code runs an op."""

    BUILTIN = "builtin"
    XNNPACK = "xnnpack"
    GPU = "gpu"


# Fixed cost in ns, ns per multiply-add, ns per byte.
_RATES = {
    Kernel.BUILTIN: (300, 0.05, 0.05),
    Kernel.XNNPACK: (60, 0.02, 0.02),
    Kernel.GPU: (5000, 0.004, 0.04),
}
_BUILTIN_NS_PER_ELEMENT = {False: 1.5, True: 6.0}  # by whether the op is quantised
_BUILTIN_CONV_3D_SLOWDOWN = 2

# Published figures for one synchronisation span 0.15 to 1 ms; this is their geometric middle.
_SEAM_SYNCHRONISATION_MS = 0.4
_SEAM_BYTES_PER_MS = 8e6
_CONVERSION_BYTES_PER_MS = 8e6
_CPU_SEAM_MS = 0.001


def op_nanoseconds(op: Op, kernel: Kernel) -> int:
    fixed, per_multiply_add, per_byte = _RATES[kernel]
    if is_weight_unpacking(op):
        return 1
    if op.type in opset.RESHAPES and kernel is not Kernel.GPU:
        return fixed
    arithmetic = multiply_adds(op) * per_multiply_add
    if kernel is Kernel.BUILTIN:
        quantised = any(tensor.quantization for tensor in op.outputs)
        arithmetic *= _BUILTIN_CONV_3D_SLOWDOWN if op.type == "CONV_3D" else 1
        arithmetic = arithmetic or elements(op) * _BUILTIN_NS_PER_ELEMENT[quantised]
    return round(fixed + arithmetic + traffic(op) * per_byte)


def seam_milliseconds(moved: int, converted: int, on_cpu: bool) -> float:
    """One hand-over between a delegate and LiteRT's own kernels, given the bytes involved."""
    if on_cpu:
        return _CPU_SEAM_MS
    return (
        _SEAM_SYNCHRONISATION_MS + moved / _SEAM_BYTES_PER_MS + converted / _CONVERSION_BYTES_PER_MS
    )
