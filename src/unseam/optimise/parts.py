"""`--cut`: the fixed model as a head for the accelerator and a tail for the CPU."""

from unseam.compare.judge import Tolerance
from unseam.errors import UnseamError
from unseam.ir import Model
from unseam.optimise.request import Request
from unseam.optimise.search import Candidate, Search
from unseam.optimise.verifier import Depth, Verifier
from unseam.partition import mirror
from unseam.partition.cut import cut


def head_and_tail(
    best: Candidate, search: Search, tolerance: Tolerance, depth: Depth, notes: list[str]
) -> list[Model]:
    """Cut for the first accelerator. If there is nothing to cut, a note says why."""
    plan = min(best.plans, key=lambda plan: plan.target.on_cpu)
    try:
        head, tail = cut(best.model, plan)
    except UnseamError as reason:
        notes.append(f"Not cut: {reason}")
        return []
    if best.model.metadata or best.model.trailer:
        notes.append("The head and the tail have no metadata: it describes the whole model.")
    if mirror(head, plan.target).hazards:  # a tensor can be lost by becoming an output
        request = Request([plan.target], skip=search.request.skip)
        again = Verifier(head, Search(head, request, search.litert), tolerance, depth).run()
        if not again.verification.passed:
            notes.append(f"Not cut: in the head, {again.findings.complaint}.")
            return []
        head = again.candidate.model
    return [head, tail]
