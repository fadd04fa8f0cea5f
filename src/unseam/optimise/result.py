"""What `fix` did. The JSON output has the same fields."""

from dataclasses import dataclass, field

from unseam.partition.summary import Reason, Summary


@dataclass(frozen=True)
class Change:
    rewrite: str
    exactness: str
    count: int
    summary: str
    details: list[str]
    error: float  # the largest at one of its patches, relative to that patch's largest output


@dataclass(frozen=True)
class TargetChange:
    before: Summary
    after: Summary
    left: list[Reason]  # op numbers are those of the fixed model


@dataclass(frozen=True)
class Measurement:
    """One comparison on stock LiteRT. `error` is over the largest output, on the worst sample."""

    what: str
    engine: str
    signature: str | None
    samples: int
    error: float
    limit: float | None  # None under `approximate`, where the error is only reported
    device: str | None = None
    outcome: str | None = None  # the real delegate's placement, where its log gives it
    judged_before: str | None = None  # where it was taken inside the graph, ahead of what
    precision: str = "float32"  # or "float16", the GPU's default
    inputs: str = "drawn"  # or "yours"

    @property
    def passed(self) -> bool:
        return self.limit is None or self.error <= self.limit


@dataclass(frozen=True)
class Healed:
    """A fault of a delegate that no rewrite was waiting for."""

    ops: list[str]
    layer: str
    target: str
    fault: str  # "wrong", "float16" or "crashes" as measured; or else the code of a rule
    rewrite: str | None  # that cured it; None if the ops now stay on the CPU
    sample: str | None = None  # on which the whole model was furthest off


@dataclass(frozen=True)
class Verification:
    passed: bool
    inputs: str  # "drawn", or "yours"
    patches_checked: int
    measurements: list[Measurement]
    not_checked: list[str]
    backed_out: list[str]
    healed: list[Healed] = field(default_factory=list)


@dataclass(frozen=True)
class OptInHint:
    """What more `--allow` would reach, by target."""

    allow: list[str]
    reaches: dict[str, Summary]


@dataclass(frozen=True)
class Size:
    file_bytes: int
    peak_tensor_bytes: int | None  # estimated, for computed tensors; None if shapes are dynamic


@dataclass(frozen=True)
class NoisyLayer:
    layer: str
    ops: list[str]
    share: float  # of the quantisation noise that all layers add


@dataclass(frozen=True)
class QuantizationReport:
    activations: str
    interface: str  # "float", or "integer"
    calibration: str  # "yours", or "random"
    calibration_samples: int
    compared_samples: int
    error: float | None  # against the float model, over its largest output, on the worst sample
    layers: list[NoisyLayer]
