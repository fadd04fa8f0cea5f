"""Whether an edit pays, judged op by op, so that judging costs the same in any size of graph."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

from unseam.cost import Kernel
from unseam.ir import Op, opset
from unseam.ir.loops import BRANCHES, LOOPS, trip_count
from unseam.ir.undelegated import is_kept_on_cpu
from unseam.ir.values import is_weight_unpacking
from unseam.profiles.fleet import CPU_SHARE
from unseam.rewrites.rewrite import Context
from unseam.targets import Effect, Finding, Target

# Rewrites wrap an op in these to change its rank or type. They are refused until the neighbours
# have been rewritten too, and then cancel; so they must weigh far less than the op that they free.
_GLUE = opset.RESHAPES | opset.CONVERSIONS
# A reshape with one of these is kept on the CPU if it does not cancel, so it is as good as refused.
_GLUE_FAULTS = ("RANK404", "SIZE451", "HAZ451")
_OP_WEIGHT = 1000
_CALLS = LOOPS | BRANCHES | opset.names("STABLEHLO_COMPOSITE")
_FAULTS = (Effect.HAZARD, Effect.BREAKS, Effect.FAILS)


class Score(NamedTuple):
    """Lower is better. Faults outrank obstacles, and obstacles outrank time."""

    faults: int = 0  # wrong results and failures to load
    refused: tuple[int, ...] = ()  # by each accelerator, where one op can strand half the graph
    risks: int = 0
    times: tuple[int, ...] = ()  # estimated nanoseconds, with each CPU of the fleet

    @property
    def refusals(self) -> int:
        return sum(self.refused)

    @property
    def trouble(self) -> tuple[int, int]:
        return self.faults, self.refusals + self.risks

    def plus(self, other: "Score", times: int = 1) -> "Score":
        return Score(
            self.faults + times * other.faults,
            _added(self.refused, other.refused, times),
            self.risks + times * other.risks,
            _added(self.times, other.times, times),
        )

    def without(self, conceded: Sequence[int]) -> "Score":
        """With no refusals by the targets whose entries are not zero."""
        sides = zip_longest(self.refused, conceded, fillvalue=0)
        return self._replace(refused=tuple(0 if flag else each for each, flag in sides))

    def is_faster(self, other: "Score") -> bool:
        """On some machine, and slower on none."""
        gains = other.plus(self, times=-1).times
        return any(gains) and min(gains) >= 0

    def beats(self, other: "Score") -> bool:
        if self.trouble == other.trouble:
            return self.is_faster(other)
        return self.trouble < other.trouble


def _added(first: tuple[int, ...], second: tuple[int, ...], times: int) -> tuple[int, ...]:
    return tuple([a + times * b for a, b in zip_longest(first, second, fillvalue=0)])


class Verdict(NamedTuple):
    score: Score
    findings: list[Finding]
    wrong: list[Finding]  # those that count whether or not the op is worth freeing


@dataclass
class _AllBut:
    excluded: Container[Op]

    def __contains__(self, op: object) -> bool:
        return op not in self.excluded


def judge(op: Op, context: Context) -> Verdict:
    faults = risks = 0
    refusals: list[int] = []
    on_chips = on_cpu = 0.0
    everything: list[Finding] = []
    wrong: list[Finding] = []
    for target in context.targets:
        if target in context.left_behind:
            findings = target.findings(op, _AllBut(context.left_behind[target]))
        else:
            findings = target.findings(op)
        refused = _is_refused(findings)
        if findings:
            refused |= op.type == "RESHAPE" and any(each.code in _GLUE_FAULTS for each in findings)
            everything += findings
            acting = target.on_cpu or not refused
            wrong += [each for each in findings if acting or each.effect is Effect.FAILS]
            faults += any(
                finding.effect is Effect.FAILS or (finding.effect in _FAULTS and not refused)
                for finding in findings
            )
        if target.on_cpu:
            on_cpu += 1
            continue
        refusals.append(refused and (1 if _is_light(op, target) else _OP_WEIGHT))
        risks += is_at_risk(findings)
        on_cpu += CPU_SHARE + refused
        on_chips += 0 if refused else context.fleet.accelerator_time(op, target.name)
    kernel = Kernel.BUILTIN if _is_refused(context.xnnpack.findings(op)) else Kernel.XNNPACK
    cpu_times = context.fleet.cpu_times(op, kernel)
    for inner in op.subgraphs[0].ops if is_kept_on_cpu(op) else ():
        cpu_times = _added(cpu_times, context.fleet.cpu_times(inner, Kernel.BUILTIN), 1)
    times = [round(on_chips + on_cpu * each) for each in cpu_times]
    score = Score(faults, tuple(refusals), risks, tuple(times))
    if op.type in _CALLS and everything and not is_kept_on_cpu(op):
        score = score.plus(_called(op, context))
    return Verdict(score, everything, wrong)


def total(ops: Iterable[Op], context: Context) -> Score:
    return reduce(Score.plus, (judge(op, context).score for op in ops), Score())


def is_at_risk(findings: list[Finding]) -> bool:
    """Whether an op with these findings would be, if its partition were kept."""
    return any(each.effect is Effect.RISK for each in findings) and not _is_refused(findings)


def _is_refused(findings: list[Finding]) -> bool:
    return any(finding.effect.is_refusal for finding in findings)


def _is_light(op: Op, target: Target) -> bool:
    """Glue is light only where some form of it is taken. Elsewhere it is a seam like any other."""
    if op.type in opset.RESHAPES:
        return not target.lacks("RESHAPE")
    if op.type in _GLUE and not is_weight_unpacking(op):
        return not (target.lacks("QUANTIZE") or target.integers)
    return is_weight_unpacking(op)


def _called(op: Op, context: Context) -> Score:
    """What a call runs, so that it compares with the same ops put in its place."""
    scores = [total(graph.ops, context) for graph in op.subgraphs]
    if op.type in LOOPS:
        return Score().plus(reduce(Score.plus, scores), times=trip_count(op) or 1)
    return max(scores, default=Score())
