"""The arguments that steer planning, which `compile` and `load` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unseam.arguments.shapes import BucketSpec, resolve_buckets, resolve_shapes
from unseam.arguments.sources import StrPath, Words
from unseam.compare.samples import samples_by_graph
from unseam.errors import UnseamError
from unseam.execute.cache import Cache
from unseam.execute.engines import get_backend
from unseam.ir import Model
from unseam.ir.runnable import require_runnable
from unseam.plan.processors import has_figures
from unseam.plan.request import (
    CPU,
    Request,
    choose_backends,
    resolve_pins,
)
from unseam.plan.routes import device_of
from unseam.plan.settings import canonical, checked_settings, named_backends
from unseam.plan.solver import Objective
from unseam.profiles import get_profile

_PINNING = frozenset({"static-shapes"})  # no opt-in is needed: other shapes still run


@dataclass(frozen=True)
class PlanOptions:
    threads: int = 1
    backends: Words = ()
    options: Mapping[str, str] | None = None
    objective: str = "latency"
    device: StrPath | None = None
    max_partitions: int | None = None
    min_size: int = 1
    memory: Mapping[str, int] | None = None
    pins: Mapping[str | int, str] | None = None
    shapes: Mapping[str, Sequence[int]] | None = None
    buckets: Sequence[BucketSpec] = ()
    pad: bool = False
    rewrite: bool = True
    samples: StrPath | None = None
    seconds: float = 3
    random_split: int | None = None

    def request(self, model: Model, cache: Cache, notes: list[str]) -> Request:
        if self.objective not in tuple(Objective):
            raise UnseamError(f"the objective is {self.objective!r}; give latency or energy.")
        require_runnable(model.entry_graphs)
        settings = checked_settings(self.threads, self.options, cache)
        profile = None if self.device is None else get_profile(self.device)
        pins, named = resolve_pins(model, self.pins or {}), named_backends(self.backends)
        pinned = resolve_shapes(model, self.shapes or {})
        buckets = resolve_buckets(model, self.buckets, pinned, _PINNING)
        is_dynamic = any(t.is_dynamic for graph in model.entry_graphs for t in graph.inputs)
        if self.buckets and not is_dynamic:
            raise UnseamError("buckets need a dynamic dimension, and the model's inputs have none.")
        given = {} if self.samples is None else samples_by_graph(Path(self.samples), model)
        samples = {model.entry_graphs.index(graph): each for graph, each in given.items()}
        wanted = list(dict.fromkeys([*(named or [CPU] * bool(pins)), *pins.values()]))
        backends = choose_backends(wanted, model, profile is not None, notes)
        for name in [name for name in wanted if name in backends]:
            if profile and not has_figures(get_backend(name), backends[name], profile):
                notes.append(f"{name} is left out: the profile has no figures for it.")
                del backends[name]
        for name in set(pins.values()) - backends.keys():
            raise UnseamError(f"ops are pinned to {name}, which cannot be used. {' '.join(notes)}")
        return Request(
            backends or {CPU: device_of(CPU)},
            settings,
            bool(wanted),
            Objective(self.objective),
            profile,
            self.max_partitions,
            self.min_size,
            {canonical(name): limit for name, limit in (self.memory or {}).items()},
            pins,
            buckets or [pinned] * bool(pinned and is_dynamic),
            self.pad,
            self.rewrite,
            self.seconds,
            self.random_split,
            samples,
        )
