"""Each model on each target, as the templates and the script need it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from unseam.arguments.sources import load
from unseam.display import OneModel
from unseam.errors import UnseamError
from unseam.ir import Op
from unseam.ir.graph import ordering_constraints
from unseam.ir.schedule import runs, schedule
from unseam.predict.result import ModelReport, SeamReport, TargetReport
from unseam.report.html.causes import Cause, causes, cures
from unseam.report.html.document import visible
from unseam.report.html.layout import lay_out
from unseam.report.html.states import STATES, effect_state, op_state
from unseam.report.html.strip import Cut, Step, Strip, strip
from unseam.report.html.views import Shape, Views
from unseam.report.html.wiring import Numbering, Wiring
from unseam.report.wording import op_name, size
from unseam.targets import all_rules, get_target

_MOST_STRIPS = 6


@dataclass
class Panel:
    number: int
    path: str
    target: str
    report: TargetReport
    tried: bool  # whether it shows the result of `fix`
    counts: Counter[str]  # of ops, by state
    causes: list[Cause]
    strips: dict[int, Strip] = field(default_factory=dict)  # by subgraph
    no_graph: str | None = None  # why there is none

    @property
    def name(self) -> str:
        return PurePath(self.path).name

    @property
    def obstacles(self) -> list[Cause]:
        """Why the model does not load, or else why ops fall back."""
        states = ["fails"] if self.report.outcome == "fails" else ["refused", "unknown"]
        return [cause for cause in self.causes if cause.state in states]

    def largest_seams(self, count: int) -> list[tuple[int, SeamReport]]:
        """With their numbers in the report."""
        return sorted(enumerate(self.report.seams), key=lambda each: -each[1].bytes)[:count]


@dataclass
class Panels:
    """Collects a page's panels. Models are read again, one at a time, for their graphs."""

    panels: list[Panel] = field(default_factory=list)
    tensor_names: list[tuple[str, list[str]]] = field(
        default_factory=list
    )  # with each model's path
    _models: list[dict[str, Any]] = field(default_factory=list)
    _placements: dict[int, dict[str, Any]] = field(default_factory=dict)  # by panel
    _shapes: Numbering[Shape] = field(default_factory=Numbering)
    _findings: Numbering[tuple[str, str, str, tuple[str, ...]]] = field(default_factory=Numbering)

    def add(self, model: ModelReport, source: OneModel, tried: bool = False) -> list[Panel]:
        first = len(self.panels)
        for target, report in model.targets.items():
            counts, why = Counter(map(op_state, report.ops)), causes(report.reasons)
            self.panels.append(
                Panel(len(self.panels), model.path, target, report, tried, counts, why)
            )
        added = self.panels[first:]
        try:
            if added:
                self._draw(added, _reread(model, source))
        except UnseamError as error:
            for panel in added:
                panel.no_graph = None if panel.number in self._placements else str(error)
        return added

    def data(self) -> dict[str, Any]:
        rules = all_rules()
        codes = dict.fromkeys(code for code, *_ in self._findings)
        return {
            "models": self._models,
            "placements": self._placements,
            "layouts": [lay_out(*shape) for shape in self._shapes],
            "findings": [
                [code, state, visible(message), list(map(visible, remedies))]
                for code, state, message, remedies in self._findings
            ],
            "rules": {code: [rules[code].title, rules[code].page] for code in codes},
            "states": [{"name": name, **state._asdict()} for name, state in STATES.items()],
        }

    def _draw(self, panels: list[Panel], wiring: Wiring) -> None:
        self._models.append(wiring.data())
        self.tensor_names.append((panels[0].path, wiring.names()))
        for panel in panels:
            reports = dict(zip(wiring.model.ops(), panel.report.ops, strict=True))
            steps = {
                op: Step(number, op_state(reports[op]), reports[op].placement == "delegated")
                for op, number in wiring.numbers.items()
            }
            loads = panel.report.outcome != "fails"
            delegated = {op for op, step in steps.items() if step.delegated and loads}
            states = [step.state for step in steps.values()]
            panel.strips = dict(_strips(panel, wiring, steps, delegated)) if loads else {}
            digits = {state: str(number) for number, state in enumerate(STATES)}
            self._placements[panel.number] = {
                "model": len(self._models) - 1,
                "states": "".join(digits[state] for state in states),
                "findings": self._findings_by_op(panel, wiring),
                "views": Views(wiring, states, delegated, self._shapes).data(),
                "seams": list(_seams(panel, wiring)),
            }

    def _findings_by_op(self, panel: Panel, wiring: Wiring) -> dict[int, list[int]]:
        ops = [graph.ops for graph in wiring.model.graphs]
        found: dict[int, list[int]] = {}
        for reason in panel.report.reasons:
            state = effect_state(reason.effect)
            for op in (ops[ref.subgraph][ref.index] for ref in reason.ops):
                remedies = cures(op, reason, panel.report, panel.tried)
                finding = self._findings[reason.code, state, reason.message, remedies]
                found.setdefault(wiring.numbers[op], []).append(finding)
        return found


def _reread(report: ModelReport, source: OneModel) -> Wiring:
    model = load(source)
    checked = [op.type for op in next(iter(report.targets.values())).ops]
    if len(model.source or b"") != report.bytes or [op.label for op in model.ops()] != checked:
        raise UnseamError(f"{report.path} has changed since it was checked.")
    return Wiring(model)


def _strips(
    panel: Panel, wiring: Wiring, steps: dict[Op, Step], delegated: set[Op]
) -> Iterator[tuple[int, Strip]]:
    """For the first subgraph, and the largest of the others that run."""
    model, in_file_order = (
        wiring.model,
        get_target(panel.report.source or panel.target).in_file_order,
    )
    live = set(model.live_graphs())
    running = [
        (n, graph) for n, graph in enumerate(model.graphs) if graph in live and graph.op_count
    ]
    running.sort(key=lambda each: (each[0] > 0, -each[1].op_count))
    for index, graph in sorted(running[:_MOST_STRIPS], key=lambda each: each[0]):
        ops, constraints = graph.ops, ordering_constraints(graph, model.control_edges)
        turns = runs(ops, delegated) if in_file_order else schedule(ops, delegated, constraints)
        order = [op for turn in turns for op in turn]
        done = {op: count for count, op in enumerate(order, 1)}
        cuts = [
            Cut(done[ops[seam.after.index]], number, seam)
            for number, seam in enumerate(panel.report.seams)
            if seam.after.subgraph == index
        ]
        yield index, strip([steps[op] for op in order], cuts)


def _seams(panel: Panel, wiring: Wiring) -> Iterator[dict[str, Any]]:
    if not panel.report.seams:
        return
    by_name = [{t.name: wiring.tensors[t] for t in g.tensors()} for g in wiring.model.graphs]
    for seam in panel.report.seams:
        facts = [
            size(seam.bytes),
            f"{'into' if seam.to_delegate else 'out of'} {panel.target}",
            *(f"{kind} conversion" for kind in seam.conversions),
            f"about {seam.estimated_ms:.2g} ms (estimated)",
        ]
        yield {
            "after": f"{seam.after.subgraph}:{seam.after.index}",
            "title": f"Seam after {op_name(seam.after)}",
            "facts": visible(", ".join(facts)),
            "bytes": seam.bytes,
            "tensors": [by_name[seam.after.subgraph][name] for name in seam.tensors],
        }
