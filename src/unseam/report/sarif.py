"""The result of `check` as SARIF 2.1.0, within the limits of GitHub's code scanning."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from unseam._version import __version__
from unseam.api.check import CheckResult
from unseam.api.settings import repository_root
from unseam.arguments.sources import file_of
from unseam.gates.result import GateReport
from unseam.partition.summary import OpRef
from unseam.predict.result import ModelReport
from unseam.report.reasons_text import EFFECTS
from unseam.report.wording import counted, layer_list, op_list, op_name, printable
from unseam.targets.rule import RULES
from unseam.tflite.containers import SEPARATOR

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
MOST_RESULTS = 25_000
_MOST_OPS = 20  # located in one result
_LONGEST_DESCRIPTION = 1000
_LEVELS = {"refused": "warning", "unknown": "note", "risk": "note"}  # the others are errors
_GRAVITY = ("error", "warning", "note")
_UNREADABLE = "unreadable-model"


@dataclass(frozen=True)
class _Rule:
    id: str
    title: str
    page: str
    level: str = "error"


@dataclass(frozen=True)
class _Alert:
    rule: _Rule
    level: str
    path: str
    target: str | None
    message: str
    ops: list[OpRef] = field(default_factory=list)


def as_sarif(result: CheckResult) -> str:
    alerts = [alert for model in result.models for alert in _model_alerts(model)]
    alerts += _gate_alerts(result.gates) if result.gates else []
    notes = [f"{model.path}: {note}" for model in result.models for note in model.notes]
    notes += result.gates.notes if result.gates else []
    if len(alerts) > MOST_RESULTS:
        notes.append(f"Left out, as the least grave: {len(alerts) - MOST_RESULTS:,} results.")
        alerts = sorted(alerts, key=lambda alert: _GRAVITY.index(alert.level))[:MOST_RESULTS]
    root = repository_root()
    uris = {model.path: _uri(file_of(model.path), root) for model in result.models}
    rules = sorted({alert.rule for alert in alerts}, key=lambda rule: rule.id)
    driver = {"name": "Unseam", "version": __version__, "rules": list(map(_descriptor, rules))}
    notifications = [{"level": "note", "message": _message(note)} for note in notes]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "artifacts": [{"location": {"uri": uri}} for uri in dict.fromkeys(uris.values())],
        "results": list(_results(alerts, uris)),
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})


def _model_alerts(model: ModelReport) -> Iterator[_Alert]:
    if model.error:
        page = "The file is not a usable .tflite model, so nothing in it was checked."
        rule = _Rule(_UNREADABLE, "model not checked", page)
        yield _Alert(rule, rule.level, model.path, None, model.error)
    for name, report in model.targets.items():
        for reason in report.reasons:
            known = RULES[reason.code]
            rule = _Rule(known.code, known.title, known.page, _LEVELS.get(known.effect, "error"))
            layers = f" in {layer_list(reason.layers, 2)}" if reason.layers else ""
            message = (
                f"On {name}, {EFFECTS.get(reason.effect, 'refused: ')}{reason.message}."
                f" {counted(len(reason.ops), 'op')}: {op_list(reason.ops, 4)}{layers}."
                + " Fixable with `unseam fix`."
                * bool(reason.fixable)
            )
            level = _LEVELS.get(reason.effect, "error")
            yield _Alert(rule, level, model.path, name, message, reason.ops)


def _gate_alerts(gates: GateReport) -> Iterator[_Alert]:
    for failure in gates.failures:
        page = "The model does not meet a gate that this project has set on its placement."
        rule = _Rule(f"gate-{failure.gate}", f"the {failure.gate} gate is not met", page)
        where = f" on {failure.target}" if failure.target else ""
        message = f"{gates.checked[failure.gate]} is not met{where}: {failure.message}."
        yield _Alert(rule, rule.level, failure.model, failure.target, message)


def _descriptor(rule: _Rule) -> dict[str, Any]:
    summary = " ".join(rule.page.partition("\n\n")[0].split()) or rule.title
    return {
        "id": rule.id,
        "shortDescription": {"text": _braces(rule.title[:1].upper() + rule.title[1:])},
        "fullDescription": {"text": _braces(summary[:_LONGEST_DESCRIPTION])},
        "help": {"text": _braces(rule.page or rule.title)},
        "defaultConfiguration": {"level": rule.level},
    }


def _results(alerts: list[_Alert], uris: dict[str, str]) -> Iterator[dict[str, Any]]:
    seen: Counter[str] = Counter()
    for alert in alerts:
        # Without op numbers or sizes, so that an alert outlives a new export of its model.
        inside = alert.path.removeprefix(file_of(alert.path))
        identity = json.dumps([uris[alert.path] + inside, alert.target, alert.rule.id])
        seen[identity] += 1
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        # A model has no lines, but GitHub shows no alert without one.
        place = {"artifactLocation": {"uri": uris[alert.path]}, "region": {"startLine": 1}}
        ops = [{"name": op_name(op), "kind": "element"} for op in alert.ops[:_MOST_OPS]]
        named_once = list({op["name"]: op for op in ops}.values())
        yield {
            "ruleId": alert.rule.id,
            "level": alert.level,
            "message": _message(f"{inside[len(SEPARATOR) :]}: " * bool(inside) + alert.message),
            "locations": [{"physicalLocation": place, "logicalLocations": named_once}],
            "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[identity]}"},
            "properties": {"target": alert.target} if alert.target else {},
        }


def _message(text: str) -> dict[str, str]:
    """Even in plain text, SARIF reads `[a](b)` as a link."""
    return {"text": _braces(printable(text).replace("](", "] ("))}


def _braces(text: str) -> str:
    """A single brace would start a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")


def _uri(path: str, root: Path | None) -> str:
    """From the repository's root, which is where code scanning looks for the file."""
    file = Path(os.path.realpath(Path(path).parent), Path(path).name)
    if root and file.is_relative_to(root):
        return quote(os.fsencode(file.relative_to(root).as_posix()))
    return file.as_uri()
