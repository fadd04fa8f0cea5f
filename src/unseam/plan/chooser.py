"""Choosing the route for one job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from unseam.arguments.samples import samples_to_test
from unseam.compare import noise
from unseam.compare.probes import Probe
from unseam.errors import UnseamError
from unseam.execute import runner
from unseam.execute.cache import Cache
from unseam.execute.engines import get_backend
from unseam.plan import prices
from unseam.plan.eligibility import refusals
from unseam.plan.explanation import explain, why_here
from unseam.plan.placing import preferring, random_placement
from unseam.plan.processors import relative_power
from unseam.plan.request import CPU, PLAIN_CPU, Request
from unseam.plan.result import Candidate
from unseam.plan.route_tester import RouteTester
from unseam.plan.routes import (
    Job,
    Route,
    Variant,
    device_of,
    in_turn,
    split_route,
    whole_route,
)
from unseam.plan.solver import Objective, Piece, Split
from unseam.plan.variants import Variants
from unseam.profiles import Profile

_MOST_SAMPLES = 16
_WORTH_CHANGING = 0.99  # of the cost of a simpler route
_WORTH_MIXING_MS = 0.2  # below this, the seams would cost more than any op can gain


@dataclass
class Chooser:
    job: Job
    variants: Variants
    request: Request
    tester: RouteTester
    cache: Cache
    candidates: dict[Route, Candidate] = field(default_factory=dict)  # the simplest first
    _routes: dict[object, Route] = field(default_factory=dict)

    def choose(self) -> Route:
        stock, notes = self._stock(), list[str]()
        if self.request.random_split is not None and self._is_free:
            winner = self._at_random(self.request.random_split)
            self.candidates[winner] = replace(_unpriced(winner), chosen=True)
            winner.schedule.explanation = ["The split was drawn at random, and is unchecked."]
            return winner
        winner = self._by_merit(stock, notes)
        self.candidates.setdefault(winner, _unpriced(winner)).chosen = True
        winner.schedule.explanation = notes + explain(list(self.candidates.values()))
        return winner

    def _by_merit(self, stock: Route, notes: list[str]) -> Route:
        self._add_preferred()
        is_alone = [route.label for route in self.candidates] == [stock.label]
        is_alone &= not (self.request.buckets or self.request.profile)
        if is_alone and len(stock.partitions) == 1:
            self.candidates.clear()
            return stock  # nothing to compare it with
        cpu = runner.stock("xnnpack", self.variants.litert).evaluate
        if failure := self.tester.set_reference(stock, self._probes(), cpu):
            notes.append(f"Nothing was compared, as no sample runs ({failure}). Give --samples.")
            return self._unless_constrained(stock)
        if self.request.profile:
            self._add_estimated(self.request.profile)
        else:
            self._check(list(self.candidates))
            self._time()
            self._add_mixed()
        if (winner := self._leader()) is None:
            return self._unless_constrained(stock)
        if self._can_run(winner) and not all(get_backend(b).trusted for b in winner.backends):
            self.tester.export(winner)
        return winner

    @property
    def _is_free(self) -> bool:
        """Whether the job can go to engines that take only static shapes and keep no state."""
        return self.job.shapes is not None and not self.variants.shares_state

    @property
    def _backends(self) -> list[str]:
        if self._is_free:
            return list(self.request.backends)
        return [name for name in self.request.backends if get_backend(name).keeps_state] or [CPU]

    def _stock(self) -> Route:
        """What LiteRT itself would do: the model as given, on the CPU."""
        given = self.variants.given
        job = next(job for job in given.graphs if job.entry == self.job.entry)
        others = [get_backend(name) for name in (PLAIN_CPU, *self.request.backends)]
        graph = given.graphs[job]
        whole = (each for each in [get_backend(CPU), *others] if each.keeps_state)
        if able := next((b for b in whole if not refusals(given.model, graph, b)), None):
            route = whole_route(given, job, able.name)
        else:
            pieces = preferring(given.model, graph, get_backend(CPU), others).pieces
            route = split_route(given, job, in_turn(pieces))
        return replace(route, schedule=replace(route.schedule, shapes=self.job.shapes))

    def _probes(self) -> list[Probe]:
        graph, shapes = self.variants.original.entry_graphs[self.job.entry], self.job.shapes
        sizes = {x.name: shape for x, shape in zip(graph.inputs, shapes or (), strict=False)}
        own = self.request.samples.get(self.job.entry, ())
        probes = samples_to_test(graph, own, sizes, pinned=bool(shapes))
        return probes[:_MOST_SAMPLES] if probes[0].is_given else probes

    def _at_random(self, seed: int) -> Route:
        variant = self.variants.jobs[self.job]
        backends = list(map(get_backend, dict.fromkeys([*self._backends, CPU])))
        split = random_placement(variant.model, variant.graphs[self.job], backends, seed)
        return split_route(variant, self.job, in_turn(split.pieces), lambda _: "drawn at random")

    def _add_preferred(self) -> None:
        """For each back end and form of the model: whole there, or as nearly as can be."""
        errors = []
        for name in self._backends:
            for variant in self.variants.for_backend(self.job, name):
                try:
                    self._add_preferring(variant, name)
                except UnseamError as error:
                    errors.append(error)
        if errors and not self.candidates:
            raise errors[0]

    def _add_preferring(self, variant: Variant, name: str) -> None:
        model, graph, backend = variant.model, variant.graphs[self.job], get_backend(name)
        refused = refusals(model, graph, backend)
        if not self._is_free or model.unknown_fields:
            if not refused and backend.keeps_state:
                self._add(variant, [[Piece(name, graph.ops)]])
            return
        fallbacks = list(map(get_backend, [CPU, *self._backends, PLAIN_CPU]))
        limits = self.request.limits(graph)
        split = preferring(model, graph, backend, fallbacks, limits)
        self._add(variant, in_turn(split.pieces), partial(why_here, name, refused, limits.pins))

    def _add_estimated(self, profile: Profile) -> None:
        self.candidates.clear()
        self._routes.clear()
        request = replace(self.request, backends={name: device_of(name) for name in self._backends})
        for variant in self._forms():
            graph = variant.graphs[self.job]
            for split, stages in prices.estimated(variant.model, graph, request, profile):
                if self._is_free or len(split.pieces) == 1:
                    self._price(self._add(variant, stages), split)
        # Checking is slow, so only as many as it takes to find a right one.
        checked: set[Route] = set()
        while (leader := self._leader()) and leader not in checked and self._can_run(leader):
            checked.add(leader)
            self._check([leader])

    def _price(self, route: Route, split: Split) -> None:
        candidate = self.candidates[route]
        candidate.gap = split.gap
        if self.request.objective is Objective.ENERGY:
            candidate.energy = split.cost
        else:
            candidate.ms = split.cost

    def _add_mixed(self) -> None:
        """The solver's splits of the forms that did best on some back end."""
        leader = self._leader()
        if not leader or len(self._backends) < 2 or not self._is_free:
            return
        if (self.candidates[leader].ms or 0) < _WORTH_MIXING_MS and not self.request.is_constrained:
            return
        ranked = sorted(self._in_the_running(), key=self._cost)
        accelerated = [route for route in ranked if self._is_accelerated(route)]
        known = set(self.candidates)
        for variant in dict.fromkeys(route.variant for route in [leader, *accelerated[:1]]):
            self.variants.progress("Pricing each op", 0, 1)
            graph = variant.graphs[self.job]
            for split, stages in prices.measured(variant.model, graph, self.request, self.cache):
                self.candidates[self._add(variant, stages)].gap = split.gap
        if new := [route for route in self.candidates if route not in known]:
            self.tester.keep_only([leader])
            self._check(new)
            self._time([leader, *new])

    def _is_accelerated(self, route: Route) -> bool:
        return any(each.device and each.device.kind != "cpu" for each in route.partitions)

    def _forms(self) -> list[Variant]:
        forms = (v for name in self._backends for v in self.variants.for_backend(self.job, name))
        return list(dict.fromkeys(forms))

    def _add(
        self,
        variant: Variant,
        stages: list[list[Piece]],
        why: Callable[[Piece], str] = lambda piece: "it costs least there",
    ) -> Route:
        key = variant, tuple(tuple((p.processor, *p.ops) for p in stage) for stage in stages)
        if key not in self._routes:
            route = self._routes[key] = split_route(variant, self.job, stages, why)
            self.candidates[route] = _unpriced(route)
        return self._routes[key]

    def _check(self, routes: list[Route]) -> None:
        for done, route in enumerate(routes):
            self.variants.progress("Checking each candidate", done, len(routes))
            self.candidates[route].rejected = self._fault(route)

    def _fault(self, route: Route) -> str | None:
        """Unasked, a route must be as close as a CPU, and keep a quantised model's answers."""
        named = self.request.named
        asked = noise.of_backend(self.request.settings.options)
        verdict = self.tester.verdict(route, asked if named or asked.is_half else noise.CPU)
        if isinstance(verdict, str):
            return verdict
        if self.tester.judge.is_coarse and not (named or verdict.is_plain):
            return f"it rounds differently, by {verdict.error:.2g}; name its back end to allow that"
        # `fix` has judged this one with a look inside, which a route does not allow.
        verified = route.variant.fixed_for == CPU and route.backends == [CPU]
        verified &= self.variants.jobs[self.job] is self.variants.given
        if verdict.passed or verified:
            return None
        return f"off by {verdict.error:.2g}, limit {verdict.limit:.2g}"

    def _time(self, routes: list[Route] | None = None) -> None:
        """Two timings are not comparable, so a later one is scaled by its first route's time."""
        timed = [r for r in routes or self.candidates if not self.candidates[r].rejected]
        self.variants.progress("Timing the candidates", 0, 1)
        timings = self.tester.time(timed)
        if timed and timed[0] in timings and (before := self.candidates[timed[0]].ms):
            drift = before / timings[timed[0]]
        else:
            drift = 1
        for route, ms in timings.items():
            candidate = self.candidates[route]
            candidate.ms, candidate.measured = ms * drift, True
            if self.request.objective is Objective.ENERGY:
                parts = [ms] if len(route.partitions) == 1 else self.tester.ms_by_partition(route)
                if parts is None:
                    candidate.rejected = "it failed while it was timed"
                    continue
                shares = zip(parts, route.partitions, strict=True)
                candidate.energy = drift * sum(t * relative_power(p.backend) for t, p in shares)

    def _in_the_running(self) -> Iterator[Route]:
        for route, candidate in self.candidates.items():
            if not candidate.rejected and (candidate.ms, candidate.energy) != (None, None):
                yield route

    def _cost(self, route: Route) -> float:
        candidate = self.candidates[route]
        return (candidate.ms or 0) if candidate.energy is None else candidate.energy

    def _leader(self) -> Route | None:
        leader = None
        for route in self._in_the_running():
            if leader is None or self._cost(route) < _WORTH_CHANGING * self._cost(leader):
                leader = route
        return leader

    def _can_run(self, route: Route) -> bool:
        return all(each.device or get_backend(each.backend).trusted for each in route.partitions)

    def _unless_constrained(self, stock: Route) -> Route:
        if not (self.request.is_constrained and self._is_free):
            return stock
        usable = (route for route, each in self.candidates.items() if not each.rejected)
        if route := next(usable, None):
            return route
        causes = "; ".join(f"{c.description}: {c.rejected}" for c in self.candidates.values())
        raise UnseamError(f"no plan within the pins and limits works. {causes}.")


def _unpriced(route: Route) -> Candidate:
    rewritten = route.variant.fixed_for is not None
    return Candidate(route.label, route.backends, len(route.partitions), rewritten)
