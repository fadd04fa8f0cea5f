"""Estimated times. They rank alternatives; they do not predict a device."""

from enum import StrEnum

from unseam.cost import builtin, xnnpack
from unseam.cost.work import is_weight_unpacking, multiply_adds
from unseam.ir import DType, Op
from unseam.ir.validate import OPERAND_ERRORS


class Kernel(StrEnum):
    """Whose code runs an op."""

    BUILTIN = "builtin"
    XNNPACK = "xnnpack"


class Core(StrEnum):
    """The CPUs that costs are fitted to. A phone's fleet has all three of Arm's."""

    X86 = "x86"
    A53 = "cortex-a53"
    A76 = "cortex-a76"
    A710 = "cortex-a710"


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


_MODELS = {
    Kernel.BUILTIN: builtin.nanoseconds,
    Kernel.XNNPACK: xnnpack.nanoseconds,
}
