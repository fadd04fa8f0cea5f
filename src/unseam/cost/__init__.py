"""What ops cost on a CPU. Every time here is an estimate, and must be shown as one."""

from unseam.cost.estimate import Core, Kernel, op_costs, op_nanoseconds
from unseam.cost.work import operations

__all__ = ["Core", "Kernel", "op_costs", "op_nanoseconds", "operations"]
