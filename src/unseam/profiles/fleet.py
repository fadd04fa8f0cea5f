"""The machines on which a model must be fast, and what one op takes on them."""

import platform
from dataclasses import dataclass, replace
from functools import cache

from unseam.cost import Core, Kernel, op_costs, op_nanoseconds
from unseam.ir import Op
from unseam.profiles.catalogue import default_profile
from unseam.profiles.profile import Profile, family
from unseam.profiles.work import accelerator_work, cpu_work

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
        if device and (family(target) == "xnnpack" or device.accelerator(target)):
            return device
        return default_profile(target)

    def cpu_times(self, op: Op, kernel: Kernel) -> tuple[int, ...]:
        """Nanoseconds on each CPU of the fleet. An edit for speed must lose on none."""
        return (self.cpu_time(op, kernel),) if self.core or self.device else op_costs(op, kernel)

    def cpu_time(self, op: Op, kernel: Kernel) -> int:
        """Nanoseconds on the one CPU that totals are given for."""
        if self.core:
            return op_nanoseconds(op, kernel, self.core)
        return round(self.profile("xnnpack").cpu.nanoseconds(cpu_work(op, kernel)))

    def accelerator_time(self, op: Op, target: str) -> float:
        """In nanoseconds."""
        chip = self.profile(target).accelerator(target)
        assert chip
        return chip.nanoseconds(accelerator_work(op))


def this_core(architecture: str = "") -> Core:
    """The fitted CPU that is most like this machine's, or like one of that architecture."""
    is_arm = (architecture or platform.machine()).lower().startswith(("aarch", "arm"))
    return Core.A710 if is_arm else Core.X86


@cache
def _like_a_gpu(target: str) -> Profile:
    usual = default_profile("gpu")
    gpu = usual and usual.accelerator("gpu")
    assert usual and gpu
    return replace(usual, accelerators=(replace(gpu, targets=(target.lower(),)),))
