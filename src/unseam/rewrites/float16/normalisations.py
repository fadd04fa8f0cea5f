"""Recognising a norm by algebra, so that the order of its ops and its reshapes do not matter.

The ops after the root are multiplied out. A norm is what leaves `x * r * gains`, less
`mean * r * gains` if it is centred, plus offsets; `r` is one over the root.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from unseam.ir import Op, Tensor, opset
from unseam.ir.patterns import is_output, made_by, scalar, unshaped
from unseam.rewrites.float16 import rows
from unseam.rewrites.float16.rows import Rows
from unseam.targets.float16 import norms
from unseam.targets.float16.norms import Epsilon, Squares

_LINKS = opset.ARITHMETIC | opset.RESHAPES | {"MAXIMUM", "MINIMUM", "NEG", *norms.REPEATS}
_REACH = 12
_MOST_TERMS = 8
_X, _MEAN = "x", "mean"


class Placed(NamedTuple):
    """A tensor that is no part of the norm, and how it lies against the norm's result."""

    tensor: Tensor
    rows: Rows


class Inverse(NamedTuple):
    """One over the root, after these epsilons have been applied to the root."""

    epsilons: tuple[Epsilon, ...] = ()


Factor: TypeAlias = str | Inverse | Placed


class Product(NamedTuple):
    number: float
    factors: tuple[Factor, ...] = ()

    @property
    def others(self) -> list[Placed]:
        return [factor for factor in self.factors if isinstance(factor, Placed)]

    @property
    def is_foreign(self) -> bool:
        return len(self.others) == len(self.factors)


@dataclass(frozen=True)
class Norm:
    squares: Squares
    centred: bool
    epsilons: tuple[Epsilon, ...]  # those after the root
    gain: Product
    offsets: list[Product]


def is_centred(squares: Squares) -> bool:
    """Whether what is taken off before squaring is each row's own mean."""
    if squares.centre is None:
        return squares.recentred
    placed = (
        rows.of_operand(rows.whole(squares.x), squares.x, squares.centre)
        if squares.centre.rank <= squares.x.rank
        else None
    )
    return _is_mean(squares.centre, placed, squares)


def _is_mean(x: Tensor, placed: Rows | None, squares: Squares) -> bool:
    mean = made_by(x, "MEAN")
    if mean is None or unshaped(mean.inputs[0]) is not unshaped(squares.x):
        return False
    return placed == rows.reduced_by(mean) == rows.reduced_by(squares.reduction)


def roots_before(op: Op) -> list[Op]:
    """The roots that `op` may be the last op of a norm around."""
    seen, layer = {op: None}, [op]
    for _ in range(_REACH):
        makers = (x.producer for each in layer if each.type in _LINKS for x in each.inputs)
        layer = [each for each in dict.fromkeys(makers) if each and each not in seen]
        seen |= dict.fromkeys(layer)
    return [each for each in seen if each.type in norms.OP_TYPES]


def only_serves_norm(root: Op) -> bool:
    """Whether all that reads the root comes together in the last op of one norm."""
    endings, layer = set(), [root]
    for _ in range(_REACH):
        if any(is_output(op.output) for op in layer):
            return False
        following = dict.fromkeys(reader for op in layer for reader in op.output.consumers)
        if any(op.type not in _LINKS for op in following):
            return False
        endings |= {
            op for op in following if op.type in opset.ARITHMETIC and norm_ending_at(op, root)
        }
        layer = [op for op in following if op not in endings]
    return not layer and len(endings) == 1


def norm_ending_at(op: Op, root: Op) -> Norm | None:
    squares = norms.squares_under(root)
    if squares is None or not squares.x.size == op.output.size == squares.reduction.inputs[0].size:
        return None
    centred = is_centred(squares)
    if squares.centre and not centred:
        return None
    terms = _Expander(root, squares).of_op(op, rows.whole(op.output), _REACH) or []
    own = {
        tuple(sorted((f for f in term.factors if not isinstance(f, Placed)), key=_is_inverse)): term
        for term in terms
        if not term.is_foreign
    }
    inverse = next((f for factors in own for f in factors if isinstance(f, Inverse)), None)
    offsets = [term for term in terms if term.is_foreign]
    if inverse is None or not len(terms) - len(offsets) == len(own) == 1 + centred:
        return None
    gain, shift = own.get((_X, inverse)), own.get((_MEAN, inverse))
    if gain is None:
        return None
    if centred and not (
        shift and shift.number == -gain.number and Counter(shift.others) == Counter(gain.others)
    ):
        return None
    return Norm(
        squares, centred, inverse.epsilons, Product(gain.number, tuple(gain.others)), offsets
    )


def _is_inverse(factor: Factor) -> bool:
    return isinstance(factor, Inverse)


class _Expander:
    def __init__(self, root: Op, squares: Squares) -> None:
        self.root, self.squares = root, squares
        self.rows = rows.reduced_by(squares.reduction)
        self.known: dict[tuple[Tensor, Rows], list[Product]] = {}

    def of(self, x: Tensor, placed: Rows, reach: int) -> list[Product]:
        key = unshaped(x), placed
        if key not in self.known:
            self.known[key] = self._expand(*key, reach) or [Product(1, (Placed(*key),))]
        return self.known[key]

    def _expand(self, x: Tensor, placed: Rows, reach: int) -> list[Product] | None:
        op = x.producer
        if (number := scalar(x)) is not None:
            return [Product(number)]
        if x is unshaped(self.squares.x):
            return [Product(1, (_X,))] if placed == rows.whole(x) else None
        if _is_mean(x, placed, self.squares):
            return [Product(1, (_MEAN,))]
        if op is self.root:
            inverts = norms.root_power(op) == -0.5 and placed == self.rows
            return [Product(1, (Inverse(),))] if inverts else None
        terms = self.of_op(op, placed, reach) if op and op.activation == "NONE" and reach else None
        return None if terms is None or all(term.is_foreign for term in terms) else terms

    def of_op(self, op: Op, placed: Rows, reach: int) -> list[Product] | None:
        """What the op computes before its activation, if that is a short sum of products."""
        if op.type not in opset.ARITHMETIC and op.type not in ("NEG", *norms.REPEATS):
            return None
        operands = op.inputs if op.type in opset.ARITHMETIC else op.inputs[:1]
        places = [rows.of_operand(placed, op.output, x) for x in operands]
        sums = [
            self.of(x, at, reach - 1)
            for x, at in zip(operands, places, strict=True)
            if at is not None
        ]
        if len(sums) < len(operands):
            return None
        if op.type == "DIV":
            if not (inverse := self._inverse(operands[1], places[1])):
                return None
            sums[1] = [inverse]
        if op.type in ("NEG", "SUB"):
            sums[-1] = [Product(-term.number, term.factors) for term in sums[-1]]
        if op.type in ("DIV", "MUL"):
            terms = [
                Product(a.number * b.number, a.factors + b.factors)
                for a in sums[0]
                for b in sums[1]
            ]
        else:
            terms = [term for each in sums for term in each]
        return [term for term in terms if term.number] if len(terms) <= _MOST_TERMS else None

    def _inverse(self, divisor: Tensor, placed: Rows | None) -> Product | None:
        if number := scalar(divisor):
            return Product(1 / number)
        while repeat := made_by(divisor, *norms.REPEATS):
            divisor = repeat.inputs[0]
            placed = rows.of_operand(placed, repeat.output, divisor)
        length, factor, epsilons = norms.adjusted(divisor)
        if (
            length.producer is self.root
            and norms.root_power(self.root) == 0.5
            and placed == self.rows
        ):
            return Product(1 / factor, (Inverse(epsilons),))
        return None
