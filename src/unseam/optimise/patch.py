"""The record of one applied rewrite, from which it can be verified on its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from unseam.ir import Model, Op, Origin, Tensor
from unseam.ir.copying import extract, free_tensors
from unseam.ir.ranges import Interval, type_range, value_range
from unseam.rewrites.rewrite import MODEST_INPUT, Exactness, Rewrite

_PATTERN_LIMIT = 256  # ops searched between a patch's inputs and its root


@dataclass
class Patch:
    """Snapshots of the ops before and after. Later edits do not disturb them."""

    rewrite: Rewrite
    exactness: Exactness
    origins: frozenset[Origin]
    before: list[Op]
    after: list[Op]
    results: Sequence[Tensor]
    bounds: dict[Tensor, Interval]  # proved of the inputs, so the rewrite may rely on them
    ignored: frozenset[Tensor] = frozenset()  # outputs whose values mean nothing

    @staticmethod
    def record(rewrite: Rewrite, op: Op, built: list[Op], results: Sequence[Tensor]) -> "Patch":
        pattern = sorted(_pattern(op, built, results), key=lambda old: old.position)
        before = [old.copy(old.inputs, old.outputs) for old in pattern]
        # A patch may reuse what an op beside it computes. Both sides then need that op.
        read = {tensor for old in before for tensor in old.inputs}
        beside = {t.producer: None for t in free_tensors(built, results) if t not in read}
        if shared := [other.copy(other.inputs, other.outputs) for other in beside if other]:
            before, built = shared + before[-1:], shared + built
        bounds, assumed = {}, (-MODEST_INPUT, MODEST_INPUT) if rewrite.opt_in == "io" else None
        for tensor in free_tensors(before):
            if (proved := value_range(tensor, assumed)) != type_range(tensor):
                bounds[tensor] = proved
        exactness, ignored = rewrite.exactness_on(op), _scratch_outputs(op)
        return Patch(rewrite, exactness, op.origins, before, built, results, bounds, ignored)

    @property
    def root(self) -> Op:
        return self.before[-1]

    @property
    def inputs(self) -> list[Tensor]:
        needed = free_tensors(self.before) + free_tensors(self.after, self.results)
        return list(dict.fromkeys(needed))

    def models(self) -> tuple[Model, Model]:
        """Two small models with the same inputs, which should give the same outputs."""
        pairs = zip(self.root.outputs, self.results, strict=True)
        compared, inputs = {old: new for old, new in pairs if old not in self.ignored}, self.inputs
        before = extract(self.before, list(compared), inputs)
        return before, extract(self.after, list(compared.values()), inputs)


def _scratch_outputs(op: Op) -> frozenset[Tensor]:
    """TensorFlow leaves some further outputs uninitialised, where nothing is meant to read them."""
    further = op.outputs[1:] if op.is_flex else ()
    return frozenset(t for t in further if op.graph and not (t.consumers or t in op.graph.outputs))


def _pattern(root: Op, built: list[Op], results: Sequence[Tensor]) -> list[Op]:
    """The ops that the patch stands for: those between its inputs, or weights, and the root."""
    inputs = set(free_tensors(built, results))
    if inputs == set(free_tensors([root])):
        return [root]
    inside: dict[Op, bool] = {}
    pattern: list[Op] = []

    def visit(op: Op, depth: int) -> bool:
        if op not in inside:
            inside[op] = False
            needed = [tensor for tensor in op.inputs if not tensor.is_constant]
            reached = [tensor in inputs or leads_in(tensor, depth) for tensor in needed]
            if op is root or any(reached) or not needed:
                inside[op] = True
                pattern.append(op)
        return inside[op]

    def leads_in(tensor: Tensor, depth: int) -> bool:
        op = tensor.producer
        return op is not None and depth > 0 and visit(op, depth - 1)

    # Search no deeper than it takes to compute the root from the inputs. If the patch drops an
    # operand, no depth does; then the smallest pattern that meets every input stands.
    smallest: list[Op] = []
    for depth in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64):
        inside.clear()
        pattern.clear()
        visit(root, depth)
        if inputs <= {t for op in pattern for t in op.inputs}:
            if not inputs or inputs.issuperset(free_tensors(pattern)):
                return pattern
            smallest = smallest or pattern.copy()
        if len(inside) > _PATTERN_LIMIT:
            break
    return smallest or pattern
