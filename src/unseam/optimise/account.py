"""A verified fix in the terms of its result: placement, speed and the changes made."""

import time

from unseam.ir import Model
from unseam.optimise.result import Change, ExplicitState, Speed, TargetChange
from unseam.optimise.search import Candidate, Search
from unseam.optimise.verifier import Verified
from unseam.partition import Outcome, Plan
from unseam.partition.latency import Workload
from unseam.partition.summary import summarise
from unseam.profiles.fleet import Fleet
from unseam.targets import Target


def placements(before: list[Plan], best: Candidate) -> dict[str, TargetChange]:
    return {
        new.target.name: TargetChange(summarise(old), summarise(new), best.left(new))
        for old, new in zip(before, best.plans, strict=True)
    }


def speeds(workload: Workload, before: list[Plan], best: Candidate, search: Search) -> list[Speed]:
    """On each accelerator whose speed is known, and on the CPU that they all fall back to."""
    fleet, targets = search.request.fleet, search.request.targets
    old = _times(workload, before, fleet)
    if _has_open_sizes(workload.model) and not _has_open_sizes(best.model):
        old = dict.fromkeys(old)  # it was priced at the file's placeholders
    new = bare = _times(Workload(best.model, targets=targets), best.plans, fleet)
    guards = [each.name for each in best.rewritten.applied if each.is_guard]
    if guards and not best.healed and time.monotonic() < search.request.until:
        unguarded = search.attempt(best.choice.without(guards))
        if [p.outcome for p in unguarded.plans] == [p.outcome for p in best.plans]:
            bare = _times(Workload(unguarded.model, targets=targets), unguarded.plans, fleet)
    return [
        Speed(*key, old[key], ms, None if bare is new else max((ms or 0) - (bare[key] or 0), 0.0))
        for key, ms in new.items()
    ]


def _times(work: Workload, plans: list[Plan], fleet: Fleet) -> dict[tuple[str, str], float | None]:
    """By what it runs on, and the device."""
    found: dict[tuple[str, str], float | None] = {}
    for plan in (each for each in plans if _is_priced(each.target, fleet)):
        profile, loads = fleet.profile(plan.target.name), plan.outcome is not Outcome.FAILS
        found[plan.target.name, profile.name] = (
            work.latency(plan, profile).typical if loads else None
        )
    profile = fleet.device or fleet.profile("xnnpack")
    return found | {("cpu", profile.name): profile.cpu.milliseconds(work.on_cpu)}


def _has_open_sizes(model: Model) -> bool:
    """Beyond the batch, whose placeholder is a real size."""
    return any(-1 in (y.signature or ())[1:] for op in model.graphs[0].ops for y in op.outputs)


def _is_priced(target: Target, fleet: Fleet) -> bool:
    return not target.on_cpu and fleet.own_profile(target.name) is not None


def explicit_state(original: Model, fixed: Model) -> ExplicitState | None:
    own = {tensor.name for graph in original.entry_graphs for tensor in graph.inputs}
    given = [tensor.name for graph in fixed.entry_graphs for tensor in graph.inputs]
    names = {
        name.removesuffix("_in"): None for name in given if name.endswith("_in") and name not in own
    }
    first = original.graphs[0]
    return ExplicitState(list(names), len(first.inputs), len(first.outputs)) if names else None


def changes(verified: Verified) -> list[Change]:
    rewritten, counts = verified.candidate.rewritten, verified.candidate.counts
    made = [
        Change(
            rewrite.name,
            rewrite.exactness.value,
            counts[rewrite.name],
            rewrite.summary,
            [detail for source, detail in rewritten.model_changes if source is rewrite],
            verified.patch_errors.get(rewrite.name, 0.0),
        )
        for rewrite in rewritten.applied
    ]
    if rewritten.dead_ops:
        summary = "Remove ops whose results nothing uses."
        made.append(Change("remove-dead-ops", "exact", rewritten.dead_ops, summary, [], 0.0))
    if guards := rewritten.guards:
        summary = (
            "Refuse sizes that the file does not declare, at which the answers would be wrong."
        )
        made.append(Change("pin-inputs", "exact", len(guards), summary, guards, 0.0))
    return made
