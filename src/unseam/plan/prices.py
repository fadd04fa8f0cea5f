"""The splits that the solver proposes for one form of the model."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.execute.cache import Cache
from unseam.ir import Graph, Model
from unseam.plan import processors
from unseam.plan.placing import cheapest, side_by_side
from unseam.plan.request import CPU, Request
from unseam.plan.routes import device_of, in_turn
from unseam.plan.solver import Objective, Piece, Split, stages
from unseam.profiles import Profile

_PRICING_SECONDS = 2.0


class Proposal(NamedTuple):
    split: Split
    stages: list[list[Piece]]


def estimated(model: Model, graph: Graph, request: Request, profile: Profile) -> Iterator[Proposal]:
    """Whole on each processor that can take it all, then the cheapest split."""
    offers = processors.estimated(model, graph, {CPU: device_of(CPU), **request.backends}, profile)
    for chosen in [*([each] for each in offers), offers]:
        with suppress(UnseamError):  # a limit, or an op, rules these out
            limits, seconds = request.limits(graph), request.seconds
            split = cheapest(model, graph, chosen, limits, request.objective, seconds)
            yield Proposal(split, in_turn(split.pieces))


def measured(model: Model, graph: Graph, request: Request, cache: Cache) -> Iterator[Proposal]:
    """The cheapest split, then forms of it that run at the same time, if threads allow."""
    devices = {name: device for name, device in request.backends.items() if device}
    offers = processors.measured(model, graph, devices, request.settings, cache, _PRICING_SECONDS)
    try:
        limits = request.limits(graph)
        split = cheapest(model, graph, offers, limits, request.objective, request.seconds)
    except UnseamError:
        return
    yield Proposal(split, in_turn(split.pieces))
    if request.objective is Objective.LATENCY:
        for each in filter(None, [split, side_by_side(model, graph, offers, split, limits)]):
            grouped = stages(each.pieces)
            on_cpu = (sum(devices[p.processor].kind == "cpu" for p in stage) for stage in grouped)
            # With one thread the user has given us one core, which two CPU engines cannot share.
            if max(on_cpu) <= request.settings.threads:
                yield Proposal(each, grouped)
