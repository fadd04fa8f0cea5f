"""Putting generated cases to a target's rules and to the real delegate."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from conformance.cases import GENERATORS, Case
from conformance.judge import Judge
from unseam.execute import Observation
from unseam.ir import opset
from unseam.partition import Plan, mirror
from unseam.predict.observed import disagreements
from unseam.targets import Target

REQUIRED_AGREEMENT = 0.99
CASES_PER_SEED = 100_000


@dataclass
class Trial:
    case: Case
    plan: Plan
    observation: Observation
    disagreements: list[str]
    compared: bool = False  # whether the delegate's outputs were held against the CPU's
    wrong_answer: str | None = None


def shares(op_types: Sequence[str], total: int) -> Counter[str]:
    """How many cases each op gets: one each first, then in proportion to its weight."""
    turns = ((k / GENERATORS[op].weight, op) for op in op_types for k in range(total))
    return Counter(op for _, op in heapq.nsmallest(total, turns))


def trials(
    judge: Judge,
    target: Target,
    count: int,
    seed: int = 0,
    op_types: Sequence[str] = (),
    values: bool = False,
) -> Iterator[Trial]:
    """A longer run, or one of fewer ops, starts with the same cases, so they share the cache."""
    assert target.engine
    for op_type, share in sorted(shares(op_types or list(GENERATORS), count).items()):
        for case in islice(judge.runnable(op_type, seed * CASES_PER_SEED), share):
            model = case.model()
            plan, observation = mirror(model, target), judge.observe(model, target.engine)
            trial = Trial(case, plan, observation, disagreements(plan, observation))
            if (
                values
                and op_type not in opset.RANDOM
                and observation.outcome in ("whole", "partial")
            ):
                trial.compared, trial.wrong_answer = True, judge.wrong_answer(case, target.engine)
            yield trial


def agreement(results: Sequence[Trial]) -> float:
    return sum(not trial.disagreements for trial in results) / len(results)
