"""Estimated times. They rank alternatives; they do not predict a device."""

from enum import StrEnum

from unseam.cost import arm, builtin, xnnpack
from unseam.ir import Op
from unseam.ir.validate import OPERAND_ERRORS
from unseam.ir.values import is_weight_unpacking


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
_NEXT_TO_NOTHING = (1,) * (len(Core) + len(arm.NS_PER_INSTRUCTION))
CPU_MODELS = {Kernel.BUILTIN: builtin.work, Kernel.XNNPACK: xnnpack.work}


def op_costs(op: Op, kernel: Kernel) -> tuple[int, ...]:
    """Nanoseconds on each `Core` in order, and then the least that each of Arm's may take.

    An edit that must lose in none of these cannot rest on a rate that is poorly known.
    """
    if is_weight_unpacking(op):
        return _NEXT_TO_NOTHING
    try:
        work = CPU_MODELS[kernel](op)
    except OPERAND_ERRORS:
        return _NEXT_TO_NOTHING  # the IR holds invalid ops too, and those never run
    busy = round(work.x86_nanoseconds), *arm.nanoseconds(work, kernel)
    return tuple(each + round(work.waiting) for each in busy) if work.waiting else busy


def op_nanoseconds(op: Op, kernel: Kernel, core: Core = Core.X86) -> int:
    return op_costs(op, kernel)[_PLACES[core]]
