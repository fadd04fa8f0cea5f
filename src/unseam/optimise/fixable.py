"""Which findings a rewrite names. Only running the rewrites shows what they really reach."""

from collections.abc import Callable
from functools import cache

from unseam.ir import ABSENT, Op
from unseam.ir.undelegated import is_kept_on_cpu
from unseam.partition import Plan
from unseam.rewrites import all_rewrites
from unseam.rewrites.editor import is_pure
from unseam.rewrites.rewrite import Rewrite

_SYMPTOM = "PART"  # findings that only follow from the refusal of other ops


@cache
def rewrites_naming(op_type: str, code: str) -> list[Rewrite]:
    return [r for r in all_rewrites() if r.covers(op_type) and r.names(code)]


def fixability(plan: Plan) -> Callable[[Op, str], bool]:
    """A test of an op's finding, by its code."""
    findings = {op: found for graph in plan.graphs.values() for op, found in graph.findings.items()}
    constant = _constant_ops(plan) if findings else set()

    def is_named(op: Op, code: str) -> bool:
        if is_kept_on_cpu(op):
            return False
        return op in constant or any(r.knows(op) for r in rewrites_naming(op.type, code))

    causes_go = all(
        finding.code.startswith(_SYMPTOM) or is_named(op, finding.code)
        for op, found in findings.items()
        for finding in found
    )
    return lambda op, code: causes_go if code.startswith(_SYMPTOM) else is_named(op, code)


def _constant_ops(plan: Plan) -> set[Op]:
    """The ops that fold away, whatever is wrong with them."""
    constant: set[Op] = set()
    for graph in plan.graphs:
        for op in graph.ops:
            known = all(t.producer in constant or t.is_constant or t is ABSENT for t in op.inputs)
            if known and is_pure(op):
                constant.add(op)
    return constant
