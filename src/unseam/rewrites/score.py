"""Whether an edit pays, judged op by op, so that judging costs the same in any size of graph."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from unseam.cost import Kernel, op_nanoseconds
from unseam.cost.work import is_weight_unpacking
from unseam.ir import Op, opset
from unseam.ir.loops import BRANCHES, LOOPS, trip_count
from unseam.ir.undelegated import is_kept_on_cpu
from unseam.rewrites.rewrite import LeftBehind
from unseam.targets import Effect, Finding, Target

# Rewrites wrap an op in these to change its rank or type. They are refused until the neighbours
# have been rewritten too, and then cancel; so they must weigh far less than the op that they free.
_GLUE = opset.RESHAPES | opset.CONVERSIONS
_OP_WEIGHT = 1000
_CALLS = LOOPS | BRANCHES | opset.names("STABLEHLO_COMPOSITE")
_FAULTS = (Effect.HAZARD, Effect.BREAKS, Effect.FAILS)


class Score(NamedTuple):
    """Lower is better, and each field outranks the next."""

    faults: int = 0  # wrong results and failures to load
    refusals: int = 0  # by accelerators, where one refusal can strand half the graph
    nanoseconds: int = 0  # estimated

    def plus(self, other: "Score", times: int = 1) -> "Score":
        return Score(
            self.faults + times * other.faults,
            self.refusals + times * other.refusals,
            self.nanoseconds + times * other.nanoseconds,
        )


class Verdict(NamedTuple):
    score: Score
    findings: list[Finding]


@dataclass
class _AllBut:
    excluded: Container[Op]

    def __contains__(self, op: object) -> bool:
        return op not in self.excluded


def judge(op: Op, targets: Sequence[Target], left_behind: LeftBehind | None = None) -> Verdict:
    faults = refusals = nanoseconds = 0
    everything: list[Finding] = []
    for target in targets:
        if left_behind and target in left_behind:
            findings = target.findings(op, _AllBut(left_behind[target]))
        else:
            findings = target.findings(op)
        everything += findings
        refused = any(finding.effect in (Effect.REFUSED, Effect.UNKNOWN) for finding in findings)
        faults += any(
            finding.effect is Effect.FAILS or (finding.effect in _FAULTS and not refused)
            for finding in findings
        )
        if target.on_cpu:
            nanoseconds += op_nanoseconds(op, Kernel.BUILTIN if refused else Kernel.XNNPACK)
        else:
            nanoseconds += op_nanoseconds(op, Kernel.GPU)
            refusals += refused * (1 if _is_light(op, target) else _OP_WEIGHT)
            refusals += any(finding.effect is Effect.RISK for finding in findings)
    score = Score(faults, refusals, nanoseconds)
    if op.type in _CALLS and everything and not is_kept_on_cpu(op):
        score = score.plus(_called(op, targets))
    return Verdict(score, everything)


def _is_light(op: Op, target: Target) -> bool:
    """Glue is light only where some form of it is taken. Elsewhere it is a seam like any other."""
    if op.type in opset.RESHAPES:
        return not target.lacks("RESHAPE")
    if op.type in _GLUE and not is_weight_unpacking(op):
        return not (target.lacks("QUANTIZE") or target.integers)
    return is_weight_unpacking(op)


def _called(op: Op, targets: Sequence[Target]) -> Score:
    """What a call runs, so that it compares with the same ops put in its place."""
    scores = [
        reduce(Score.plus, (judge(inner, targets).score for inner in graph.ops), Score())
        for graph in op.subgraphs
    ]
    if op.type in LOOPS:
        return Score().plus(reduce(Score.plus, scores), times=trip_count(op) or 1)
    return max(scores, default=Score())
