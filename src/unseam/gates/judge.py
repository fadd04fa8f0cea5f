"""Putting the reports of `check` to the gates."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from unseam.gates.baseline import Baseline
from unseam.gates.request import Gates
from unseam.gates.result import GateFailure, GateReport
from unseam.partition.summary import OpRef
from unseam.predict.result import ModelReport, TargetReport

_MOST_NAMED = 4


class Judge:
    """Made before the models are checked, so that a bad baseline is refused at once."""

    def __init__(self, gates: Gates) -> None:
        self._gates, self._baseline = gates, None
        if gates.baseline is not None:
            self._baseline = Baseline(Path(gates.baseline), may_be_new=gates.update_baseline)

    def __call__(self, models: Sequence[ModelReport]) -> GateReport:
        checked = [model for model in models if not model.error]
        failures = [failure for model in checked for failure in _failures(self._gates, model)]
        notes: list[str] = []
        if self._baseline and self._gates.update_baseline:
            notes += self._baseline.update(checked)
        elif self._baseline:
            failures += self._baseline.compare(checked, notes)
        passed = not failures and len(checked) == len(models)
        return GateReport(passed, self._gates.flags, failures, notes)


def _failures(gates: Gates, model: ModelReport) -> Iterator[GateFailure]:
    for target, report in model.targets.items():
        for gate, message in _on_target(gates, report):
            yield GateFailure(gate, model.path, target, message)
    if "flex" in gates.fail_on and model.flex:
        ops = [*model.flex.needed, *model.flex.lowerable, *model.flex.dead]
        yield GateFailure("flex", model.path, None, f"it has Flex ops: {_types(ops)}")


def _on_target(gates: Gates, report: TargetReport) -> Iterator[tuple[str, str]]:
    hazards = _hazards(report)
    if "hazard" in gates.fail_on and hazards:
        yield "hazard", hazards
    outcome = (report.live and report.live.outcome) or report.outcome  # measured, if it was
    if outcome == "fails":  # its 0 partitions must not pass for few
        for gate in ("whole", "partitions", "share"):
            if gate in gates.flags:
                yield gate, f"the model does not load ({_codes(report, 'fails', 'breaks')})"
        return
    if gates.require_whole and outcome != "whole" and report.outcome in ("whole", "fails"):
        yield "whole", "the real delegate leaves ops on the CPU, though no rule says so"
    elif gates.require_whole and outcome != "whole":
        left = f"{report.total_ops - report.delegated_ops:,} of {report.total_ops:,}"
        yield "whole", f"ops on the CPU: {left} ({_codes(report, 'refused', 'unknown')})"
    if gates.require_whole and hazards:
        yield "whole", hazards
    if (limit := gates.fail_above_partitions) is not None:
        for graph in (graph for graph in report.subgraphs if graph.partitions > limit):
            where = f" in subgraph {graph.index}" * (len(report.subgraphs) > 1)
            yield "partitions", f"partitions{where}: {graph.partitions:,}, above {limit:,}"
    if (least := gates.fail_below_share) is not None and report.compute_share < least:
        share = int(report.compute_share * 10_000) / 100  # never rounded up to the limit
        yield "share", f"compute share: {share:g}%, below {least * 100:g}%"


def _hazards(report: TargetReport) -> str | None:
    """A model that the delegate takes and then cannot load is no safer than a wrong answer."""
    effects = [e for e in ("hazard", "breaks") if any(r.effect == e for r in report.reasons)]
    if not effects:
        return None
    ops = _types(op for r in report.reasons if r.effect in effects for op in r.ops)
    harm = "computed wrongly" if "hazard" in effects else "the delegate then fails"
    return f"accepted, but {harm}: {ops} ({_codes(report, *effects)})"


def _codes(report: TargetReport, *effects: str) -> str:
    codes = dict.fromkeys(reason.code for reason in report.reasons if reason.effect in effects)
    return _first(list(codes)) or "stranded"


def _types(ops: Iterable[OpRef]) -> str:
    types = {(op.subgraph, op.index): op.type for op in ops}
    return _first([f"{count:,} {kind}" for kind, count in Counter(types.values()).most_common()])


def _first(items: list[str]) -> str:
    return ", ".join(items[:_MOST_NAMED]) + " and more" * (len(items) > _MOST_NAMED)
