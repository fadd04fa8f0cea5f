"""Which of a model's findings `fix` clears, as shown by running the driver."""

from collections import defaultdict
from collections.abc import Mapping

from unseam.cost.footprint import weight_bytes
from unseam.errors import UnseamError
from unseam.ir import Model, Op, Origin
from unseam.ir.runnable import require_few_calls
from unseam.optimise.search import Search
from unseam.partition import Outcome
from unseam.targets import Finding

MOST_OPS_UNASKED = 5000
MOST_WEIGHTS_UNASKED = 256 * 2**20


def is_quick_to_try(model: Model) -> bool:
    ops = sum(graph.op_count for graph in model.graphs)
    try:
        require_few_calls(model.entry_graphs)
    except UnseamError:
        return False
    return ops <= MOST_OPS_UNASKED and weight_bytes(model) <= MOST_WEIGHTS_UNASKED


class Reach:
    """What `fix` makes of a model for one target, before verification."""

    def __init__(self, search: Search) -> None:
        self.search, self.best = search, search.safe(search.best())
        (self.plan,) = self.best.plans
        self._left = defaultdict[Origin | None, list[tuple[Op, Finding]]](list)
        for graph in self.plan.graphs.values():
            for op in graph.findings:
                for origin in op.origins or [None]:
                    self._left[origin] += [(op, finding) for finding in graph.acting(op)]

    def is_fixable(self, op: Op, finding: Finding) -> bool:
        """`fix` writes no model that is known to be wrong or not to load."""
        is_written = self.plan.outcome is not Outcome.FAILS and not self.plan.hazards
        return is_written and not self._in_place_of(op, finding)

    def has_gone(self, op: Op, code: str) -> bool:
        return all(
            finding.code != code for origin in op.origins for _, finding in self._left[origin]
        )

    def declined(self, op: Op, finding: Finding) -> Mapping[str, str]:
        left = self._in_place_of(op, finding)
        return self.best.declined(*left[0]) if left else {}

    def _in_place_of(self, op: Op, finding: Finding) -> list[tuple[Op, Finding]]:
        """A refusal is cleared once the op's work is delegated; a fault, once it does no harm."""
        heirs = [each for origin in sorted(op.origins) for each in self._left[origin]]
        heirs += [(new, left) for new, left in self._left[None] if left.code == finding.code]
        alike = [h for h in heirs if h[1].effect.is_refusal == finding.effect.is_refusal]
        return sorted(alike, key=lambda heir: heir[1].code != finding.code)
