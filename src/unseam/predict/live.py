"""Asking a target's real delegate, or its vendor's compiler."""

from collections.abc import Iterator
from pathlib import Path

from unseam.compare.generator import generator_of
from unseam.execute import LiteRT, litert_lm, litert_lm_jobs
from unseam.execute.litert_lm import LiteRTLM
from unseam.execute.stand_in import NO_STAND_IN
from unseam.execute.vendors import ToolVerdict, ask_tool
from unseam.ir import Model
from unseam.partition import Outcome, Placement, Plan, mirror
from unseam.predict.observed import disagreements
from unseam.predict.result import LiveReport
from unseam.targets import Target, get_target

_MOST_OPS_NAMED = 10


def ask(
    model: Model,
    plan: Plan,
    litert: LiteRT,
    tool_python: Path | None,
    client: LiteRTLM | None = None,
) -> LiveReport:
    """`client` is the runtime that apps use for this model, if that is not LiteRT itself."""
    target = plan.target
    if target.tool:
        return _report(plan, compiled(model, target, litert, tool_python))
    if target.engine is None:
        return LiveReport(
            None, unavailable=f"{target.name} has no judge that runs without a device"
        )
    if not litert.available(target.engine):
        where = f"on {litert.host}" if litert.has_runner else "here"
        return LiveReport(None, unavailable=f"the {target.name} delegate does not run {where}")
    if client and target.engine == "gpu" and litert_lm.is_installed():
        return _in_client(plan, client, model)
    if target.engine == "xnnpack" and model.is_for_litert_lm:  # the Interpreter inlines nothing
        plan = mirror(model, get_target(target.name))
    seen = litert.observe(model, target.engine)
    if (seen.failure or "").startswith(NO_STAND_IN):
        return LiveReport(None, unavailable=seen.failure)
    device = litert.gpu if target.engine == "gpu" else None
    found = tuple(disagreements(plan, seen))
    return LiveReport(seen.outcome, device, seen.failure, found, host=litert.host)


def _in_client(plan: Plan, client: LiteRTLM, model: Model) -> LiveReport:
    """It loads a model whole, or not at all."""
    generator = generator_of(model)
    capacity = generator.capacity if generator else None
    failure = client.call(litert_lm_jobs.load, "gpu16", capacity).failure
    found = []
    if bool(failure) == (plan.outcome is Outcome.WHOLE):
        actual = f"it fails: {failure}" if failure else "it is whole"
        found.append(f"predicted the outcome {plan.outcome}, but {actual}")
    device = f"{client.litert.gpu}, in {litert_lm.TITLE}"
    return LiveReport("fails" if failure else "whole", device, failure, tuple(found))


def compiled(model: Model, target: Target, litert: LiteRT, python: Path | None) -> ToolVerdict:
    assert target.tool
    with litert.as_file(model) as path:
        return ask_tool(target.tool, Path(path), target.name.partition("@")[0], python)


def _report(plan: Plan, verdict: ToolVerdict) -> LiveReport:
    if verdict.unavailable:
        return LiveReport(None, unavailable=verdict.unavailable)
    if verdict.failure:
        outcome = Outcome.FAILS
    else:
        split = Outcome.PARTIAL if verdict.partitions else Outcome.NONE
        outcome = split if verdict.left else Outcome.WHOLE
    found = tuple(tool_disagreements(plan, verdict))
    return LiveReport(outcome.value, verdict.version, verdict.failure, found, cost=verdict.cost)


def tool_disagreements(plan: Plan, verdict: ToolVerdict) -> Iterator[str]:
    if verdict.failure or plan.outcome is Outcome.FAILS:
        if bool(verdict.failure) != (plan.outcome is Outcome.FAILS):
            actual = f"it fails: {verdict.failure}" if verdict.failure else "it compiles"
            yield f"predicted the outcome {plan.outcome}, but {actual}"
        return
    graph = plan.first
    differing = [
        (index, op)
        for index, op in enumerate(graph.graph.ops)
        if (op in graph.delegated) == (index in verdict.left)
    ]
    for index, op in differing[:_MOST_OPS_NAMED]:
        predicted = graph.placement(op)
        actual = "left on the CPU" if predicted is Placement.DELEGATED else "taken"
        why = f": {verdict.reasons[index]}" if index in verdict.reasons else ""
        yield f"#{index} {op.label} was predicted {predicted}, but is {actual}{why}"
    if len(differing) > _MOST_OPS_NAMED:
        yield f"and so for {len(differing) - _MOST_OPS_NAMED} more ops"
    if not differing and len(graph.partitions) != verdict.partitions:
        yield f"predicted {len(graph.partitions)} partitions, but there are {verdict.partitions}"
