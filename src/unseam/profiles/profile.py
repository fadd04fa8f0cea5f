"""A device's figures. The fields are the keys of the file format."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated

from unseam.profiles.work import Work

# Wide enough for any chip, and narrow enough that no estimate overflows or vanishes.
SMALLEST, LARGEST = 1e-6, 1e12
_VARIANT = re.compile(r"(?:-\d+)?(?:@[\d.]+)?$")  # an API level, and a release


@dataclass(frozen=True, kw_only=True)
class Processor:
    float_gmacs: Annotated[float, "billions of float multiply-adds a second"]
    int8_gmacs: Annotated[float, "the same in int8"]
    memory_gbps: Annotated[float, "gigabytes that ops read and write a second, caches included"]
    dispatch_us: Annotated[float, "the fixed cost of an op"] = 0
    builtin_speed: Annotated[float, "CPU only: LiteRT's own kernels, where an AVX2 core is 1"] = 1
    sources: Mapping[str, str] = field(default_factory=dict)  # by figure

    @cached_property
    def unit_nanoseconds(self) -> Work:
        """The time for one unit of each kind of work."""
        return Work(
            float_macs=1 / self.float_gmacs,
            int8_macs=1 / self.int8_gmacs,
            bytes=1 / self.memory_gbps,
            ops=self.dispatch_us * 1e3,
            builtin_ns=1 / self.builtin_speed,
        )

    def nanoseconds(self, work: Work) -> float:
        return float(sum(map(operator.mul, work, self.unit_nanoseconds)))

    def milliseconds(self, work: Work) -> float:
        return self.nanoseconds(work) / 1e6


@dataclass(frozen=True, kw_only=True)
class Accelerator(Processor):
    targets: tuple[str, ...]
    spread: Annotated[float, "the factor by which compute time may be off, either way"] = 1.5
    least_sync_ms: Annotated[float, "the fixed cost of one hand-over, at the least"] = 0.15
    most_sync_ms: Annotated[float, "and at the most"] = 1
    transfer_gbps: Annotated[float, "copying at a hand-over"] = 8
    conversion_gbps: Annotated[float, "changing type or layout there"] = 8
    off_chip_gbps: Annotated[float | None, "for what spills; by default, `transfer_gbps`"] = None
    on_chip_bytes: Annotated[float | None, "its own memory; by default, the target's"] = None
    compile_ms_per_op: Annotated[float | None, "at start-up"] = None
    relative_power: Annotated[float | None, "while it works, where the CPU's is 1"] = None

    @property
    def sync_ms(self) -> float:
        return math.sqrt(self.least_sync_ms * self.most_sync_ms)

    def copy_ms(self, moved: float, converted: float) -> float:
        return (moved / self.transfer_gbps + converted / self.conversion_gbps) / 1e6

    def off_chip_ms(self, moved: float) -> float:
        return moved / (self.off_chip_gbps or self.transfer_gbps) / 1e6


@dataclass(frozen=True)
class Profile:
    name: str
    title: str
    cpu: Processor
    accelerators: tuple[Accelerator, ...] = ()

    @property
    def targets(self) -> list[str]:
        return [name for accelerator in self.accelerators for name in accelerator.targets]

    def accelerator(self, target: str) -> Accelerator | None:
        """`nnapi` stands for each `nnapi-N` that has no figures of its own."""
        names = (target.lower(), family(target))
        return next((a for name in names for a in self.accelerators if name in a.targets), None)


@cache
def family(target: str) -> str:
    return _VARIANT.sub("", target.lower())
