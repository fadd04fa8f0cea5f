"""The Fourier transform of an audio front end. No accelerator has complex numbers."""

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.patterns import unshaped
from unseam.lowering.norms import hypotenuse
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    produced_by,
    require,
    rewrite,
)


@rewrite(
    "fourier-as-products",
    Exactness.ROUNDING,
    on="COMPLEX_ABS IMAG REAL",
    clears="OP",
    examples=[
        Example(
            "gpu",
            """
            spectrum = RFFT2D(f32[1, 5, 1, 12], [1, 16], out=c64[1, 5, 1, 9])
            COMPLEX_ABS(RESHAPE(spectrum, [1, 5, 9]), out=f32[1, 5, 9])
            """,
        ),
        Example(
            "gpu",
            """
            spectrum = RFFT2D(f32[2, 4, 8], [4, 8], out=c64[2, 4, 5])
            return REAL(spectrum, out=f32[2, 4, 5]), IMAG(spectrum, out=f32[2, 4, 5])
            """,
        ),
    ],
)
def fourier_as_products(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply by matrices of cosines and sines.

        COMPLEX_ABS(RFFT2D(x))  ->  SQRT((x @ cos)^2 + (x @ sin)^2)

    The matrices are stored: about 4 n^2 bytes for frames of n samples, so 1 MB at 512. For an
    accelerator the two parts are divided by the larger first, so that their squares fit float16.
    """
    transform = produced_by(unshaped(op.inputs[0]), "RFFT2D")
    x, (height, width) = transform.data, constant_ints(transform["length"], "length")
    require(x.dtype is DType.FLOAT32 and x.size and not x.is_dynamic, "it is not static float32")
    rows, columns = min(x.shape[-2], height), min(x.shape[-1], width)
    require_modest(columns * (width // 2 + 1) + rows * height)
    # Samples beyond the length are ignored, and missing ones are zeros, which add nothing.
    frames = b.reshape(x, (1, -1, *x.shape[-2:]))
    frames = b.slice(frames, [0] * 4, (*frames.shape[:2], rows, columns))
    along_rows = _waves(width, width // 2 + 1, columns)

    def part(imaginary: bool) -> Tensor:
        if height == 1:
            return _product(b, frames, along_rows.imag if imaginary else along_rows.real)
        real, imag = (_product(b, frames, w) for w in (along_rows.real, along_rows.imag))
        waves = _waves(height, height, rows) * (-1j if imaginary else 1)
        stacked = b.transpose(b.concat([real, imag], 2), [0, 1, 3, 2])
        return b.transpose(_product(b, stacked, np.hstack([waves.real, -waves.imag])), [0, 1, 3, 2])

    if op.type == "COMPLEX_ABS":
        real, imaginary = Term(b, part(False)), Term(b, part(True))
        if context.may_use_float16:
            size = hypotenuse(real, imaginary)
        else:
            size = (real.op("SQUARE") + imaginary.op("SQUARE")).op("SQRT")
        return b.reshape(size.tensor, op.output.shape)
    return b.reshape(part(op.type == "IMAG"), op.output.shape)


def _waves(length: int, frequencies: int, samples: int) -> Array:
    turns = np.outer(np.arange(frequencies), np.arange(samples)) % length / length
    return np.asarray(np.exp(-2j * np.pi * turns))


def _product(b: Builder, x: Tensor, matrix: Array) -> Tensor:
    return b.op("FULLY_CONNECTED", x, matrix.astype(np.float32), None, keep_num_dims=True)
