"""What a rewrite puts in the place of one op, and the record from which that is verified."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b

from unseam.ir import Builder, Model, Op, Origin, Tensor
from unseam.ir.copying import extract, free_tensors
from unseam.ir.custom_options import stored_options
from unseam.ir.ranges import Interval, type_range, value_range
from unseam.rewrites.any_batch import DYNAMIC, Built, at_any_size
from unseam.rewrites.editor import check_results
from unseam.rewrites.rewrite import (
    MODEST_INPUT,
    Context,
    Exactness,
    NotApplicable,
    Rewrite,
    require,
)

UNEXPECTED_OPERANDS = "its operands are not of a form that the rewrite knows"

_PATTERN_LIMIT = 256  # ops searched between a patch's inputs and its root


class _Malformed(NotApplicable):
    pass


def propose(rewrite: Rewrite, op: Op, context: Context) -> Built:
    """The ops that `rewrite` would put in the place of `op`, and the tensors for its outputs."""
    build = partial(_build, rewrite, context)
    if rewrite.dynamic or not any(tensor.is_dynamic for tensor in op.inputs + op.outputs):
        built, results = build(op, Builder())
    else:
        # Its cost at the file's placeholder says little, so it needs a finding to clear.
        require(rewrite.clears and context.findings(op), DYNAMIC)
        try:
            built, results = at_any_size(op, build)
        except _Malformed:  # its constants fit only the declared size
            raise NotApplicable(DYNAMIC) from None
    check_results(op, results)
    return built, results


def _build(rewrite: Rewrite, context: Context, op: Op, builder: Builder) -> Built:
    try:
        returned = rewrite.function(op, builder, context)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        # The IR holds invalid ops too. A test sees to it that valid ones never come here.
        raise _Malformed(f"{UNEXPECTED_OPERANDS} ({error})") from error
    return builder.ops, [returned] if isinstance(returned, Tensor) else list(returned)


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

    def growth(self, stored: bool) -> int:
        """In the bytes of its constants if `stored`, and else of its other tensors."""
        sides = [{t for op in ops for t in op.tensors} for ops in (self.after, self.before)]
        sides[0].update(self.results)
        after, before = (sum(t.nbytes for t in side if t.is_constant == stored) for side in sides)
        return after - before

    @property
    def inputs(self) -> list[Tensor]:
        needed = free_tensors(self.before) + free_tensors(self.after, self.results)
        return list(dict.fromkeys(needed))

    @property
    def fingerprint(self) -> Hashable:
        """Equal for patches that a check cannot tell apart, as those in each layer of a model."""
        numbers: dict[Tensor, int] = {}

        def described(tensor: Tensor) -> Hashable:
            number, scales = numbers.setdefault(tensor, len(numbers)), tensor.quantization
            rounding = scales and (scales.scale.tobytes(), scales.zero_point.tobytes(), scales.axis)
            is_odd = tensor.sparsity or tensor.is_variable or (scales and scales.scheme)
            content = tensor if is_odd else blake2b(tensor.data or b"").digest()
            form = (
                tensor.is_constant,
                tensor.dtype,
                tensor.shape,
                tensor.signature,
                rounding,
                content,
            )
            return number, form, self.bounds.get(tensor), tensor in self.ignored

        ops = [
            (op.label, repr(op.options), stored_options(op), *op.subgraphs, len(op.inputs),
             *map(described, [*op.inputs, *op.outputs, *op.intermediates]))
            for op in self.before + self.after
        ]  # fmt: skip
        return self.exactness, len(self.before), *ops, *map(described, self.results)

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
