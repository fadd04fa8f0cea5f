"""No accelerator has complex numbers, so each stretch of a graph that uses them is rebuilt."""

from collections.abc import Callable, Iterable

from unseam.ir import Builder, Op, Tensor
from unseam.ir.copying import free_tensors
from unseam.ir.patterns import is_output
from unseam.ir.shapes import is_sized
from unseam.lowering.complex_numbers import Complex
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.audio.pairs import FLEX_OPS, Pairs, has_real_form, is_complex
from unseam.rewrites.flex.assembly import assemble
from unseam.rewrites.fusion.regrouping import leads_to_pole
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_MOST_OPS = 64  # that a patch's pattern can be deep


def _reached(start: Op, neighbours: Callable[[Op], Iterable[Op]]) -> list[Op]:
    found = [start]
    for op in found:
        found += [each for each in dict.fromkeys(neighbours(op)) if each not in found]
        require(len(found) <= _MOST_OPS, "too many ops in a row work on complex numbers")
    return sorted(found, key=lambda op: op.position)


def _makers(op: Op) -> list[Op]:
    makers = (x.producer for x in op.inputs if is_complex(x))
    return [maker for maker in makers if maker and has_real_form(maker)]


def _readers(op: Op) -> list[Op]:
    readers = (reader for y in op.outputs if is_complex(y) for reader in y.consumers)
    return list(filter(has_real_form, readers))


def _gives_reals(op: Op) -> bool:
    return not any(map(is_complex, op.outputs))


def _other_ends(op: Op) -> list[Op]:
    """The complex ops go only once nothing reads them."""
    if not (has_real_form(op) and _gives_reals(op)):
        return []
    stretch = _reached(op, lambda each: _makers(each) + _readers(each))
    return [end for end in stretch if end is not op and _gives_reals(end) and _gains(end)]


def _gains(end: Op) -> bool:
    return end.is_flex or bool(_makers(end))


def _stays_complex(op: Op) -> bool:
    """Whether the app, or an op that has no real form, needs what follows from it as it is."""
    results = (y for each in _reached(op, _readers) for y in each.outputs if is_complex(y))
    return any(is_output(y) or not all(map(has_real_form, y.consumers)) for y in results)


def _in_reals(op: Op, b: Builder, context: Context) -> list[Tensor]:
    require(has_real_form(op), "it does not work on complex64")
    require(_gains(op), "its input is given as complex numbers")
    require(_gives_reals(op) or _stays_complex(op), "it is rewritten with the ops that read it")
    draft = Builder()
    is_imaginary = op.label in ("IMAG", "FlexImag") and leads_to_pole(op.output, context)
    pairs = Pairs(draft, context, signed_zeros=is_imaginary or op.label == "FlexAngle")
    for each in _reached(op, _makers):
        pairs.add(each)
    z = pairs.of(op.output)
    result = z.real.tensor if _gives_reals(op) else _joined(z, op.output)
    if all(map(is_sized, free_tensors(draft.ops, [result]))):
        return assemble(op, draft, [result], b, context)
    require(result.shape == op.output.shape, DYNAMIC)
    b.ops += draft.ops
    return [result]


def _joined(z: Complex, like: Tensor) -> Tensor:
    """A complex number is stored as its two parts, side by side."""
    b, x = z.real.builder, z.real.tensor
    require(is_sized(x), DYNAMIC)
    both = b.op("PACK", x, z.imaginary().tensor, axis=x.rank, values_count=2)
    return b.op("BITCAST", both, out=like.like(x.shape))


@rewrite(
    "fourier-as-products",
    Exactness.ROUNDING,
    on="CAST COMPLEX_ABS IMAG REAL",
    clears="OP TYPE",
    dynamic=True,
    order=40,
    together=_other_ends,
    examples=[
        Example(
            "gpu",
            """
            spectrum = RFFT2D(f32[1, 5, 1, 400], [1, 512])
            COMPLEX_ABS(RESHAPE(spectrum, [1, 5, 257]), out=f32[1, 5, 257])
            """,
        ),
        Example(
            "gpu",
            """
            spectrum = MUL(RFFT2D(f32[2, 4, 8], [4, 8]), RFFT2D(f32[1, 4, 8], [4, 8]))
            return REAL(spectrum, out=f32[2, 4, 5]), IMAG(spectrum, out=f32[2, 4, 5])
            """,
        ),
    ],
)
def fourier_as_products(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Hold a complex tensor as two real ones, and take Fourier transforms by matrix products.

        COMPLEX_ABS(RFFT2D(x))  ->  SQRT((x @ cos)^2 + (x @ sin)^2)

    All the complex ops that lead here go at once. A long transform is factored into two short ones,
    so 2,048 samples need 60 kB of weights and not 17 MB. The two parts are divided by the larger
    before they are squared. In float16 the spectrum itself must stay below 65,504, unless only its
    logarithm is needed: see `rescale-spectrum`.
    """
    return _in_reals(op, b, context)


@rewrite(
    "flex-complex",
    Exactness.ROUNDING,
    on="CUSTOM",
    custom_ops=FLEX_OPS,
    clears="FLEX",
    dynamic=True,
    together=_other_ends,
    examples=[
        Example(
            "gpu",
            """
            z = CUSTOM(f32[1, 6, 9], f32[1, 6, 9], code='FlexComplex', out=c64[1, 6, 9])
            CUSTOM(z, [16], code='FlexIRFFT', out=f32[1, 6, 16])
            """,
        )
    ],
)
def flex_complex(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Write TensorFlow's Fourier transforms and complex arithmetic with pairs of real tensors.

        FlexIRFFT(FlexComplex(x, y))  ->  x @ cos - y @ sin

    It takes forward and inverse transforms of any length, real or complex, in one to three
    dimensions, as `fourier-as-products` does. Where the model's own input or output is complex, it
    is taken apart or put together on the CPU, with builtin ops.
    """
    return _in_reals(op, b, context)
