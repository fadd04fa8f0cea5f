"""Where a configuration's work really went, and what that means for its timings."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from unseam.benchmark.configs import Config
from unseam.benchmark.runners import BUNDLE, Seen
from unseam.execute import gpu_log


@dataclass(frozen=True)
class Delegation:
    outcome: Literal["whole", "partial", "none", "unknown"]
    words: str
    device: str | None = None
    is_software: bool = False


def delegation(config: Config, seen: Seen, log: str) -> Delegation:
    if config.launch.engine == BUNDLE:
        return in_runtime(config.backend, seen)
    if config.backend == "gpu":
        return _on_gpu(log)
    if config.backend == "builtin":
        return Delegation("none", "LiteRT's own kernels, with no delegate")
    return _in_interpreter(config, seen)


def in_runtime(backend: str, seen: Seen) -> Delegation:
    counts = Counter(each.backend for each in seen.partitions)
    words = ", ".join(f"{_partitions(count)} on {name}" for name, count in counts.items())
    devices = [each.device for each in seen.partitions if each.device.kind != "cpu"]
    name = " and ".join(dict.fromkeys(device.name for device in devices)) or None
    is_software = any(device.software for device in devices)
    there = [
        each.backend == (each.planned if backend == BUNDLE else backend) for each in seen.partitions
    ]
    if all(there):
        return Delegation("whole", words, name, is_software)
    return Delegation("partial" if any(there) else "none", words, name, is_software)


def software_warning(device: str | None) -> str:
    return (
        f"{device} is a software GPU: the CPU imitates it. Its times say nothing about any real"
        " GPU, so they get no verdict."
    )


def doubt(named: Iterable[tuple[str, Delegation]]) -> str | None:
    """Why timings on these back ends cannot be held against each other."""
    for backend, where in named:
        if where.is_software:
            return "the GPU is a software one"
        if where.outcome == "none" and backend not in ("builtin", BUNDLE):
            return f"{backend} took no op"
    return None


def _on_gpu(log: str) -> Delegation:
    seen, adapter = gpu_log.observe(log, None), gpu_log.adapter(log)
    if seen.outcome not in ("whole", "partial"):
        refused = ", ".join(dict.fromkeys(op for split in seen.splits for op in split.refused))
        cause = f"it refuses {refused}" if refused else "it declined the graph"
        words = f"the GPU took no op ({cause if adapter else 'no driver for one works here'})"
        return Delegation("none", words)
    name = (adapter or "unnamed GPU").removesuffix(gpu_log.SOFTWARE_MARK)
    is_software = (adapter or "").endswith(gpu_log.SOFTWARE_MARK)
    if not seen.splits:
        return Delegation("whole", "the GPU took every op", name, is_software)
    split = seen.splits[0]
    words = f"the GPU took {split.on_gpu:,} of {split.on_gpu + split.on_cpu:,} ops"
    if len(seen.splits) > 1:
        words += " in the first subgraph that it did not take whole"
    return Delegation("partial", words, name, is_software)


def _in_interpreter(config: Config, seen: Seen) -> Delegation:
    if seen.nodes is None:
        return Delegation("unknown", "LiteRT does not say what is delegated in this signature")
    (partitions, left), graph = seen.nodes, config.case.graph
    who = "XNNPACK" if config.backend == "xnnpack" else "the delegate"
    if not partitions:
        return Delegation("none", f"{who} took no op")
    if not left:
        return Delegation("whole", f"{who} took every op")
    taken = f"{graph.op_count - len(left):,} of {graph.op_count:,} ops"
    return Delegation("partial", f"{who} took {taken}, in {_partitions(partitions)}")


def _partitions(count: int) -> str:
    return f"{count:,} partition{'s' * (count != 1)}"
