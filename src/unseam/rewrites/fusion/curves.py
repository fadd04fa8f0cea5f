"""Exact algebra on the functions of one variable of which activations are made.

Coefficients are fractions, so no term is too small to count.
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

_MOST_TERMS, _MOST_PIECES, _MOST_BITS = 4, 8, 1024

Polynomial: TypeAlias = tuple[Fraction, ...]
"""Coefficients from the constant up. The last is not zero."""


class OtherFunction(Exception):
    """The result is not of the form of a `Curve`."""


class Piece(NamedTuple):
    """base + factor * function(inner), where the function is EXP or LOGISTIC, if there is one."""

    base: Polynomial
    factor: Polynomial = ()
    inner: Polynomial = ()
    function: str = ""


Curve: TypeAlias = list[tuple[Fraction | float, Piece]]
"""Pieces from left to right, each with the point where it ends. Neighbours differ."""


def polynomial(*coefficients: Fraction | float) -> Polynomial:
    terms = [Fraction(each) for each in coefficients]
    while terms and not terms[-1]:
        terms.pop()
    bits = (max(abs(term.numerator), term.denominator).bit_length() for term in terms)
    if len(terms) > _MOST_TERMS or max(bits, default=0) > _MOST_BITS:
        raise OtherFunction
    return tuple(terms)


def smooth(*coefficients: Fraction | float) -> Curve:
    return [(math.inf, Piece(polynomial(*coefficients)))]


def add(a: Curve, b: Curve) -> Curve:
    return _piecewise(_sum, a, b)


def multiply(a: Curve, b: Curve) -> Curve:
    return _piecewise(_product, a, b)


def divide(a: Curve, b: Curve) -> Curve:
    return _piecewise(_quotient, a, b)


def negative(a: Curve) -> Curve:
    return multiply(a, smooth(-1))


def exp(a: Curve) -> Curve:
    return [(end, Piece((), polynomial(1), _plain(piece), "EXP")) for end, piece in a]


def logistic(a: Curve) -> Curve:
    return [(end, _logistic(_plain(piece))) for end, piece in a]


def tanh(a: Curve) -> Curve:
    return add(multiply(logistic(add(a, a)), smooth(2)), smooth(-1))


def maximum(a: Curve, b: Curve) -> Curve:
    pieces: Curve = []
    for end, p, q in _overlaps(a, b):
        lead = _plain(_sum(p, _product(q, Piece(polynomial(-1)))))
        if len(lead) > 2:
            raise OtherFunction
        if len(lead) == 2:
            pieces.append((min(-lead[0] / lead[1], end), q if lead[1] > 0 else p))
        pieces.append((end, p if lead and lead[-1] > 0 else q))
    return _joined(pieces)


def minimum(a: Curve, b: Curve) -> Curve:
    return negative(maximum(negative(a), negative(b)))


def are_alike(a: Curve, b: Curve, tolerance: float) -> bool:
    """Whether they have the same terms, each to within this share of its size."""
    forms = [[(p.function, *map(len, p[:3])) for _, p in curve] for curve in (a, b)]
    numbers = ([n for end, p in c for n in (end, *p.base, *p.factor, *p.inner)] for c in (a, b))
    return forms[0] == forms[1] and all(
        m == n or abs(m - n) <= Fraction(tolerance) * abs(n) for m, n in zip(*numbers, strict=True)
    )


def _piecewise(function: Callable[[Piece, Piece], Piece], a: Curve, b: Curve) -> Curve:
    return _joined([(end, function(p, q)) for end, p, q in _overlaps(a, b)])


def _overlaps(a: Curve, b: Curve) -> Iterator[tuple[Fraction | float, Piece, Piece]]:
    for end in sorted({end for end, _ in a + b}):
        p, q = (next(piece for own, piece in curve if own >= end) for curve in (a, b))
        yield end, p, q


def _joined(pieces: Curve) -> Curve:
    """Without the pieces that are empty, or only continue the one before."""
    curve: Curve = []
    for end, piece in pieces:
        if curve and end <= curve[-1][0]:
            continue
        if curve and curve[-1][1] == piece:
            curve.pop()
        curve.append((end, piece))
    if len(curve) > _MOST_PIECES:
        raise OtherFunction
    return curve


def _plain(piece: Piece) -> Polynomial:
    if piece.factor:
        raise OtherFunction
    return piece.base


def _plus(a: Polynomial, b: Polynomial) -> Polynomial:
    return polynomial(*(m + n for m, n in zip_longest(a, b, fillvalue=Fraction())))


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    terms = [Fraction()] * (len(a) + len(b))
    for i, m in enumerate(a):
        for j, n in enumerate(b):
            terms[i + j] += m * n
    return polynomial(*terms)


def _like(piece: Piece, base: Polynomial, factor: Polynomial) -> Piece:
    return piece._replace(base=base, factor=factor) if factor else Piece(base)


def _sum(p: Piece, q: Piece) -> Piece:
    if p.factor and q.factor and p[2:] != q[2:]:
        raise OtherFunction
    return _like(p if p.factor else q, _plus(p.base, q.base), _plus(p.factor, q.factor))


def _product(p: Piece, q: Piece) -> Piece:
    p, scale = (p, _plain(q)) if p.factor else (q, p.base)
    return _like(p, _times(p.base, scale), _times(p.factor, scale))


def _quotient(p: Piece, q: Piece) -> Piece:
    if len(q.base) != 1:
        raise OtherFunction
    p = _product(p, Piece(polynomial(1 / q.base[0])))
    if not q.factor:
        return p
    if q.function != "EXP" or q.factor != q.base or (p.factor and p[2:] != q[2:]):
        raise OtherFunction
    # (a + b * EXP(u)) / (1 + EXP(u)) = a + (b - a) * LOGISTIC(u)
    rise = _plus(p.factor, _times(p.base, polynomial(-1)))
    return _sum(Piece(p.base), _product(_logistic(q.inner), Piece(rise)))


def _logistic(inner: Polynomial) -> Piece:
    """LOGISTIC(-u) is written 1 - LOGISTIC(u), so that a function has one form."""
    if inner and inner[-1] < 0:
        return Piece(polynomial(1), polynomial(-1), _times(inner, polynomial(-1)), "LOGISTIC")
    return Piece((), polynomial(1), inner, "LOGISTIC")
