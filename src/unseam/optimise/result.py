"""What `fix` did. The JSON output has the same fields."""

from dataclasses import dataclass, field
from typing import Annotated

from unseam.execute.host import Host
from unseam.partition.summary import Reason, Summary


@dataclass(frozen=True)
class Change:
    rewrite: str
    exactness: str
    count: int
    summary: str
    details: list[str]
    error: Annotated[float, "the largest at any of its patches, over that patch's largest output"]


@dataclass(frozen=True)
class TargetChange:
    before: Summary
    after: Summary
    left: Annotated[list[Reason], "op numbers are those of the fixed model"]


@dataclass(frozen=True)
class Measurement:
    """One comparison on stock LiteRT. `error` is over the largest output, on the worst sample."""

    what: str
    engine: str
    signature: str | None
    samples: int
    error: float
    limit: Annotated[float | None, "None under `approximate`, where the error is only reported"]
    device: str | None = None
    outcome: Annotated[str | None, "the real delegate's placement, where its log gives it"] = None
    judged_before: Annotated[str | None, "if taken inside the graph, ahead of what"] = None
    precision: Annotated[str, "float32, or float16, the GPU's default"] = "float32"
    inputs: Annotated[str, "drawn, or yours"] = "drawn"

    @property
    def passed(self) -> bool:
        return self.limit is None or self.error <= self.limit


@dataclass(frozen=True)
class Healed:
    """A fault of a delegate that no rewrite was waiting for."""

    ops: list[str]
    layer: str
    target: str
    fault: Annotated[
        str,
        "wrong, float16, crashes (measured), overflow (simulated), or a rule's code",
    ]
    rewrite: Annotated[str | None, "that cured it; None if the ops now stay on the CPU"]
    sample: Annotated[str | None, "on which the whole model was furthest off"] = None


@dataclass(frozen=True)
class Verification:
    passed: bool
    inputs: Annotated[str, "drawn, or yours"]
    patches_checked: int
    measurements: list[Measurement]
    not_checked: list[str]
    backed_out: list[str]
    healed: list[Healed] = field(default_factory=list)
    host: Host | None = None


@dataclass(frozen=True)
class OptInHint:
    """What more `--allow` would reach, by target; at `shapes`, if the file's cannot be pinned."""

    allow: list[str]
    reaches: dict[str, Summary]
    shapes: dict[str, list[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Speed:
    """One call of the first signature, estimated."""

    on: Annotated[str, "a target, or cpu"]
    device: str
    before_ms: Annotated[float | None, "None if the model does not load"]
    after_ms: float | None
    guards_ms: Annotated[float | None, "the part of it that guards against float16"] = None


@dataclass(frozen=True)
class Size:
    file_bytes: int
    peak_tensor_bytes: Annotated[int | None, "of computed tensors, estimated; None if dynamic"]


@dataclass(frozen=True)
class ExplicitState:
    """What the app now holds between calls."""

    names: Annotated[list[str], "of each pair NAME_in and NAME_out, in any signature"]
    first_input: Annotated[int, "the position in the first subgraph from which inputs are state"]
    first_output: int


@dataclass(frozen=True)
class NoisyLayer:
    layer: str
    ops: list[str]
    share: Annotated[float, "of the quantisation noise that all layers add"]


@dataclass(frozen=True)
class QuantizationReport:
    activations: str
    interface: Annotated[str, "float, or integer"]
    calibration: Annotated[str, "yours, or random"]
    calibration_samples: int
    compared_samples: int
    error: Annotated[float | None, "the worst against the float model, over its largest output"]
    layers: list[NoisyLayer]
