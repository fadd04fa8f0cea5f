"""The support table, and the page of every case's result."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from conformance.webnn.cases import Case, snake_case
from conformance.webnn.expected import Failures
from conformance.webnn.running import Outcome, Results
from unseam import webnn

_FLOATS = {"float32", "float16"}
_INTEGERS = {"int8", "uint8", "int32", "uint32", "int64", "uint64"}
_NOT_OPERATIONS = {"input", "constant", "output", "squeeze", "unsqueeze"}


@dataclass(frozen=True)
class Report:
    cases: Sequence[Case]
    results: Results
    failures: Failures
    devices: Mapping[str, str]  # what each is, in words

    def tally(self, device: str, cases: Iterable[Case] | None = None) -> Counter[Outcome]:
        chosen = self.cases if cases is None else cases
        return Counter(self.results[device][case.id].outcome for case in chosen)

    def summary(self, device: str) -> str:
        tally = self.tally(device)
        passed = sum(count for outcome, count in tally.items() if outcome.passed)
        line = f"{device}: {passed:,} of {len(self.cases):,} cases pass"
        if device == "cpu":
            return line
        return (
            f"{line}: {tally[Outcome.PASSED]:,} wholly on the {device.upper()}, "
            f"{tally[Outcome.PARTLY]:,} partly, {tally[Outcome.FALLBACK]:,} by fallback to the CPU"
        )

    def cause(self, device: str, case: Case) -> str:
        return self.failures.get(device, {}).get(case.id, {}).get("cause", "")

    def misses(self, device: str) -> dict[str, Counter[str]]:
        """For each cause, how many cases of each file fail by it."""
        found: dict[str, Counter[str]] = {}
        for case in self.cases:
            if not self.results[device][case.id].outcome.passed:
                cause = self.cause(device, case) or "Not yet diagnosed."
                found.setdefault(cause, Counter())[case.file] += 1
        return found


def support_table(report: Report) -> str:
    limits = webnn.ML().create_context(accelerated=False).op_support_limits()
    operations = [
        _row(name, operands, report.cases)
        for name, operands in sorted(limits.items())
        if isinstance(operands, dict) and name not in _NOT_OPERATIONS
    ]
    return _render("operations.md.jinja", report, operations=operations)


def results_page(report: Report) -> str:
    files: dict[str, list[Case]] = {}
    for case in report.cases:
        files.setdefault(case.file, []).append(case)
    return _render("results.html.jinja", report, files=files)


def _row(name: str, operands: dict[str, Any], cases: Sequence[Case]) -> dict[str, Any]:
    data = operands.get("trueValue") or next(iter(operands.values()))
    least, most = data["rankRange"]["min"], data["rankRange"]["max"]
    return {
        "name": name,
        "method": snake_case(name),
        "types": _types_in_words(data["dataTypes"]),
        "ranks": str(least) if least == most else f"{least} to {most}",
        "cases": [case for case in cases if name in case.operations],
    }


def _types_in_words(data_types: Sequence[str]) -> str:
    if set(data_types) == _FLOATS | _INTEGERS:
        return "any"
    if set(data_types) >= _FLOATS:
        return ", ".join(["floats", *(each for each in data_types if each not in _FLOATS)])
    return ", ".join(data_types)


def _render(template: str, report: Report, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["commas"] = "{:,}".format
    return environment.get_template(template).render(report=report, Outcome=Outcome, **values)
