"""The machines on which a model must be fast, and what one op takes on them."""

from dataclasses import dataclass, replace
from functools import cache

from unseam.cost import Core, Kernel, op_costs
from unseam.ir import Op
from unseam.profiles.catalogue import default_profile
from unseam.profiles.profile import Profile
from unseam.profiles.work import accelerator_work, timed_work

CPU_SHARE = 0.25
"""What the CPU's time weighs beside an accelerator's, since part of every fleet falls back."""


@dataclass(frozen=True, eq=False)
class Fleet:
    """By default, any phone: each core that costs are fitted to, and each target's usual chip."""

    device: Profile | None = None  # this one alone
    core: Core | None = None  # or this CPU alone

    def profile(self, target: str) -> Profile:
        """A target that no profile describes is priced as a GPU."""
        return self.own_profile(target) or _like_a_gpu(target)

    def own_profile(self, target: str) -> Profile | None:
        device = self.device
        if device and (target == "xnnpack" or device.accelerator(target)):
            return device
        return default_profile(target)

    def cpu_times(self, op: Op, kernel: Kernel) -> tuple[int, ...]:
        """Nanoseconds on each CPU of the fleet. The last is the one that totals are given for."""
        costs = dict(zip(Core, op_costs(op, kernel), strict=True))
        if self.core:
            return (costs[self.core],)
        cpu = (self.device or self.profile("xnnpack")).cpu
        own = round(cpu.nanoseconds(timed_work(op, kernel, costs[Core.X86])))
        return (own,) if self.device else (*costs.values(), own)

    def accelerator_time(self, op: Op, target: str) -> float:
        """In nanoseconds."""
        chip = self.profile(target).accelerator(target)
        assert chip
        return chip.nanoseconds(accelerator_work(op))


@cache
def _like_a_gpu(target: str) -> Profile:
    usual = default_profile("gpu")
    gpu = usual and usual.accelerator("gpu")
    assert usual and gpu
    return replace(usual, accelerators=(replace(gpu, targets=(target.lower(),)),))
