"""Checking one model, in this process or in a worker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unseam.arguments.progress import Progress
from unseam.arguments.shapes import resolve_shapes
from unseam.arguments.sources import container_at, label, load, resolve_targets, source_label
from unseam.display import Member, OneModel
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.execute.litert_lm import LiteRTLM, client_for
from unseam.execute.remote import RunnerCommand
from unseam.ir import Model, Op
from unseam.ir.collector import rare_collections
from unseam.optimise.fixable import Reach, is_quick_to_try
from unseam.optimise.hints import opt_in_hints
from unseam.optimise.request import Request
from unseam.optimise.search import Search
from unseam.partition import Plan, mirror
from unseam.partition.quantisation_need import unusable_quantisation
from unseam.partition.select_ops import select_ops
from unseam.partition.summary import OpRef, op_refs, summarise
from unseam.predict.devices import Costs
from unseam.predict.live import ask, compiled
from unseam.predict.placement import diagnose
from unseam.predict.result import FlexReport, LiveReport, ModelReport, TargetReport, TrialReport
from unseam.profiles import Profile
from unseam.profiles.fleet import Fleet
from unseam.rewrites import rewrites_naming
from unseam.rewrites.shapes.pinning import beyond_placeholders, shape_advice
from unseam.targets import Target

if TYPE_CHECKING:
    from unseam.execute.android import Adb, Phone
    from unseam.logs import Run

_FLEX = "FLEX001"


@dataclass(frozen=True)
class Settings:
    """What `check` is asked to do with each model. Workers get it by pickle."""

    targets: Sequence[str]
    max_partitions: int | None
    device: Profile | None
    try_fixes: bool
    allowed: frozenset[str]
    shapes: Mapping[str, Sequence[int]]
    live: bool
    tool_python: Path | None
    log: "Sequence[Run] | None"
    keep_going: bool  # a model that cannot be checked gives a report, and does not raise
    runner: RunnerCommand | None = None
    phone: "Adb | None" = None


@contextmanager
def open_checker(
    settings: Settings, targets: Sequence[Target] = (), progress: Progress | None = None
) -> Iterator[Callable[[OneModel], ModelReport]]:
    """`targets` are those of the settings, for a caller that has them already."""
    with LiteRT(runner=settings.runner) as litert, rare_collections(), ExitStack() as stack:
        phone = None
        if settings.phone:
            from unseam.execute.android import Phone

            phone = stack.enter_context(Phone(*settings.phone))
        chosen = map(litert.own_release, targets or resolve_targets(settings.targets))
        yield _Checker(settings, list(chosen), litert, progress, phone)


@dataclass(frozen=True)
class _Checker:
    settings: Settings
    targets: Sequence[Target]
    litert: LiteRT
    progress: Progress | None
    phone: "Phone | None"

    def __call__(self, source: OneModel) -> ModelReport:
        try:
            return self._report(load(source), self._client(source))
        except UnseamError as error:
            if not self.settings.keep_going:
                raise
            return ModelReport(source_label(source), 0, {}, None, [], error=str(error))

    def _client(self, source: OneModel) -> LiteRTLM | None:
        if not isinstance(source, Member):
            return None
        return client_for(source.file, container_at(source.file), source.name, self.litert)

    def _report(self, model: Model, client: LiteRTLM | None) -> ModelReport:
        refs, by_target, log = op_refs(model), {}, None
        costs = Costs(model, self.settings.device, self.settings.max_partitions)
        targets = [target.for_client_of(model) for target in self.targets]
        plans = [mirror(model, target, self.settings.max_partitions) for target in targets]
        flex, untried, unusable = None, False, []
        for plan in plans:
            reach = self._reach(model, plan)
            static = diagnose(model, plan, refs, costs.chip(plan.target), reach)
            report = self._with_trials(
                costs.added_to(static, plan, reach), model, plan, reach, client
            )
            by_target[plan.target.name] = report
            if advice := _about_quantisation(plan, reach):
                unusable.append(advice)
            flex, untried = (
                flex or _flex(model, refs, reach),
                untried or bool(report.reasons and not reach),
            )
        if self.settings.log is not None:
            from unseam.predict.device_log import log_report

            log = log_report(self.settings.log, model, plans, refs)
        told = dict.fromkeys(target.note for target in self.targets if target.note)
        notes = [*unusable, *_notes(model), *told, *costs.notes]
        notes += self._placeholder_notes(model)
        if client and any(p.target.engine == "gpu" and p.outcome == "partial" for p in plans):
            notes.append("LiteRT-LM loads no model that the GPU takes only in part.")
        notes += ["To see what is fixable in a model of this size, give --try-fixes."] * untried
        return ModelReport(label(model), len(model.source or b""), by_target, flex, notes, log)

    def _placeholder_notes(self, model: Model) -> list[str]:
        if not (self.settings.live or self.settings.try_fixes) or not is_quick_to_try(model):
            return []
        found = (beyond_placeholders(graph, self.litert) for graph in model.entry_graphs)
        return [
            "The model does not run at the sizes in the file, so resize it before a delegate"
            f" loads it, or pin it with `fix --allow static-shapes`. {shape_advice(shapes)}"
            for shapes in found
            if shapes
        ]

    def _reach(self, model: Model, plan: Plan) -> Reach | None:
        settings = self.settings
        has_findings = any(
            graph.acting(op) for graph in plan.graphs.values() for op in graph.findings
        )
        if not (settings.try_fixes or (has_findings and is_quick_to_try(model))):
            return None
        request = Request(
            [plan.target],
            settings.allowed,
            resolve_shapes(model, settings.shapes),
            max_partitions=settings.max_partitions,
            fleet=Fleet(settings.device),
        )
        return Reach(Search(model, request, self.litert, self.progress))

    def _with_trials(
        self,
        report: TargetReport,
        model: Model,
        plan: Plan,
        reach: Reach | None,
        client: LiteRTLM | None,
    ) -> TargetReport:
        settings, target, cap = self.settings, plan.target, self.settings.max_partitions
        if reach and settings.try_fixes:
            best, hints = reach.best, opt_in_hints(reach.search, reach.best)
            trial = TrialReport(summarise(reach.plan), best.counts, best.left(reach.plan), hints)
            report = replace(report, after_fix=trial)
        if settings.live:
            # The Python API has no say in the delegate's cap, so the comparison uses the default.
            usual = plan if cap is None else mirror(model, target)
            report = replace(report, live=self._live(model, usual, reach, client))
        return report

    def _live(
        self, model: Model, plan: Plan, reach: Reach | None, client: LiteRTLM | None
    ) -> LiveReport:
        if self.phone and plan.target.tool != "vela":
            from unseam.predict.on_phone import ask_phone

            return ask_phone(self.phone, model, plan)
        python = self.settings.tool_python
        live = ask(model, plan, self.litert, python, client)
        if live.cost and reach and reach.best.model is not model:
            after = compiled(reach.best.model, plan.target, self.litert, python)
            return replace(live, cost_after_fix=after.cost)
        return live


def _flex(model: Model, refs: Mapping[Op, OpRef], reach: Reach | None) -> FlexReport | None:
    def has_builtin_form(op: Op) -> bool:
        is_known = any(rewrite.knows(op) for rewrite in rewrites_naming(op.type, _FLEX))
        return reach.has_gone(op, _FLEX) if reach else is_known

    found = select_ops(model, has_builtin_form)
    return FlexReport(*([refs[op] for op in ops] for ops in found)) if any(found) else None


def _about_quantisation(plan: Plan, reach: Reach | None) -> str | None:
    """What keeps the layers from the target, even after `fix`."""
    if reach and reach.best.growth_needed:
        growth = reach.best.growth_needed
        return f"`fix` needs --max-growth {growth.factor:g} {growth.gain}."
    sentence = unusable_quantisation(reach.plan if reach else plan)
    return sentence and sentence[0].upper() + sentence[1:]


def _notes(model: Model) -> list[str]:
    notes = []
    if model.unknown_fields:
        fields = ", ".join(model.unknown_fields[:3])
        notes.append(f"The file has fields of a newer format ({fields}), which were not checked.")
    return notes
