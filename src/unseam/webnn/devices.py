"""One device of each class, and which of them a context's options select."""

from __future__ import annotations

from dataclasses import dataclass

from unseam.errors import UnseamError
from unseam.execute.engines import get_backend, probe

BACKENDS = {"cpu": "xnnpack", "gpu": "gpu", "npu": "npu"}


@dataclass(frozen=True)
class MLDevice:
    """The device of one class. One that is not available has `why_not` in place of a name."""

    type: str  # "cpu", "gpu" or "npu"
    backend: str
    available: bool
    name: str = ""
    software: bool = False  # an emulation, whose timings say nothing of the real thing
    why_not: str = ""


def find_device(device_type: str) -> MLDevice:
    backend = BACKENDS[device_type]
    try:
        device = probe(get_backend(backend))
    except UnseamError as error:
        return MLDevice(device_type, backend, available=False, why_not=str(error))
    return MLDevice(device_type, backend, True, str(device), device.software)


def select_type(accelerated: bool, power_preference: str) -> str:
    if not accelerated:
        return "cpu"
    return "npu" if power_preference == "low-power" else "gpu"
