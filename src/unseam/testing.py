"""An assertion for a test suite, or for a training script right after its export."""

import click

from unseam.api.check import CheckResult, check
from unseam.arguments.sources import ModelSource, Targets
from unseam.errors import UnseamError
from unseam.gates.request import Gates
from unseam.report.check_text import check_text
from unseam.report.gates_text import gate_lines

__all__ = ["assert_accelerated"]


def assert_accelerated(
    model: ModelSource, targets: Targets = "gpu", gates: Gates | None = None
) -> CheckResult:
    """Raise `AssertionError`, with the report of `check`, unless the model meets the gates.

    By default each target must take the whole model, with no known hazard. `model` is a path, a
    folder or bytes. No settings are read, and nothing is run.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    if gates is not None and not gates.flags:
        raise UnseamError("these gates ask for nothing, so the assertion could never fail.")
    result = check(model, targets, gates=gates or Gates(require_whole=True))
    if result.gates and not result.gates.passed:
        verdict = "\n".join(gate_lines(result.gates))
        raise AssertionError(f"{verdict}\n\n{click.unstyle(check_text(result))}")
    return result
