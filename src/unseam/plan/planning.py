"""From a model and a request to a plan, through the compile cache."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from unseam.arguments.progress import Progress
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.execute.cache import Cache
from unseam.execute.engines import get_backend
from unseam.execute.engines.advice import flex_advice
from unseam.execute.interface import Part
from unseam.ir import Model
from unseam.ir.collector import rare_collections
from unseam.plan.chooser import Chooser
from unseam.plan.request import FLEX, Request
from unseam.plan.result import Candidate
from unseam.plan.route_tester import RouteTester
from unseam.plan.routes import Route, link, whole_route
from unseam.plan.variants import Variants
from unseam.runtime.bundle import bundle_bytes, read_bundle
from unseam.runtime.execution_plan import ExecutionPlan


class Planned(NamedTuple):
    plan: ExecutionPlan
    candidates: list[list[Candidate]]  # for each schedule


def cached_plan(model: Model, request: Request, cache: Cache) -> ExecutionPlan:
    if stored := cache.get(_key(Part.of(model), request)):
        with suppress(UnseamError):
            return replace(read_bundle(stored), name=_name(model))
    return make_plan(model, request, cache, []).plan


def make_plan(
    model: Model, request: Request, cache: Cache, notes: list[str], progress: Progress | None = None
) -> Planned:
    needs_flex = any(op.is_flex for graph in model.live_graphs() for op in graph.ops)
    if needs_flex and not any(name.partition(":")[0] == FLEX for name in request.backends):
        raise UnseamError(flex_advice(model))
    original, routes = Part.of(model), list[Route]()
    candidates: list[list[Candidate]] = []
    with LiteRT() as litert, RouteTester(original, request.settings) as tester, rare_collections():
        variants = Variants(model, request, litert, progress or _silent, notes)
        for job in variants.jobs:
            if routes and variants.shares_state:
                first = routes[0]
                routes.append(whole_route(first.variant, job, first.backends[0]))
                routes[-1].schedule.explanation = ["It shares its state with the first signature."]
                candidates.append([])
                continue
            chooser = Chooser(job, variants, request, tester, cache)
            routes.append(chooser.choose())
            candidates.append(list(chooser.candidates.values()))
    if variants.shares_state and len({each for r in routes for each in r.partitions}) > 1:
        raise UnseamError("no one back end takes the whole model, which its shared state needs.")
    plan = link(_name(model), original, routes, request.settings.threads, request.pad)
    if cache.folder:
        cache.put(_key(original, request), bundle_bytes(plan))
    return Planned(plan, candidates)


def _silent(stage: str, done: int, total: int) -> None:
    pass


def _name(model: Model) -> str:
    return model.path.name if model.path else "model"


def _key(original: Part, request: Request) -> object:
    """Each device names its engine's version. XNNPACK is always there to fall back on."""
    samples = hashlib.sha256()
    for entry, own in request.samples.items():
        for array in (array for sample in own for array in sample):
            samples.update(repr((entry, array.shape)).encode() + array.tobytes())
    settings = replace(request.settings, cache=None)
    asked = replace(request, samples={}, settings=settings)
    return ["plan", original.digest, get_backend("xnnpack").probe(), asked, samples.hexdigest()]
