"""The gates' verdict, for a terminal."""

from collections.abc import Iterator

from unseam.gates.result import GateFailure, GateReport
from unseam.report.wording import printable

_MOST_FAILURES = 20  # of each gate


def gate_lines(report: GateReport) -> Iterator[str]:
    """A line that names each failed gate, with the models that fail it below."""
    yield from (f"unseam: {printable(note)}" for note in report.notes)
    for gate, flag in report.checked.items():
        failures = [failure for failure in report.failures if failure.gate == gate]
        if failures:
            yield f"unseam: {printable(flag)} is not met."
        for failure in failures[:_MOST_FAILURES]:
            yield f"  {printable(_subject(failure))}: {printable(failure.message)}"
        if len(failures) > _MOST_FAILURES:
            yield f"  and {len(failures) - _MOST_FAILURES:,} more; --format json has them all"


def _subject(failure: GateFailure) -> str:
    return f"{failure.model} on {failure.target}" if failure.target else failure.model
