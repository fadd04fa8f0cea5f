"""`check`: which ops fall back, and why."""

from unseam.workflows.check.result import CheckResult
from unseam.workflows.check.run import DEFAULT_TARGETS, check

__all__ = ["DEFAULT_TARGETS", "CheckResult", "check"]
