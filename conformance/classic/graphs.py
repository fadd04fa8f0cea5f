"""Generated graphs, put to the classic delegate."""

from collections.abc import Iterator
from itertools import islice

from conformance.cases import GENERATORS, Case
from conformance.classic.delegate import UNJUDGED, can_judge, fails_in_the_parser
from conformance.harness import CASES_PER_SEED, Trial, shares
from conformance.judge import Judge
from unseam.execute import Observation
from unseam.partition import Plan, mirror
from unseam.predict.observed import disagreements
from unseam.targets import Effect, Target
from unseam.targets.gpu_classic.table import SUPPORTED

ON_OPENGL = "gpu-classic-gl"

# Any other op is refused outright, and would only flatter the figure.
_OP_TYPES = sorted(
    (SUPPORTED & GENERATORS.keys() | {"MIXED"}) - {"DEQUANTIZE", "QUANTIZE"} - UNJUDGED
)
_AFTER_THE_PARSER = ("LOAD401", "OP402", "OP403", "TYPE403")


def cases(judge: Judge, count: int, seed: int = 0) -> Iterator[Case]:
    for op_type, share in sorted(shares(_OP_TYPES, count).items()):
        runnable = judge.runnable(op_type, seed * CASES_PER_SEED)
        yield from islice((each for each in runnable if can_judge(each.model())), share)


def trials(
    judge: Judge, target: Target, count: int, seed: int = 0, values: bool = False
) -> Iterator[Trial]:
    for case in cases(judge, count, seed):
        model = case.model()
        plan, seen = mirror(model, target.in_float32()), judge.observe(model, "gpu")
        trial = Trial(case, plan, seen, differences(plan, seen))
        if values and target.name == ON_OPENGL and seen.outcome in ("whole", "partial"):
            trial.compared, trial.wrong_answer = True, judge.wrong_answer(case, "gpu")
        yield trial


def differences(plan: Plan, seen: Observation) -> list[str]:
    """On OpenCL and Metal, what OpenGL fails at after the parser says nothing."""
    if plan.target.name == ON_OPENGL:
        return disagreements(plan, seen)
    codes = {
        finding.code
        for graph in plan.graphs.values()
        for op in graph.findings
        for finding in graph.acting(op)
        if finding.effect is Effect.BREAKS
    }
    in_the_parser = fails_in_the_parser(seen)
    if (codes.difference(_AFTER_THE_PARSER) and not in_the_parser) or (in_the_parser and not codes):
        return [f"predicted {sorted(codes) or 'that it parses'}, but: {seen.failure or 'it loads'}"]
    return [] if codes or seen.outcome == "fails" else disagreements(plan, seen)
