"""What `check` finds. The JSON output has the same fields."""

from dataclasses import dataclass
from typing import Annotated

from unseam.execute.host import Host
from unseam.execute.vendors import ToolCost
from unseam.optimise.result import OptInHint
from unseam.partition.summary import OpRef, Reason, Summary
from unseam.predict.log_result import LoggedRefusal, LogReport


@dataclass
class FindingReport:
    code: str
    message: str
    effect: Annotated[str, "refused, unknown, hazard, risk, breaks or fails"]
    fixable: Annotated[bool | None, "whether `fix` clears it; None if it was not tried"]


@dataclass  # not frozen, which would double the time to make one
class OpReport:
    subgraph: int
    index: int
    type: str
    placement: Annotated[str, "delegated, refused, stranded or unknown"]
    findings: list[FindingReport]


@dataclass(frozen=True)
class SubgraphReport:
    index: int
    name: str
    partitions: int
    delegated_ops: int
    total_ops: int
    signature: Annotated[str | None, "the key of the first signature that starts here"] = None


@dataclass(frozen=True)
class SeamReport:
    after: OpRef
    to_delegate: bool
    tensors: list[str]
    bytes: int
    conversions: list[str]
    estimated_ms: float


@dataclass(frozen=True)
class LiveReport:
    """What the real delegate did, or why it could not be asked."""

    outcome: str | None
    device: str | None = None
    failure: str | None = None
    disagreements: tuple[str, ...] = ()
    unavailable: str | None = None
    host: Annotated[Host | None, "None for a vendor's compiler"] = None
    refusals: Annotated[tuple[LoggedRefusal, ...], "on a phone"] = ()
    inference_ms: Annotated[float | None, "on a phone, over a few calls"] = None
    cost: ToolCost | None = None
    cost_after_fix: ToolCost | None = None


@dataclass(frozen=True)
class TrialReport:
    """What `fix` would reach. The rewrites were applied, but not verified."""

    summary: Summary
    rewrites: dict[str, int]
    left: list[Reason]
    opt_ins: list[OptInHint]


@dataclass(frozen=True)
class CapReport:
    max_partitions: Annotated[int, "0 keeps them all"]
    delegated_ms: float


@dataclass(frozen=True)
class GainReport:
    """The time once the ops that are refused for these codes are freed."""

    codes: list[str]
    ops: int
    delegated_ms: float


@dataclass(frozen=True)
class EstimateReport:
    """One call on a device. Every figure is estimated from the device's profile."""

    device: str
    cpu_ms: Annotated[float, "without this delegate"]
    delegated_ms: float
    least_ms: float
    most_ms: float
    verdict: Annotated[str, "faster, slower or same"]
    holds: Annotated[bool, "whether the verdict is the same at both ends of the range"]
    compile_ms: float | None
    relative_energy: Annotated[float | None, "where a call without the delegate takes 1"]
    best_cap: Annotated[CapReport | None, "None if the present cap is as good"]
    best_fix: GainReport | None
    all_fixes: Annotated[GainReport | None, "None if they gain no more than the best one"]
    caveats: list[str]


@dataclass(frozen=True)
class OnChipReport:
    """The delegated partitions against the accelerator's own memory."""

    limit_bytes: int
    holds: Annotated[str, "weights or activations"]
    weight_bytes: int
    peak_activation_bytes: int
    off_chip_weight_bytes: int
    spilled_activation_bytes: int
    largest_spilled: list[str]
    traffic_bytes: Annotated[int, "in one call"]
    estimated_ms: float | None


@dataclass(frozen=True)
class TargetReport(Summary):
    upstream: str
    evidence: str
    reasons: list[Reason]
    seams: list[SeamReport]
    subgraphs: list[SubgraphReport]
    ops: list[OpReport]
    reach: Annotated[Summary | None, "what `fix` would make of it, if that was tried"] = None
    after_fix: TrialReport | None = None
    live: LiveReport | None = None
    estimate: EstimateReport | None = None
    on_chip: OnChipReport | None = None
    quantize_to: Annotated[tuple[str, ...], "the target's types, for a float model"] = ()
    source: Annotated[str | None, "the file or entry point of a declared target"] = None
    advice: Annotated[str, "what the app must do for this placement to work"] = ""


@dataclass(frozen=True)
class FlexReport:
    """A model's Select TF ops. It needs TensorFlow's runtime after `fix` only for the `needed`."""

    needed: list[OpRef]
    lowerable: Annotated[list[OpRef], "a rewrite knows their builtin form"]
    dead: Annotated[list[OpRef], "they never run, but still keep stock LiteRT from loading it"]


@dataclass(frozen=True)
class ModelReport:
    path: Annotated[str, "of a model in a container, FILE::NAME"]
    bytes: int
    targets: dict[str, TargetReport]
    flex: FlexReport | None
    notes: list[str]
    log: LogReport | None = None
    error: Annotated[str | None, "why it was not checked; it then has no targets"] = None
