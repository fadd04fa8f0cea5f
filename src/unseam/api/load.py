import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from unseam.arguments import sources
from unseam.arguments.sources import ModelSource, StrPath, Words
from unseam.errors import UnseamError
from unseam.execute.cache import Cache
from unseam.execute.interface import BackendError
from unseam.plan.settings import (
    CacheChoice,
    checked_settings,
    named_backends,
    open_cache,
)
from unseam.runtime.bundle import is_bundle, read_bundle
from unseam.runtime.events import Event, EventLog
from unseam.runtime.execution_plan import ExecutionPlan
from unseam.runtime.partition_runner import Conditions
from unseam.runtime.session import Session
from unseam.runtime.trial import DEFAULT_SECONDS, Trials


def load(
    model: ModelSource,
    *,
    threads: int | None = None,
    backends: Words = (),
    options: Mapping[str, str] | None = None,
    strict: bool = False,
    self_test: bool | float = False,
    policy: StrPath | None = None,
    trial_seconds: float = DEFAULT_SECONDS,
    cache: CacheChoice = True,
    **planning: Any,
) -> Session:
    """A session for a bundle, or for a `.tflite` model, which is planned now or found in the cache.

    `threads` defaults to the bundle's, or to 1. With `strict`, whatever would fall back raises.
    `self_test` compares each accelerated partition with the CPU, within the usual limit or the one
    given. A model takes the planning arguments of `compile` too. A bundle's plan is fixed: it uses
    only those of its back ends that `backends` names, if any are, and a delegate library only then.
    """
    if not 0 < trial_seconds < math.inf:
        raise UnseamError(f"the time for a trial is {trial_seconds}; give some seconds.")
    source, stored = sources.one_source(model), open_cache(cache)
    named, log = named_backends(backends), EventLog()
    if is_bundle(source):
        plan = _from_bundle(source, planning)
    else:
        planning |= {"threads": 1 if threads is None else threads, "options": options}
        plan, left_out = _planned(source, named, planning, stored)
        named = [partition.backend for partition in plan.partitions]
        for cause in left_out:
            if strict:
                raise BackendError(f"{cause} strict forbids falling back.")
            log.add(Event("create", cause))
    settings = checked_settings(plan.threads if threads is None else threads, options, stored)
    conditions = Conditions(settings, strict, Trials(stored, trial_seconds), named, log=log)
    return Session(plan, conditions, None if policy is None else Path(policy), self_test)


def _from_bundle(source: Path | bytes, planning: Mapping[str, Any]) -> ExecutionPlan:
    if fixed := sorted(planning.keys() - {"pad"}):
        raise UnseamError(f"a bundle's plan is fixed; compile it again to change {fixed[0]}.")
    plan = read_bundle(source)
    return replace(plan, pad=planning.get("pad", plan.pad))


def _planned(
    source: Path | bytes, named: list[str], planning: Mapping[str, Any], cache: Cache
) -> tuple[ExecutionPlan, list[str]]:
    """The plan, and how it falls short of the back ends that were named."""
    from unseam.plan.options import PlanOptions  # a bundle needs neither
    from unseam.plan.planning import cached_plan

    model, notes = sources.load(source), list[str]()
    request = PlanOptions(backends=named, **planning).request(model, cache, notes)
    plan = cached_plan(model, request, cache)
    if absent := tuple(f"{name} " for name in named if name not in request.backends):
        return plan, [note for note in notes if note.startswith(absent)]
    if named and not any(partition.backend in named for partition in plan.partitions):
        explanation = " ".join(plan.schedules[0].explanation)
        return plan, [f"nothing runs on {' or '.join(named)}. {explanation}"]
    return plan, []
