"""Looking inside a model for what a back end gets wrong."""

from dataclasses import dataclass, field

from unseam.backends import Sample
from unseam.compare.limits import is_quantised
from unseam.ir import Op
from unseam.partition import mirror
from unseam.targets import Effect
from unseam.workflows.layers import source_layer
from unseam.workflows.summary import op_refs
from unseam.workflows.verify.instrument import inner_tensors
from unseam.workflows.verify.pairing import Side
from unseam.workflows.verify.reproducer import Destination, self_contained
from unseam.workflows.verify.request import Limits
from unseam.workflows.verify.result import Fault, OpError
from unseam.workflows.verify.rounding import sensitivity
from unseam.workflows.verify.runner import Runner, graph_alone
from unseam.workflows.verify.search import Search
from unseam.workflows.verify.trace import (
    Depths,
    Untraceable,
    Values,
    columns,
    each_op_alone,
    errors_by_op,
    trace,
)


@dataclass
class Cause:
    depth: list[OpError] = field(default_factory=list)
    fault: Fault | None = None
    all_right: bool = False  # each op was found right, so what is left is rounding
    not_checked: list[str] = field(default_factory=list)


@dataclass
class EngineDiagnosis:
    """`cpu` gives the values that count as right. `Untraceable` is raised where it cannot."""

    engine: Runner
    cpu: Runner
    limits: Limits
    destination: Destination

    def cause(
        self, side: Side, delegated: list[Op], samples: list[Sample], outputs_are_wrong: bool
    ) -> Cause:
        graph, refs, cause = side.graph, op_refs(side.model), Cause()
        truth, tensors = trace(self.cpu, graph, samples), inner_tensors(graph)
        suspects: list[Op] = []
        try:
            seen = trace(
                self.engine, graph, samples, () if self.engine.is_stock_cpu else set(delegated)
            )
            own = errors_by_op(each_op_alone(self.cpu, graph, seen), seen, tensors)
        except Untraceable as reason:
            cause.not_checked.append(f"Error by depth ({reason}).")
        else:
            errors = self._without_noise(side, errors_by_op(truth, seen, tensors), truth, samples)
            cause.depth = Depths(graph, refs).points(errors, own)
            suspects = [op for op in errors if own[op] > self._limit(op)]
        search = Search(graph, delegated, self.engine, self.cpu, truth, self.limits)
        evidence = search.first_fault(suspects, outputs_are_wrong)
        if evidence is None:
            # In a float model, an op that looked wrong is not cleared by being right alone.
            in_doubt = suspects and not is_quantised(side.model)
            cause.all_right = bool(cause.depth) and not (search.failed or in_doubt)
            if search.failed:
                count = f"{search.failed} of {search.tried}"
                cause.not_checked.append(f"{count} pieces of the graph, which do not run alone.")
            return cause
        model, on_any_input = self_contained(evidence, self.engine, self.cpu)
        cause.fault = Fault(
            refs[evidence.op],
            source_layer(evidence.op),
            evidence.error,
            evidence.limit,
            [refs[op] for op in evidence.piece.ops if op is not evidence.op],
            self._known_hazards(side, evidence.piece.ops),
            self.destination.write(model, evidence.sample, not on_any_input),
        )
        return cause

    def _limit(self, op: Op) -> float:
        return self.limits.of_a_piece(
            any(t.quantization and t.dtype.is_integer for t in op.tensors)
        )

    def _without_noise(
        self, side: Side, errors: dict[Op, float], truth: list[Values], samples: list[Sample]
    ) -> dict[Op, float]:
        """Leaves out tensors that hold only rounding, as the mean of centred values does."""
        limit = self.limits.usual(quantised=False)
        if is_quantised(graph_alone(side.graph)) or max(errors.values()) <= limit:
            return errors
        tensors = inner_tensors(side.graph)
        slack = sensitivity(self.cpu, side.graph, tensors, samples, columns(truth, tensors))
        noisy = {
            t.producer
            for t, each in zip(tensors, slack, strict=True)
            if t.dtype.is_float and each > 0.1
        }
        return {
            op: error
            for op, error in errors.items()
            if op not in noisy or op.output in side.graph.outputs
        }

    def _known_hazards(self, side: Side, ops: list[Op]) -> list[str]:
        if self.engine.target is None:
            return []
        plan = mirror(side.model, self.engine.target).graphs[side.graph]
        return sorted({f.code for op in ops for f in plan.acting(op) if f.effect is Effect.HAZARD})
