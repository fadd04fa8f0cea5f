"""The machine that this process runs on: its runtime, processor, cores and memory."""

import os
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Annotated

_RUNTIMES = {"ai_edge_litert": "LiteRT", "tflite_runtime": "tflite-runtime"}


@dataclass(frozen=True)
class Host:
    """Where models were run."""

    runtime: Annotated[str, "LiteRT or tflite-runtime"]
    version: str
    processor: str
    architecture: Annotated[str, "such as x86_64 or aarch64"]

    def __str__(self) -> str:
        where = dict.fromkeys([self.processor, self.architecture])
        return f"{self.runtime} {self.version} ({', '.join(where)})"


def describe() -> tuple[str, str, str, str]:
    """The fields of `Host`."""
    return _RUNTIMES[_package()], runtime_version(), processor(), platform.machine()


def interpreter_module() -> ModuleType:
    return import_module(f"{_package()}.interpreter")


@cache
def runtime_version() -> str:
    from importlib import metadata

    try:
        return metadata.version(_package())
    except metadata.PackageNotFoundError:  # a nightly build, or one that was copied into place
        return str(import_module(_package()).__version__)


@cache
def _package() -> str:
    for name in filter(find_spec, _RUNTIMES):
        return name
    raise ImportError("it has neither ai-edge-litert nor tflite-runtime")


@cache
def soc() -> str:
    """Boards name their SoC last in the device tree. Other machines have none to name."""
    with suppress(OSError):
        compatible = Path("/proc/device-tree/compatible").read_text(errors="replace")
        return compatible.strip("\0").rpartition("\0")[2]
    return ""


@cache
def processor() -> str:
    named = _field("/proc/cpuinfo", "model name") or soc()
    return named or platform.processor() or platform.machine() or "CPU"


def pin(cores: Sequence[int] | None, pid: int | None = None) -> None:
    """Threads that start later inherit this, so it comes before any model is loaded."""
    if cores and sys.platform == "linux":
        if not set(cores) <= (usable := os.sched_getaffinity(0)):
            raise ValueError(f"cannot pin to the cores {cores}; it may use {sorted(usable)}")
        os.sched_setaffinity(pid or 0, cores)
    elif cores:
        import_module("psutil").Process(pid).cpu_affinity(list(cores))


def resident_bytes() -> tuple[int, int]:
    """Now, and the system's own high-water mark, which misses no spike as sampling would."""
    if sys.platform == "win32":
        memory = import_module("psutil").Process().memory_info()
        return memory.rss, memory.peak_wset
    # On Linux, `getrusage` counts what the parent held at the fork.
    now, peak = (_field("/proc/self/status", name) for name in ("VmRSS", "VmHWM"))
    if now and peak:
        return int(now.split()[0]) * 1024, int(peak.split()[0]) * 1024
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return most, most


def _field(path: str, name: str) -> str:
    with suppress(OSError), Path(path).open(errors="replace") as lines:
        for line in lines:
            if line.startswith(name):
                return line.partition(":")[2].strip()
    return ""
