"""The result of `fix`, and that of a container from those of its models."""

from dataclasses import dataclass, field, replace
from typing import Annotated

from unseam.display import Displayable
from unseam.gates.result import GateReport
from unseam.optimise.result import (
    Change,
    ExplicitState,
    OptInHint,
    QuantizationReport,
    Size,
    Speed,
    TargetChange,
    Verification,
)
from unseam.partition.summary import Summary


@dataclass(frozen=True)
class FixResult(Displayable):
    model: str
    outputs: list[str]
    changed: bool
    targets: dict[str, TargetChange]
    changes: list[Change]
    verification: Verification
    size_before: Size
    size_after: Size
    opt_ins: list[OptInHint]
    notes: list[str]
    warnings: list[str]
    quantization: QuantizationReport | None = None
    gates: Annotated[GateReport | None, "on the file that was written"] = None
    rejected: Annotated[str | None, "where the result is kept, if it failed verification"] = None
    reproducer: Annotated[str | None, "of the first fault that was healed, for a bug report"] = None
    speed: list[Speed] = field(default_factory=list)
    next_step: str = ""
    models: Annotated[list["FixResult"], "in a container; the other fields sum them up"] = field(
        default_factory=list
    )
    state: Annotated[ExplicitState | None, "if `explicit-state` gave the app any to hold"] = None


def of_container(label: str, results: dict[str, FixResult]) -> FixResult:
    """`results` go by the models' names."""
    every = list(results.values())
    if len(every) == 1:
        return replace(every[0], model=label, models=every)

    def named(lines: dict[str, list[str]]) -> list[str]:
        return [f"{name}: {line}" for name, own in lines.items() for line in own]

    checks = {name: result.verification for name, result in results.items()}
    verification = Verification(
        all(each.passed for each in checks.values()),
        "yours" if any(each.inputs == "yours" for each in checks.values()) else "drawn",
        sum(each.patches_checked for each in checks.values()),
        [
            replace(m, what=f"{n}: {m.what}")
            for n, each in checks.items()
            for m in each.measurements
        ],
        named({name: each.not_checked for name, each in checks.items()}),
        named({name: each.backed_out for name, each in checks.items()}),
        [healed for each in checks.values() for healed in each.healed],
        next((each.host for each in checks.values()), None),
        [generated for each in checks.values() for generated in each.generation],
    )
    # That of a rejected model, or else of one that the user could still do something for.
    urgent = min(every, key=lambda r: (r.verification.passed, r.next_step.startswith("time it")))
    return FixResult(
        label,
        [],
        any(result.changed for result in every),
        {name: _summed([result.targets[name] for result in every]) for name in every[0].targets},
        _merged([change for result in every for change in result.changes]),
        verification,
        _largest([result.size_before for result in every]),
        _largest([result.size_after for result in every]),
        [],
        named({name: result.notes for name, result in results.items()}),
        named({name: result.warnings for name, result in results.items()}),
        reproducer=next((result.reproducer for result in every if result.reproducer), None),
        next_step=urgent.next_step,
        models=every,
    )


def _merged(changes: list[Change]) -> list[Change]:
    found: dict[str, Change] = {}
    for each in changes:
        if (first := found.setdefault(each.rewrite, each)) is not each:
            count, details = first.count + each.count, first.details + each.details
            error = max(first.error, each.error)
            found[each.rewrite] = replace(first, count=count, details=details, error=error)
    return list(found.values())


def _largest(sizes: list[Size]) -> Size:
    peaks = [size.peak_tensor_bytes for size in sizes if size.peak_tensor_bytes is not None]
    return Size(0, max(peaks) if len(peaks) == len(sizes) else None)


def _summed(changes: list[TargetChange]) -> TargetChange:
    return TargetChange(
        _together([change.before for change in changes]),
        _together([change.after for change in changes]),
        [reason for change in changes for reason in change.left],
    )


def _together(summaries: list[Summary]) -> Summary:
    """The share of the compute is the least of any, since the models' calls cannot be counted."""
    outcomes = {each.outcome for each in summaries}
    return Summary(
        "fails" if "fails" in outcomes else "partial" if len(outcomes) > 1 else outcomes.pop(),
        max(each.partitions for each in summaries),
        sum(each.delegated_ops for each in summaries),
        sum(each.total_ops for each in summaries),
        min(each.compute_share for each in summaries),
        sum(each.hazards for each in summaries),
    )
