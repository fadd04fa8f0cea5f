"""A device's log tied to a model, and set against the predictions for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from unseam.ir import Graph, Model, Op
from unseam.logs import Delegation, OpTimes, Run, op_times
from unseam.logs.delegates import SOME_NPU, delegate_named, family
from unseam.partition import Plan
from unseam.partition.summary import OpRef
from unseam.predict import log_differences as differences
from unseam.predict.log_result import (
    LoggedDelegation,
    LoggedRefusal,
    LoggedTime,
    LoggedTiming,
    LogReport,
)
from unseam.targets import TARGETS, Target
from unseam.targets.compiled import DISPATCH_OP

_HOW_TO_LOG = "Capture it from before the model loads, or run benchmark_model."


def logged_targets(runs: Sequence[Run]) -> list[str]:
    """The built-in targets that a log is about."""
    for names in (map(_main_delegates, runs), (run.created[:1] for run in runs)):
        if found := [name for each in names for name in each if name in TARGETS]:
            return list(dict.fromkeys(found))
    return []


def _main_delegates(run: Run) -> list[str]:
    """XNNPACK takes what others leave, and Flex what no other can, so they come last."""
    names = [each.delegate for each in run.delegations if not _mops_up(each)]
    names += [delegate_named(row.node_type) for row in run.profile if row.kind == "partition"]
    names += [row.delegate for row in run.profile if row.kind == "kernel"]
    others = [name for name in names if name not in ("", "flex", "xnnpack")]
    stated = any(each.delegate == "xnnpack" and not _mops_up(each) for each in run.delegations)
    return others + ["xnnpack"] * (stated or ("xnnpack" in names and not others))


def _mops_up(said: Delegation) -> bool:
    return said.after is not None and said.delegate == "xnnpack" and said.after.delegate != "flex"


def log_report(
    runs: Sequence[Run], model: Model, plans: Sequence[Plan], refs: Mapping[Op, OpRef]
) -> LogReport:
    reading = _Reading(model, plans, refs)
    for run in runs:
        reading.sort(run)
    # Among the runs of several models, one that could be of any is nobody's.
    for each in reading.runs:
        if each.is_confirmed or not reading.foreign:
            reading.add(each)
    report = LogReport(list(reading.delegations.values()), reading.timings, [])
    return replace(report, notes=list(_notes(runs, report, reading)))


class _OwnRun(NamedTuple):
    """A run that may be of the model, and those of its statements that may."""

    run: Run
    delegations: list[Delegation]
    times: OpTimes
    inference_ms: float | None
    is_confirmed: bool  # by a count of ops, a profile or the file's name


class _Reading:
    def __init__(self, model: Model, plans: Sequence[Plan], refs: Mapping[Op, OpRef]) -> None:
        self.model, self._plans, self._refs = model, plans, refs
        self.delegations: dict[str, LoggedDelegation] = {}  # by what was said
        self.timings: list[LoggedTiming] = []
        self.foreign: list[str] = []  # the signs of other models
        self.runs: list[_OwnRun] = []

    def sort(self, run: Run) -> None:
        times = op_times(self.model, run.profile)
        fitting = [said for said in run.delegations if self._graphs(said)]
        confirmed = any(said.total is not None for said in fitting)
        confirmed |= times.fits and any(time.kind == "op" for time in times.times)
        signs = [_misfit(said, self.model) for said in run.delegations if not self._graphs(said)]
        if times.foreign and not times.fits:
            row = times.foreign[0]
            signs.append(f"line {row.line} times a {row.node_type} that this model does not have")
        if not (confirmed or signs) and self.model.path and run.model:
            confirmed = run.model == self.model.path.name
            signs += [] if confirmed else [f"the run from line {run.line} loads {run.model}"]
        self.foreign += signs
        if signs:  # it loads several models, so only a count says which one is meant
            fitting = [said for said in fitting if said.total is not None]
        if run.has_results and (confirmed or not signs):
            inference_ms = None if signs else run.inference_ms
            self.runs.append(_OwnRun(run, fitting, times, inference_ms, confirmed))

    def add(self, own: _OwnRun) -> None:
        timed = own.times.fits or own.inference_ms is not None
        failed = any(said.failure for said in own.delegations)
        for said in own.delegations:
            self._add_delegation(said, timed and not failed, failed)
        if timed:
            timing = self._timing(own.run, own.times, own.inference_ms)
            self.timings.append(replace(timing, run_failed=failed))

    def _graphs(self, said: Delegation) -> list[Graph]:
        """The subgraphs that a statement could be about."""
        first, graphs = said, self.model.graphs
        while first.after:
            first = first.after
        if first.subgraph is not None:
            graphs = graphs[first.subgraph : first.subgraph + 1]
        elif first.left is not None or (first.delegated is None and not first.refusals):
            graphs = graphs[:1]
        op_types = _op_types(said) if said.left is None else ()
        return [
            graph
            for graph in graphs
            if first.total in (None, graph.op_count)
            and (first.delegated or 0) <= graph.op_count
            and (first.left or 0) + (first.partitions or 0) <= graph.op_count
            and all(differences.of_type(graph.ops, op_type) for op_type in op_types)
        ]

    def _plan(self, delegate: str) -> Plan | None:
        """A declared target stands for any accelerator that no other target is named after."""
        if not delegate:
            return self._plans[0] if len(self._plans) == 1 else None
        named = [plan for plan in self._plans if plan.target.name == delegate]
        related = [plan for plan in self._plans if _is_related(plan.target, delegate)]
        declared = [
            plan
            for plan in self._plans
            if plan.target.source and plan.target.on_cpu == (delegate == "xnnpack")
        ]
        return next(iter(named + related + declared * (delegate != "flex")), None)

    def _add_delegation(self, said: Delegation, ran: bool, failed: bool) -> None:
        key = f"{said.content} {failed}"
        if known := self.delegations.get(key):
            self.delegations[key] = replace(known, repeats=known.repeats + 1)
        else:
            readings = (self._delegation(said, graph, ran) for graph in self._graphs(said))
            nearest = min(readings, key=lambda each: len(each.disagreements))
            self.delegations[key] = replace(nearest, run_failed=failed)

    def _delegation(self, said: Delegation, graph: Graph, ran: bool) -> LoggedDelegation:
        if said.left is not None and said.delegated is None:
            own = [each for each in said.refusals if differences.of_type(graph.ops, each.op_type)]
            said = replace(said, refusals=own, delegated=graph.op_count - said.left)
            said.total = graph.op_count
        # Predictions are for a delegate that is offered the whole model.
        plan = None if said.after and not said.refusals else self._plan(said.delegate)
        placed = plan.graphs.get(graph) if plan else None
        found = list(differences.loading(said, plan, ran)) if plan else []
        if placed:
            found += [] if said.after else differences.counts(said, placed)
            found += differences.refusals(said, placed, self._refs)
        refusals = []
        for op_type, reason in said.refusals:
            expected = differences.refused(placed, op_type) if placed else []
            ops = expected or differences.of_type(graph.ops, op_type)
            refusals.append(LoggedRefusal(op_type, reason, [self._refs[op] for op in ops]))
        return LoggedDelegation(
            line=said.line,
            repeats=1,
            delegate=said.delegate,
            after=said.after.delegate if said.after else None,
            subgraph=self.model.graphs.index(graph),
            outcome=differences.outcome_of(said),
            partitions=said.own_partitions,
            delegated_ops=said.delegated,
            total_ops=said.total,
            failure=said.failure,
            refusals=refusals,
            target=plan.target.name if plan and placed else None,
            disagreements=found,
            fallback=said.fallback,
        )

    def _timing(self, run: Run, found: OpTimes, inference_ms: float | None) -> LoggedTiming:
        times = found.times if found.fits else []
        delegate = next(iter(_main_delegates(run)), None)
        plan = self._plan(delegate) if delegate and times else None
        return LoggedTiming(
            run.profile[0].line if times else run.line,
            inference_ms,
            [
                LoggedTime(
                    t.kind,
                    t.name,
                    [self._refs[o] for o in t.ops],
                    t.ms,
                    t.calls,
                    t.delegate or None,
                )
                for t in times
            ],
            plan.target.name if plan else None,
            list(differences.placements(times, plan, delegate or "", self._refs)) if plan else [],
        )


def _is_related(target: Target, delegate: str) -> bool:
    if delegate == SOME_NPU:
        return target.compiled is not None and target.compiled.op == DISPATCH_OP
    return family(target.name) == family(delegate)


def _op_types(said: Delegation) -> list[str]:
    return [*(each.op_type for each in said.refusals), *(said.taken or ())]


def _misfit(said: Delegation, model: Model) -> str:
    ops = list(model.ops())
    absent = [op_type for op_type in _op_types(said) if not differences.of_type(ops, op_type)]
    if absent and said.total in (None, *(graph.op_count for graph in model.graphs)):
        return f"line {said.line} names a {absent[0]}, which this model does not have"
    if said.total is None:
        return f"line {said.line} speaks of ops that this model does not have"
    return f"line {said.line} is about a graph of {said.total:,} ops that this model does not have"


def _notes(runs: Sequence[Run], report: LogReport, reading: _Reading) -> Iterator[str]:
    if report.delegations or report.timings:
        if reading.foreign:
            yield f"Parts of the log are of another model, and left out: {reading.foreign[0]}."
    elif reading.foreign:
        yield f"The log is of another model: {reading.foreign[0]}."
    elif created := ", ".join(dict.fromkeys(name for run in runs for name in run.created)):
        yield f"The log has nothing of use: it starts {created}, but does not say what was taken."
        yield _HOW_TO_LOG
    else:
        yield "The log has nothing of use: no partition line, refusal or per-op profile."
        yield _HOW_TO_LOG
    if unsure := [own.run.line for own in reading.runs if not own.is_confirmed]:
        fate = "it is left out" if reading.foreign else "it is taken to be of this one"
        yield f"The run from line {unsure[0]} does not say which model it is of; {fate}."
    unmet = (each.delegate for each in report.delegations if not (each.target or each.after))
    for name in dict.fromkeys(name for name in unmet if name in TARGETS or name == SOME_NPU):
        flag = "-t qualcomm or -t intel-npu" if name == SOME_NPU else f"-t {name}"
        yield f"Add {flag} to compare the log with a prediction."
