"""What `bench` measured. No time here is an estimate."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from unseam.display import Displayable
from unseam.execute.host import Host

Verdict = Literal["faster", "slower", "same", "withheld"]
OpMethod = Literal["profiler", "one by one"]


@dataclass(frozen=True)
class Latency:
    """Steady state. Each percentile is a call that really took so long."""

    calls: int
    mean_ms: float
    min_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float
    max_ms: float
    samples_ms: Annotated[list[float], "in the order of the calls, thinned evenly to at most 1,000"]


@dataclass(frozen=True)
class ColdStart:
    """One start, in a process that had only imported LiteRT."""

    load_ms: Annotated[float, "reading the file"]
    compile_ms: Annotated[float, "applying delegates and allocating"]
    first_call_ms: float
    peak_memory_bytes: Annotated[int, "the most that the process held, through a few calls"]
    idle_memory_bytes: Annotated[int, "what it held before it read the file"]


@dataclass(frozen=True)
class PartitionTime:
    index: int
    backend: str
    ops: int
    ms: Annotated[float | None, "for each call; None unless profiling was asked for"]


@dataclass(frozen=True)
class OpTime:
    subgraph: int
    index: Annotated[int | None, "in the file; None for a kernel that a delegate made"]
    type: str
    name: str
    backend: str
    ms: Annotated[float, "for each call of the model"]
    share: float
    partition: Annotated[int, "in a bundle, `index` counts within it"] = 0


@dataclass(frozen=True)
class Measurement:
    """One file, run one way."""

    label: Annotated[str, "unique in a result"]
    model: str
    runtime: Annotated[Literal["litert", "unseam"], "stock LiteRT, or Unseam's runtime"]
    backend: Annotated[str, "what was asked for"]
    device: Annotated[str | None, "an accelerator's name"]
    is_software: Annotated[bool, "the CPU imitates the accelerator, so its times mean nothing"]
    is_delegated: Annotated[bool, "False if what was asked for took no op"]
    threads: int
    signature: str | None
    input_shapes: dict[str, list[int]]
    cold_start: ColdStart
    latency: Latency
    under_load: Latency | None
    partitions: Annotated[list[PartitionTime], "empty where the runtime does not tell"]
    ops: list[OpTime]
    op_method: OpMethod | None
    notes: list[str]
    outcome: Literal["whole", "partial", "none", "unknown"] = "unknown"
    placement: Annotated[str, "what the delegate took, in words"] = ""


@dataclass(frozen=True)
class Comparison:
    """Two measurements whose calls took turns."""

    baseline: Annotated[str, "a label"]
    candidate: str
    ratio: Annotated[float, "the candidate's time over the baseline's"]
    low: Annotated[float | None, "the 95% confidence interval; None if there were too few calls"]
    high: float | None
    verdict: Annotated[Verdict, "of the candidate"]
    summary: Annotated[str, "the verdict as a sentence"]


@dataclass(frozen=True)
class SweepPoint:
    cap: Annotated[int | None, "0 delegates nothing, and None is no cap"]
    partitions: int
    delegated_ops: int
    latency: Latency
    comparison: Annotated[Comparison | None, "with the point that delegates nothing"]


@dataclass(frozen=True)
class Sweep:
    """Latency as the delegate may keep more partitions."""

    model: str
    backend: str
    ops: int
    method: str
    points: list[SweepPoint]


@dataclass(frozen=True)
class TokenRate:
    """Of a model that generates. Figures are medians."""

    model: str
    runtime: Annotated[str, "LiteRT-LM, or LiteRT, which copies the cache in and out at each call"]
    backend: str
    is_software: bool
    threads: int
    prompt_tokens: int
    rounds: int
    first_token_ms: float
    tokens_per_second: Annotated[float, "in decoding"]


@dataclass(frozen=True)
class BenchResult(Displayable):
    machine: str
    litert_version: str
    cores: Annotated[list[int] | None, "pinned to these"]
    competing_load: Annotated[int, "busy processes"]
    measurements: list[Measurement]
    comparisons: list[Comparison] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    trace: str | None = None
    host: Host | None = None
    generation: list[TokenRate] = field(default_factory=list)
