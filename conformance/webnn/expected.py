"""The cases that are known to fail, by device, each with its cause."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from conformance.webnn.running import Result, Results
from unseam.tflite import atomic_write

EXPECTED_FAILURES = Path(__file__).with_name("expected_failures.json")

Failures: TypeAlias = dict[str, dict[str, dict[str, str]]]
"""By device and case: what was `seen`, and the `cause`, which a person writes."""


def read_failures(path: Path = EXPECTED_FAILURES) -> Failures:
    failures: Failures = json.loads(path.read_text(encoding="utf-8"))["failures"]
    return failures


def surprises(results: Mapping[str, Result], known: Mapping[str, object]) -> list[str]:
    """Of one device: failures that are not listed, and passes that are."""
    return [
        f"{case}: passes, but is listed as failing"
        if result.outcome.passed
        else f"{case}: {result.detail}"
        for case, result in results.items()
        if result.outcome.passed == (case in known)
    ]


def updated(failures: Failures, results: Results) -> Failures:
    """The list as these results have it. Causes are kept, and so are cases that were not run."""
    new = dict(failures)
    for device, by_case in results.items():
        old = failures.get(device, {})
        entries = {case: entry for case, entry in old.items() if case not in by_case}
        for case, result in by_case.items():
            if not result.outcome.passed:
                entries[case] = {"seen": result.detail, "cause": old.get(case, {}).get("cause", "")}
        new[device] = dict(sorted(entries.items()))
    return new


def write_failures(failures: Failures, path: Path = EXPECTED_FAILURES) -> None:
    with atomic_write(path) as file:
        file.write((json.dumps({"schema": 1, "failures": failures}, indent=1) + "\n").encode())
