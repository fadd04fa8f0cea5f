"""Looking inside a model for what a back end gets wrong."""

from dataclasses import dataclass, field

from unseam.compare.in_float import is_hybrid, is_rounded
from unseam.compare.instrument import inner_tensors
from unseam.compare.judge import Tolerance
from unseam.compare.pairing import Side
from unseam.diagnose.accumulators import peak
from unseam.diagnose.reproducer import Destination, self_contained
from unseam.diagnose.result import Fault, OpError
from unseam.diagnose.search import COARSE_DRIFT, Evidence, Search
from unseam.diagnose.trace import (
    Depths,
    Untraceable,
    Values,
    each_op_alone,
    errors_by_op,
    trace,
)
from unseam.execute import Sample
from unseam.execute.runner import Runner
from unseam.ir import Op
from unseam.ir.source_layers import source_layer
from unseam.partition import mirror
from unseam.partition.summary import op_refs
from unseam.targets import Effect

_ONLY_ROUNDING = 1e-5  # of an op's operands


@dataclass
class Cause:
    depth: list[OpError] = field(default_factory=list)
    fault: Fault | None = None
    not_checked: list[str] = field(default_factory=list)


@dataclass
class EngineDiagnosis:
    """`cpu` gives the values that count as right. `Untraceable` is raised where it cannot."""

    engine: Runner
    cpu: Runner
    tolerance: Tolerance

    def search(
        self, side: Side, delegated: list[Op], samples: list[Sample], wrong: bool, crashes: bool
    ) -> tuple[Search, Evidence | None, Cause]:
        """`wrong` says that the outputs are, and `crashes` that there are none."""
        graph, cause = side.graph, Cause()
        truth, suspects = trace(self.cpu, graph, samples), list[Op]()
        try:
            if not crashes:
                suspects, cause.depth = self._suspects(side, delegated, samples, truth)
        except Untraceable as reason:
            cause.not_checked.append(f"Error by depth ({reason}).")
        search = Search(
            graph, delegated, self.engine, self.cpu, truth, self.tolerance, wrong, crashes
        )
        evidence = search.first_fault(suspects)
        if evidence is None and search.failed:
            count = f"{search.failed} of {search.tried}"
            cause.not_checked.append(f"{count} pieces of the graph, which do not run alone.")
        return search, evidence, cause

    def fault(self, side: Side, evidence: Evidence, destination: Destination) -> Fault:
        refs = op_refs(side.model)
        model, on_any_input = self_contained(evidence, self.engine, self.cpu)
        return Fault(
            refs[evidence.op],
            source_layer(evidence.op),
            evidence.error,
            evidence.limit,
            [refs[op] for op in evidence.piece.ops if op is not evidence.op],
            self._known_hazards(side, evidence.piece.ops),
            destination.write(model, evidence.samples[0], not on_any_input),
        )

    def _suspects(
        self, side: Side, delegated: list[Op], samples: list[Sample], truth: list[Values]
    ) -> tuple[list[Op], list[OpError]]:
        """The ops that look wrong on the inputs that they really got, and error by depth."""
        graph, tensors = side.graph, inner_tensors(side.graph)
        tapped = () if self.engine.is_stock_cpu else set(delegated)
        seen = trace(self.engine, graph, samples, tapped)
        own = errors_by_op(each_op_alone(self.cpu, graph, seen), seen, tensors)
        errors = {
            op: error
            for op, error in errors_by_op(truth, seen, tensors).items()
            if op.output in graph.outputs or not _holds_only_rounding(op, truth[0])
        }
        depth = Depths(graph, op_refs(side.model)).points(errors, own)
        return [op for op in errors if own[op] > self._usual_error(op)], depth

    def _usual_error(self, op: Op) -> float:
        precision = self.engine.precision
        coarse = precision.is_half or is_hybrid(op) or any(map(is_rounded, op.outputs))
        return COARSE_DRIFT if coarse else precision.limit

    def _known_hazards(self, side: Side, ops: list[Op]) -> list[str]:
        if self.engine.target is None:
            return []
        plan = mirror(side.model, self.engine.target.for_client_of(side.model)).graphs[side.graph]
        return sorted({f.code for op in ops for f in plan.acting(op) if f.effect is Effect.HAZARD})


def _holds_only_rounding(op: Op, values: Values) -> bool:
    """As the mean of centred values does, whose error would look enormous."""
    x, y = next(iter(op.inputs), None), op.output
    if op.type not in ("MEAN", "SUM") or x not in values or not y.dtype.is_float:
        return False
    return y in values and peak(values[y]) < _ONLY_ROUNDING * peak(values[x])
