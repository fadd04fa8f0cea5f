"""What `verify` found. Plain data, from which every report is made.

An `error` is the largest difference over the largest expected magnitude, or for plain integers the
share of elements that differ. It is infinite where only one side has a NaN or an infinity.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeAlias

from unseam.display import Displayable
from unseam.execute.host import Host
from unseam.execute.protocol import Placed, Run
from unseam.execute.stand_in import NO_STAND_IN
from unseam.partition.summary import OpRef

Verdict: TypeAlias = Literal[
    "identical", "close", "rounding", "fault", "differs", "not_tested", "not_run"
]
"""`identical`: the same bits. `close`: within the usual limit. `rounding`: past it, by no more than
rounding explains. `fault`: an op is wrong. `differs`: past the limit, and no cause was found.
`not_tested`: no output ever varied. `not_run`: the back end did not load the model, or left all of
it to the CPU."""


@dataclass
class OutputError:
    name: str
    error: float
    worst_sample: Annotated[str, "a file's name, or a number"]
    varies: Annotated[bool, "one that is the same on every sample has not been tested"] = True


@dataclass
class Metric:
    """A measure of the task. Without labels, the reference's answers stand for them."""

    name: Annotated[str, "top1, top5 and so on, map, iou, cosine or flips"]
    output: str
    against: Literal["labels", "reference"]
    value: float
    reference: Annotated[float | None, "the reference's own score, against labels"] = None
    limit: Annotated[float | None, "of a gate: the least that passes, or for flips the most"] = None
    passed: bool = True


@dataclass
class OpError:
    """One point of error by depth: how far an op's outputs are from the reference's."""

    op: OpRef
    layer: str
    depth: Annotated[int, "ops on the longest path from an input, itself included"]
    error: Annotated[float, "with all that it inherited"]
    own_error: Annotated[float | None, "on the same inputs; at most 1e9; None if untried"] = None


@dataclass
class Reproducer:
    """A small model that is wrong by itself. The paths are None if nothing was written."""

    op_count: int
    needs_its_input: Annotated[bool, "right on random inputs"]
    path: str | None = None
    input_path: Annotated[str | None, "an .npz, which `--samples` takes"] = None
    reference_path: Annotated[str | None, "of two models, the same part of the first"] = None


@dataclass
class Fault:
    """The first op that goes wrong. Of two models, ops are numbered as in the second."""

    op: OpRef
    layer: str
    error: Annotated[float, "of the reproducer, given the reference's values"]
    limit: float
    together_with: Annotated[list[OpRef], "ops without which it is right"]
    rules: Annotated[list[str], "codes of known hazards that match; the search does not use them"]
    reproducer: Reproducer


@dataclass
class Overflow:
    op: OpRef
    layer: str
    where: Literal["input", "constant", "accumulator", "output"]
    peak: Annotated[float, "the magnitude reached in float32; float16 ends at 65,504"]


@dataclass
class Float16:
    """What float16 arithmetic would do. Simulated on the CPU, never measured on a GPU."""

    samples: int
    error: Annotated[float, "at the outputs"]
    overflows: list[Overflow]
    drift: list[OpError]
    simulated: bool = True


@dataclass(frozen=True)
class MeasuredFloat16:
    """Real float16 arithmetic, against the reference."""

    samples: int
    error: Annotated[float | None, "the worst where both are finite, over the largest output"]
    ruined_on: Annotated[str | None, "a sample whose finite answer became NaN or infinite"]
    failure: Annotated[str | None, "why it did not run"] = None
    engine: Annotated[str, "gpu16, gpu16-buffers or xnnpack16; the worst that was run"] = "gpu16"


@dataclass
class SignatureResult:
    signature: str | None
    inputs: Literal["drawn", "yours", "generated"]
    samples: int
    verdict: Verdict
    placed: Placed
    limit: float
    error: Annotated[float | None, "the worst over outputs and samples; None if nothing ran"] = None
    why_not_run: str | None = None
    judged_before: Annotated[str | None, "the ops ahead of which `error` was taken"] = None
    outputs: list[OutputError] = field(default_factory=list)
    metrics: list[Metric] = field(default_factory=list)
    depth: Annotated[list[OpError], "in execution order"] = field(default_factory=list)
    fault: Fault | None = None
    grows_at: Annotated[OpRef | None, "for `rounding`, the first op past the usual limit"] = None
    repeatable: Annotated[bool | None, "the same bits on further runs and loads"] = None
    float16: Float16 | None = None
    measured_float16: MeasuredFloat16 | None = None
    model: Annotated[str | None, "its name, if it is in a container"] = None
    harm_in_float16: Annotated[str | None, "an overflow or a NaN that fails the model"] = None
    backend: Annotated[str | None, "xnnpack, where LiteRT-LM has judged the GPU"] = None


@dataclass
class Continuation:
    """What each side chooses after a prompt. Without a tokenizer, texts are token numbers."""

    prompt: str
    expected: str
    actual: str
    first_divergence: Annotated[int | None, "how many tokens the two share; None if all"]
    margin: Annotated[float | None, "there, the log of the reference's odds for its own token"]


@dataclass
class Generated:
    """Sequences with the cache fed back, against the original on the CPU.

    `error` is the largest change of a log-probability, over the largest logit.
    """

    runtime: Annotated[str, "LiteRT or LiteRT-LM"]
    engine: str
    precision: str
    length: Annotated[int, "of the longest sequence"]
    tokens: Annotated[int, "chosen by both sides after the same history"] = 0
    agreement: Annotated[float, "the share of them that are the same"] = 0.0
    divergence: Annotated[float | None, "mean KL, in nats; None without finite logits"] = None
    error: float = 0.0
    limit: float = 0.0
    continuations: list[Continuation] = field(default_factory=list)
    why_not_run: str | None = None

    @property
    def passed(self) -> bool:
        return self.why_not_run is None and self.error <= self.limit

    @property
    def is_untestable(self) -> bool:
        """For a reason that is this machine's, and not the model's."""
        return Run(failure=self.why_not_run).timed_out or NO_STAND_IN in (self.why_not_run or "")

    @property
    def has_text(self) -> bool:
        return self.runtime != "LiteRT"

    @property
    def where(self) -> str:
        device = f"the GPU in {self.precision}" if self.engine == "gpu" else self.engine
        return f"in {self.runtime} on {device}"


@dataclass
class VerifyResult(Displayable):
    """`other`, or else `model`, on `backend`, against `model` on `reference`."""

    model: str
    other: str | None
    backend: str
    reference: str
    device: str
    passed: bool
    signatures: list[SignatureResult]
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    host: Host | None = None
    generation: list[Generated] = field(default_factory=list)
