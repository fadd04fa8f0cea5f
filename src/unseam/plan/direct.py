"""Putting a graph on the back end that the caller names, at once and with no measuring."""

import atexit
import threading
from contextlib import ExitStack
from functools import cache, partial

from unseam.execute import LiteRT
from unseam.execute.cache import Cache
from unseam.execute.engines import get_backend
from unseam.execute.interface import Part, Settings
from unseam.ir import Model
from unseam.lowering.axes import RANK
from unseam.partition import Outcome, mirror
from unseam.plan.eligibility import refusals
from unseam.plan.explanation import why_here
from unseam.plan.placing import preferring
from unseam.plan.routes import (
    Job,
    Variant,
    device_of,
    in_turn,
    link,
    split_route,
    whole_route,
)
from unseam.profiles.fleet import Fleet, this_core
from unseam.runtime.partition_runner import Conditions
from unseam.runtime.session import Session
from unseam.runtime.trial import Trials
from unseam.targets import Target, common, get_target
from unseam.targets.gpu.composites import is_fused

_CPU = "xnnpack"
_HERE = Fleet(core=this_core())
_lock = threading.RLock()  # for the child processes, which are kept for the next graph

# LiteRT's own kernels each stop at some rank from 4 up, and some crash beyond it.
_KERNELS = Target(
    "kernels", "LiteRT's own kernels", "", "", [common.max_rank.on(unless="RESHAPE", limit=RANK)],
    max_partitions=None, on_cpu=False,
)  # fmt: skip
_SIMPLIFYING = ("fold-output-scale", "fuse-activation", "merge-casts", "merge-reshapes", "rank4-")


def simplified(model: Model) -> Model:
    """A model that was written op by op, at ranks that any engine runs and with its layers fused.

    Other rewrites wait until a target needs them, since they keep only finite answers.
    """
    from unseam.optimise.driver import apply_rewrites
    from unseam.rewrites import all_rewrites
    from unseam.rewrites.rewrite import Context

    rewrites = [each for each in all_rewrites() if each.name.startswith(_SIMPLIFYING)]
    with _lock:
        return apply_rewrites(
            model, rewrites, Context([_KERNELS], _helpers()[0], fleet=_HERE)
        ).model


def rewritten_for(model: Model, backend: str) -> Model:
    """What `fix` would choose for the back end's target, without the verification."""
    name = get_backend(backend).target
    if name is None:
        return model
    plan = mirror(model, get_target(name).in_float32())
    if plan.outcome is Outcome.WHOLE and not (plan.hazards or any(map(is_fused, model.ops()))):
        return model
    from unseam.optimise.request import Request  # loading every rewrite takes a moment
    from unseam.optimise.search import Search

    request = Request([plan.target], fleet=_HERE, whole=True, for_session=True)
    with _lock:
        return Search(model, request, _helpers()[0]).best().model


def session_on(model: Model, backend: str, threads: int | None = None) -> Session:
    """The first graph, at its own shapes: all that can be on `backend`, and the rest on the CPU."""
    job = Job(0, tuple(tensor.shape for tensor in model.graphs[0].inputs))
    is_there = device_of(backend) is not None
    fixed = rewritten_for(model, backend if is_there else _CPU)
    variant = Variant(fixed, {job: fixed.graphs[0]})
    if backend == _CPU or not is_there:  # the session then falls back, and says why
        route = whole_route(variant, job, backend)
        route.partitions[0].why = "it was asked for"
    else:
        graph, wanted = fixed.graphs[0], get_backend(backend)
        pieces = preferring(fixed, graph, wanted, get_backend(_CPU)).pieces
        refused = refusals(fixed, graph, wanted)
        route = split_route(variant, job, in_turn(pieces), partial(why_here, backend, refused, {}))
    original = variant.whole(backend).part if fixed is model else Part.of(model)
    plan = link("graph", original, [route], threads or 1)
    with _lock:
        return Session(plan, Conditions(Settings(plan.threads), False, _helpers()[1], [backend]))


class _KeptTrials(Trials):
    def close(self) -> None:
        """The child stays until the program ends."""


@cache
def _helpers() -> tuple[LiteRT, Trials]:
    stack, trials = ExitStack(), _KeptTrials(Cache(None))
    stack.callback(Trials.close, trials)
    atexit.register(stack.close)
    return stack.enter_context(LiteRT()), trials
