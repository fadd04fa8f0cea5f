"""The result of `check` as node data for Model Explorer, which colours each op by it."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from unseam.api.check import CheckResult
from unseam.predict.result import ModelReport, OpReport, SubgraphReport
from unseam.report.wording import printable

# The gravest first. The colours are Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = {
    "wrong answer": "#cc79a7",
    "does not load": "#000000",
    "refused": "#d55e00",
    "stranded": "#f0e442",
    "unknown": "#bbbbbb",
    "delegated": "#56b4e9",
}
_FAULTS = {"hazard": "wrong answer", "fails": "does not load", "breaks": "does not load"}


def as_overlay(result: CheckResult) -> str:
    """It fits the models when they are opened together, in this order."""
    overlay, seen = {}, Counter[str]()
    for model in result.models:
        for name, results in _graphs(model):
            seen[name] += 1
            graph_id = f"{name} ({seen[name]})" if seen[name] > 1 else name  # as it renames repeats
            overlay[graph_id] = {
                "name": f"Unseam: {', '.join(model.targets)}",
                "results": results,
                "showExpandedSummaryOnGroupNode": True,
            }
    return json.dumps(overlay)


def _graphs(model: ModelReport) -> Iterator[tuple[str, dict[str, Any]]]:
    reports = list(model.targets.values())
    subgraphs = reports[0].subgraphs if reports else []
    results: list[dict[str, Any]] = [{} for _ in subgraphs]
    for ops in zip(*(report.ops for report in reports), strict=True):
        # Its adapter for .tflite files gives each op its index as an id.
        results[ops[0].subgraph][str(ops[0].index)] = _node(
            dict(zip(model.targets, ops, strict=True))
        )
    return zip(map(_graph_name, subgraphs), results, strict=True)


def _graph_name(graph: SubgraphReport) -> str:
    return graph.name or graph.signature or (f"subgraph_{graph.index}" if graph.index else "main")


def _node(by_target: Mapping[str, OpReport]) -> dict[str, str]:
    states, labels = [], []
    for target, op in by_target.items():
        faults = [_FAULTS[finding.effect] for finding in op.findings if finding.effect in _FAULTS]
        states.append(min(faults or [op.placement], key=list(_COLOURS).index))
        label = " ".join([states[-1], *dict.fromkeys(finding.code for finding in op.findings)])
        labels.append(f"{printable(target)}: {label}" if len(by_target) > 1 else label)
    return {"value": "; ".join(labels), "bgColor": _COLOURS[min(states, key=list(_COLOURS).index)]}
