"""Finding the first op that a back end gets wrong, by running pieces of the graph on it.

Every piece starts from the reference's values, so it inherits no error. No rule is consulted.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from unseam.compare.error import worst_error
from unseam.compare.judge import Judge, Tolerance, Verdict
from unseam.diagnose.pieces import Piece, can_stand_alone, cut_out
from unseam.diagnose.trace import Values, columns
from unseam.execute import Sample
from unseam.execute.runner import Runner
from unseam.ir import Graph, Op, Tensor, opset

COARSE_DRIFT = 0.1
"""The error up to which a quantised result is not worth a closer look."""

# What follows one of these can look right whatever came before.
_SQUASHERS = opset.names("ARG_MAX ARG_MIN LOGISTIC SOFTMAX TANH")
_STRETCH = 32  # ops tried at a time
_SHORT = 8  # and how few are no longer halved
_LEAD_IN = 10  # earlier ops that go with them: a fused normalisation is nearly as long
_MOST_SUSPECTS = 32
_COARSE_MARGIN = (
    3.0  # among hundreds of quantised pieces, some stray past the usual bound by chance
)


@dataclass
class Evidence:
    """A piece that is wrong by more than rounding explains."""

    piece: Piece
    op: Op  # which writes the first wrong tensor
    error: float
    limit: float
    samples: list[Sample]  # the worst first


@dataclass
class _Trial:
    piece: Piece
    samples: list[Sample]
    verdict: Verdict | None  # None if the back end fails on it
    margin: float = 1.0  # the excess at which it is a fault


@dataclass
class Search:
    graph: Graph
    delegated: list[Op]
    engine: Runner
    cpu: Runner
    truth: list[Values]
    tolerance: Tolerance
    outputs_are_wrong: bool
    crashes: bool = False  # the whole graph does not run, so a piece that does not is the cause
    tried: int = 0
    failed: int = 0  # pieces that did not run
    _trials: dict[tuple[frozenset[Op], frozenset[Tensor]], _Trial | None] = field(
        default_factory=dict
    )

    @cached_property
    def _region(self) -> set[Op]:
        return set(self.delegated)

    @cached_property
    def _ops(self) -> list[Op]:
        return list(filter(can_stand_alone, self.delegated))

    @cached_property
    def _places(self) -> dict[Op, int]:
        return {op: place for place, op in enumerate(self._ops)}

    def first_fault(self, suspects: Sequence[Op]) -> Evidence | None:
        """`suspects` looked wrong with every tensor handed out, which keeps ops from fusing.

        So each is tried alone, and all that comes before the first wrong one is tried in stretches
        that fuse as the whole does.
        """
        known = self.first_alone(suspects[:_MOST_SUSPECTS])
        earlier = [op for op in self._ops if not known or op.position < known.op.position]
        for start in range(0, len(earlier), _STRETCH):
            if found := self._narrow(earlier[start : start + _STRETCH]):
                return found
        if known:
            return known
        for op in suspects[:_MOST_SUSPECTS]:
            if op in self._places and (found := self._smallest([*self._lead_in([op]), op])):
                return found
        return self._smallest(self._ops) if self.outputs_are_wrong and self._ops else None

    def evidence(self, ops: Iterable[Op], hidden: Iterable[Tensor] = ()) -> Evidence | None:
        trial = self._differing(ops, hidden)
        if trial is None:
            return None
        piece, verdict = trial.piece, trial.verdict
        if verdict is None:
            return Evidence(piece, piece.ops[-1], math.inf, 0.0, trial.samples)
        for tensor, found in zip(piece.outputs, verdict.outputs, strict=True):
            # A strict tolerance can fail a model, but cannot make a fault out of rounding.
            if found.excess > trial.margin and found.error >= (self.tolerance.error or 0):
                assert tensor.producer
                samples = [trial.samples[number] for number in verdict.worst_first()]
                return Evidence(piece, tensor.producer, found.error, verdict.limit, samples)
        return None

    def _narrow(self, stretch: list[Op]) -> Evidence | None:
        ops = [
            op
            for op in self._lead_in(stretch) + stretch
            if op.type not in _SQUASHERS or self.crashes
        ]
        if not self._differing(ops):
            return None
        if len(stretch) > _SHORT:
            middle = len(stretch) // 2
            if found := self._narrow(stretch[:middle]) or self._narrow(stretch[middle:]):
                return found
            return self._smallest(ops)
        # An op that magnifies any rounding can excuse its neighbours, though not on their own.
        return self._smallest(ops) or self.first_alone(stretch)

    def first_alone(self, ops: Sequence[Op]) -> Evidence | None:
        return next(filter(None, (self.evidence([op]) for op in ops if can_stand_alone(op))), None)

    def _lead_in(self, stretch: list[Op]) -> list[Op]:
        """The ops just before, and those that feed it from further back."""
        start = self._places[stretch[0]]
        ops = {*self._ops[max(start - _LEAD_IN, 0) : start], *stretch}
        feeding = set(stretch)
        for _ in range(2):
            feeding = {
                t.producer for op in feeding for t in op.inputs if t.producer in self._places
            }
            ops |= feeding
        return sorted(ops.difference(stretch), key=self._places.__getitem__)

    def _smallest(self, ops: list[Op]) -> Evidence | None:
        """Drop ever shorter runs of ops while the rest is wrong; last ops first, to keep the first
        fault. Then drop the outputs that only stood for the rest of the graph."""
        best = self.evidence(ops)
        if best is None:
            return None
        length = max(len(ops) // 2, 1)
        while length:
            before = len(ops)
            for end in range(len(ops), 0, -length):
                rest = ops[: max(end - length, 0)] + ops[end:]
                if found := self.evidence(rest):
                    ops, best = rest, found
            length = 1 if length == 1 and len(ops) < before else length // 2
        hidden: list[Tensor] = []
        for tensor in [t for t in best.piece.outputs if any(op in ops for op in t.consumers)]:
            found = self.evidence(ops, [*hidden, tensor])
            if found and found.op is best.op:
                hidden, best = [*hidden, tensor], found
        return best

    def _differing(self, ops: Iterable[Op], hidden: Iterable[Tensor] = ()) -> _Trial | None:
        key = frozenset(ops), frozenset(hidden)
        if key not in self._trials:
            if len(self._trials) > _STRETCH:  # they hold tensors
                self._trials = {k: trial for k, trial in self._trials.items() if trial is None}
            self._trials[key] = self._try(*key) if key[0] else None
        return self._trials[key]

    def _try(self, ops: frozenset[Op], hidden: frozenset[Tensor]) -> _Trial | None:
        piece = cut_out(self.graph, ops, self._region, hidden)
        self.tried += 1
        if not all(tensor in self.truth[0] for tensor in piece.inputs):
            self.failed += 1
            return None
        samples = columns(self.truth, piece.inputs)
        expected = self.cpu.run(piece.model, samples)
        actual = expected if expected.failure else self.engine.run(piece.model, samples)
        if actual.failure and self.crashes and not (expected.failure or actual.timed_out):
            return _Trial(piece, samples, None)
        if actual.failure:
            self.failed += 1
            return None
        judge, precision = (
            Judge(piece.graph, samples, expected.outputs, self.cpu.evaluate),
            self.engine.precision,
        )
        usual = COARSE_DRIFT if judge.is_coarse or precision.is_half else precision.limit
        differs = worst_error(expected.outputs, actual.outputs, piece.graph.outputs) > usual
        if judge.is_coarse and not (differs or self.outputs_are_wrong):
            return None
        verdict = judge.verdict(actual.outputs, precision)
        margin = _COARSE_MARGIN if judge.is_coarse and len(ops) > 1 else 1.0
        return _Trial(piece, samples, verdict, margin) if differs or not verdict.passed else None
