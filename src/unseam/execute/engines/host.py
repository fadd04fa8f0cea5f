"""This machine's processor, as a device."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from unseam.execute.interface import Device


def litert_version() -> str:
    return f"LiteRT {version('ai-edge-litert')}"


def cpu_device(engine: str) -> Device:
    return Device("cpu", _processor(), engine, soc())


@cache
def soc() -> str:
    """Boards name their SoC last in the device tree. Other machines have none to name."""
    with suppress(OSError):
        compatible = Path("/proc/device-tree/compatible").read_text(errors="replace")
        return compatible.strip("\0").rpartition("\0")[2]
    return ""


@cache
def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine() or "CPU"
