"""Discrete Fourier transforms of any length, as matrix products."""

import math

import numpy as np

from unseam.ir import Array
from unseam.ir.shapes import with_dim
from unseam.lowering.axes import around
from unseam.lowering.complex_numbers import Complex
from unseam.lowering.terms import Term

_MOST_DENSE = 2**16  # waves in one matrix; past that, the ops of a second stage cost less
_SWAP = [0, 1, 3, 2]


def transform(z: Complex, axis: int, length: int, inverse: bool = False) -> Complex:
    """Along one axis, which is first cut to `length` or padded with zeros."""
    return _along(z, axis, length, length, inverse)


def real_transform(x: Term, length: int) -> Complex:
    """Along the last axis. It leaves out the negative frequencies, which mirror the others."""
    return _along(Complex(x), -1, length, length // 2 + 1, inverse=False)


def inverse_real_transform(z: Complex, length: int) -> Term:
    """Along the last axis. Each frequency counts twice, unless it is its own mirror image."""
    z = _first(z, length // 2 + 1)
    shares = np.where(2 * np.arange(_shape(z)[-1]) % length, 1, 0.5)
    return _along(z.map(lambda part: part * shares), -1, length, length, True, gain=2).real


def largest_matrix(length: int) -> int:
    """A bound on the elements of any constant that a transform of this length needs."""
    factor = _factor(length)
    if factor == 1 or length**2 <= _MOST_DENSE:
        return 2 * length**2
    return max(length, 2 * _MOST_DENSE, *map(largest_matrix, (factor, length // factor)))


def _shape(z: Complex) -> tuple[int, ...]:
    return z.real.tensor.shape


def _first(z: Complex, count: int) -> Complex:
    b, count = z.real.builder, min(count, _shape(z)[-1])
    return z.map(lambda part: Term(b, b.narrow(part.tensor, -1, 0, count)))


def _swapped(z: Complex) -> Complex:
    b = z.real.builder
    return z.map(lambda part: Term(b, b.transpose(part.tensor, _SWAP)))


def _reshaped(z: Complex, *shape: int) -> Complex:
    return z.map(lambda part: part.reshaped(*shape))


def _along(
    z: Complex, axis: int, length: int, count: int, inverse: bool, gain: float = 1
) -> Complex:
    shape = _shape(z)
    is_last = axis % len(shape) == len(shape) - 1
    z = _reshaped(z, *around(shape, axis))
    z = _along_last(_first(z if is_last else _swapped(z), length), length, count, inverse, gain)
    return _reshaped(z if is_last else _swapped(z), *with_dim(shape, axis, count))


def _factor(length: int) -> int:
    """The divisor that is nearest to the square root from below."""
    return next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)


def _along_last(z: Complex, length: int, count: int, inverse: bool, gain: float) -> Complex:
    """The first `count` frequencies, of a tensor of rank 4 that has at most `length` samples."""
    *rows, samples = _shape(z)
    coarse = _factor(length)
    if coarse == 1 or samples * count <= _MOST_DENSE:
        # An inverse divides stage by stage, so that no sum is larger than its terms.
        scale = gain / length if inverse else gain
        return _product(z, _waves(count, samples, length, inverse) * scale)
    # Cooley and Tukey's step: sample `fine * m + n` meets frequency `k + coarse * l`.
    b, fine, frames = z.real.builder, length // coarse, math.prod(rows)
    padding = [(0, 0)] * 3 + [(0, -samples % fine)]
    z = z.map(lambda part: Term(b, b.pad(part.tensor, padding)))
    z = _swapped(_reshaped(z, 1, frames, -(-samples // fine), fine))
    z = _along_last(z, coarse, coarse, inverse, 1)
    turns = _waves(fine, coarse, length, inverse)
    twiddles = (Term(b, b.constant(part.astype(np.float32))) for part in (turns.real, turns.imag))
    z = _along_last(_swapped(z.times(Complex(*twiddles))), fine, -(-count // coarse), inverse, gain)
    return _first(_reshaped(_swapped(z), *rows, coarse * _shape(z)[-1]), count)


def _waves(frequencies: int, samples: int, length: int, inverse: bool) -> Array:
    turns = np.outer(np.arange(frequencies), np.arange(samples)) % length / length
    # Rounding makes the zeros exact, so that what is real in theory has no imaginary part.
    return np.asarray(np.exp((2j if inverse else -2j) * np.pi * turns)).round(14)


def _product(z: Complex, waves: Array) -> Complex:
    """Each part has a layer of its own, so one that nothing reads costs nothing."""
    b = z.real.builder
    x = b.concat([part.tensor for part in z.parts], -1)
    matrix = waves if z.imag is None else np.hstack([waves, waves * 1j])
    weights = (part.astype(np.float32) for part in (matrix.real, matrix.imag))
    layers = (b.op("FULLY_CONNECTED", x, each, None, keep_num_dims=True) for each in weights)
    return Complex(*(Term(b, y) for y in layers))
