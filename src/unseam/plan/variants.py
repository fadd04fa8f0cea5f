"""The jobs that a plan must do, and the forms of the model that could do each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from unseam.arguments.progress import Progress
from unseam.compare.judge import Tolerance
from unseam.compare.noise import of_backend
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.execute.engines import get_backend
from unseam.ir import Graph, Model, Shape
from unseam.optimise.request import Request as FixRequest
from unseam.optimise.search import Search
from unseam.optimise.verifier import Verifier
from unseam.plan.request import Request
from unseam.plan.routes import Job, Variant
from unseam.profiles.fleet import Fleet, this_core
from unseam.rewrites.shapes.buckets import with_buckets
from unseam.targets import get_target


@dataclass
class Variants:
    original: Model
    request: Request
    litert: LiteRT
    progress: Progress
    notes: list[str]
    _fixed: dict[tuple[Variant, str], Variant | None] = field(default_factory=dict)

    @cached_property
    def given(self) -> Variant:
        entries = enumerate(self.original.entry_graphs)
        return Variant(self.original, {Job(n, _own_shapes(graph)): graph for n, graph in entries})

    @property
    def shares_state(self) -> bool:
        """Then one interpreter must serve every call, whatever its signature and shapes."""
        return self.original.has_state and (len(self.given.graphs) > 1 or self._is_dynamic)

    @cached_property
    def jobs(self) -> dict[Job, Variant]:
        """Each with its unrewritten model. Buckets come first, then any other shape."""
        pinned = dict.fromkeys(self._pinned.graphs, self._pinned) if self._pinned else {}
        return pinned | dict.fromkeys(self.given.graphs, self.given)

    def for_backend(self, job: Job, backend: str) -> Iterator[Variant]:
        """An engine with no rules of its own may still gain by what was done for XNNPACK."""
        base = self.jobs[job]
        yield base
        if self.request.rewrite and not self.original.unknown_fields:
            key = base, get_backend(backend).target or "xnnpack"
            if key not in self._fixed:
                self._fixed[key] = self._fix(*key)
            if fixed := self._fixed[key]:
                yield fixed

    @property
    def _is_dynamic(self) -> bool:
        return any(job.shapes is None for job in self.given.graphs)

    @cached_property
    def _pinned(self) -> Variant | None:
        """With no buckets, the declared shapes, since most engines take only static ones."""
        buckets = self.request.buckets
        if buckets and (self.shares_state or self.original.unknown_fields):
            why = "keeps state" if self.shares_state else "has fields that an edit would lose"
            raise UnseamError(f"a model that {why} cannot have buckets.")
        if not self._is_dynamic or self.shares_state or self.original.unknown_fields:
            return None
        try:
            model = with_buckets(self.original, buckets or [{}], self.litert)
        except UnseamError:
            if buckets:
                raise
            return None  # the declared shapes are only placeholders
        graphs = {}
        for signature in model.signatures:
            entry = self._entry_of(signature.key)
            if _own_shapes(self.original.entry_graphs[entry]) is None:
                graphs[Job(entry, _own_shapes(signature.graph))] = signature.graph
        return Variant(model, graphs)

    def _entry_of(self, bucket_key: str) -> int:
        """A bucket's key is that of the signature it came from, with its shapes added."""
        parents = [each for each in self.original.signatures if bucket_key.startswith(each.key)]
        parent = max(parents, key=lambda each: len(each.key), default=None)
        return self.original.entry_graphs.index(parent.graph) if parent else 0

    def _fix(self, base: Variant, target: str) -> Variant | None:
        half = of_backend(self.request.settings.options).is_half
        rules = get_target(target) if half else get_target(target).in_float32()
        profile = self.request.profile
        fleet = Fleet(profile) if profile else Fleet(core=this_core())
        # Whole at any price: the planner then weighs it against the model as it was.
        request = FixRequest([rules], fleet=fleet, whole=True, for_session=True)
        search = Search(base.model, request, self.litert, self.progress)
        own = self.request.samples.items() if base is self.given else ()
        samples = {self.original.entry_graphs[entry]: each for entry, each in own}
        verified = Verifier(base.model, search, Tolerance(), "cpu", samples).run()
        fixed, verification = verified.candidate.model, verified.verification
        if fixed is base.model:
            return None
        measured = {each.signature for each in verification.measurements}
        if not verification.passed or len(measured) < len(fixed.entry_graphs):
            self.notes.append(f"The model fixed for {target} is left out: it was not verified.")
            return None
        twins = dict(zip(base.model.entry_graphs, fixed.entry_graphs, strict=True))
        graphs = {job: twins[graph] for job, graph in base.graphs.items()}
        return Variant(fixed, graphs, target)


def _own_shapes(graph: Graph) -> tuple[Shape, ...] | None:
    is_dynamic = any(tensor.is_dynamic for tensor in graph.inputs)
    return None if is_dynamic else tuple(tensor.shape for tensor in graph.inputs)
