"""What ops and seams cost. Every time here is an estimate, and must be shown as one."""

from unseam.cost.estimate import Core, Kernel, op_costs, op_nanoseconds, seam_milliseconds
from unseam.cost.work import operations

__all__ = ["Core", "Kernel", "op_costs", "op_nanoseconds", "operations", "seam_milliseconds"]
