"""This machine's processor, as a device."""

from unseam.execute.host import processor, runtime_version, soc
from unseam.execute.interface import Device

__all__ = ["cpu_device", "litert_version", "soc"]


def litert_version() -> str:
    return f"LiteRT {runtime_version()}"


def cpu_device(engine: str) -> Device:
    return Device("cpu", processor(), engine, soc())
