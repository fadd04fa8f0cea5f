"""Estimated times. They rank alternatives; they do not predict a device."""

from enum import StrEnum

from unseam.cost import builtin, xnnpack
from unseam.cost.work import is_weight_unpacking, multiply_adds, traffic
from unseam.ir import DType, Op
from unseam.ir.validate import OPERAND_ERRORS


class Kernel(StrEnum):
    """Whose code runs an op."""

    BUILTIN = "builtin"
    XNNPACK = "xnnpack"
    GPU = "gpu"


class Core(StrEnum):
    """The CPUs that costs are fitted to. A phone's fleet has all three of Arm's."""

    X86 = "x86"
    A53 = "cortex-a53"
    A76 = "cortex-a76"
    A710 = "cortex-a710"


# A judgement, not a measurement. The two CPU models are fitted: see benchmarks/cost_model.py.
_GPU_DISPATCH_NS = 5000
_GPU_NS_PER_MULTIPLY_ADD = 0.004
_GPU_NS_PER_BYTE = 0.04

# Published figures for one synchronisation span 0.15 to 1 ms; this is their geometric middle.
_SEAM_SYNCHRONISATION_MS = 0.4
_SEAM_BYTES_PER_MS = 8e6
_CONVERSION_BYTES_PER_MS = 8e6
_CPU_SEAM_MS = 0.00004


_PLACES = {core: place for place, core in enumerate(Core)}
_NEXT_TO_NOTHING = (1,) * len(Core)
# A signed 8-bit product's time, against that on x86. The newer cores have dot products.
_SIGNED_PRODUCTS = (1, 1, 0.3, 0.2)


def op_costs(op: Op, kernel: Kernel) -> tuple[int, ...]:
    """Nanoseconds on each `Core`, in order."""
    if is_weight_unpacking(op):
        return _NEXT_TO_NOTHING
    try:
        nanoseconds = _MODELS[kernel](op)
        if kernel is Kernel.XNNPACK and multiply_adds(op) and op.inputs[1].dtype is DType.INT8:
            return tuple(round(nanoseconds * share) for share in _SIGNED_PRODUCTS)
        return (round(nanoseconds),) * len(Core)
    except OPERAND_ERRORS:
        return _NEXT_TO_NOTHING  # the IR holds invalid ops too, and those never run


def op_nanoseconds(op: Op, kernel: Kernel, core: Core = Core.X86) -> int:
    return op_costs(op, kernel)[_PLACES[core]]


def _gpu_nanoseconds(op: Op) -> float:
    arithmetic = multiply_adds(op) * _GPU_NS_PER_MULTIPLY_ADD
    return _GPU_DISPATCH_NS + arithmetic + traffic(op) * _GPU_NS_PER_BYTE


_MODELS = {
    Kernel.BUILTIN: builtin.nanoseconds,
    Kernel.XNNPACK: xnnpack.nanoseconds,
    Kernel.GPU: _gpu_nanoseconds,
}


def seam_milliseconds(moved: int, converted: int, on_cpu: bool) -> float:
    """One hand-over between a delegate and LiteRT's own kernels, given the bytes involved."""
    if on_cpu:
        return _CPU_SEAM_MS
    return (
        _SEAM_SYNCHRONISATION_MS + moved / _SEAM_BYTES_PER_MS + converted / _CONVERSION_BYTES_PER_MS
    )
