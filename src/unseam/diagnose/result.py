"""What `verify` found. Plain data, from which every report is made.

An `error` is the largest difference over the largest expected magnitude, or for plain integers the
share of elements that differ. It is infinite where only one side has a NaN or an infinity.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from unseam.display import Displayable
from unseam.execute.protocol import Placed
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
    worst_sample: str  # a file's name, or a number
    varies: bool = True  # one that is the same on every sample has not been tested


@dataclass
class Metric:
    """A measure of the task. Without labels, the reference's answers stand for them."""

    name: str  # top1, top5 and so on, map, iou, cosine or flips
    output: str
    against: Literal["labels", "reference"]
    value: float
    reference: float | None = None  # the reference's own score, against labels
    limit: float | None = None  # of a gate: the least that passes, or for flips the most
    passed: bool = True


@dataclass
class OpError:
    """One point of error by depth: how far an op's outputs are from the reference's."""

    op: OpRef
    layer: str
    depth: int  # ops on the longest path from an input, itself included
    error: float  # with all that it inherited
    own_error: float | None = None  # on the same inputs; at most 1e9; None if not measured


@dataclass
class Reproducer:
    """A small model that is wrong by itself. The paths are None if nothing was written."""

    op_count: int
    needs_its_input: bool  # right on random inputs
    path: str | None = None
    input_path: str | None = None  # an .npz, which `--samples` takes
    reference_path: str | None = None  # of two models, the same part of the first


@dataclass
class Fault:
    """The first op that goes wrong. Of two models, ops are numbered as in the second."""

    op: OpRef
    layer: str
    error: float  # of the reproducer, given the reference's values
    limit: float
    together_with: list[OpRef]  # ops without which it is right
    rules: list[str]  # codes of known hazards that match; the search does not use them
    reproducer: Reproducer


@dataclass
class Overflow:
    op: OpRef
    layer: str
    where: Literal["input", "constant", "accumulator", "output"]
    peak: float  # the magnitude reached in float32; float16 ends at 65,504


@dataclass
class Float16:
    """What float16 arithmetic would do. Simulated on the CPU, never measured on a GPU."""

    samples: int
    error: float  # at the outputs
    overflows: list[Overflow]
    drift: list[OpError]
    simulated: bool = True


@dataclass
class SignatureResult:
    signature: str | None
    inputs: Literal["drawn", "yours"]
    samples: int
    verdict: Verdict
    placed: Placed
    limit: float
    error: float | None = None  # the worst over outputs and samples; None if nothing ran
    why_not_run: str | None = None
    judged_before: str | None = None  # ops such as ARG_MAX, ahead of which `error` was taken
    outputs: list[OutputError] = field(default_factory=list)
    metrics: list[Metric] = field(default_factory=list)
    depth: list[OpError] = field(default_factory=list)  # in execution order
    fault: Fault | None = None
    grows_at: OpRef | None = None  # for `rounding`, the first op past the usual limit
    repeatable: bool | None = None  # the same bits on further runs, and after loading again
    float16: Float16 | None = None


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
    failures: list[str] = field(default_factory=list)  # why it did not pass
    warnings: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
