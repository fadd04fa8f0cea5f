"""Complex numbers and Fourier transforms against NumPy, and speech front ends against LiteRT."""

import numpy as np
import pytest

import unseam
from tests.rewrites.harness import (
    assert_answers_kept,
    assert_predicted_whole,
    context,
    forced,
    op_types,
)
from unseam.ir.text import format_graph, parse
from unseam.ir.validate import validate
from unseam.optimise.driver import apply_rewrites
from unseam.rewrites import all_rewrites
from unseam.rewrites.audio.complex_numbers import fourier_as_products
from unseam.targets import TARGETS
from unseam.tflite import write_model

fft = np.fft


def rewritten(litert, text, target="xnnpack", allow=(), **more):
    result = apply_rewrites(parse(text), all_rewrites(), context(litert, target, allow, **more))
    validate(result.model)
    return result


def answers(litert, model, sample, engine="builtin"):
    run = litert.run(model, [sample], engine)
    assert not run.failure, f"{run.failure}\n{format_graph(model.graphs[0])}"
    return run.outputs[0]


def drawn(model, batch=3):
    rng = np.random.default_rng(0)
    sample = []
    for x in model.graphs[0].inputs:
        shape = [batch if size < 0 else size for size in x.signature or x.shape]
        imaginary = 1j * rng.normal(size=shape) if x.dtype.numpy.kind == "c" else 0
        sample.append((rng.normal(size=shape) + imaginary).astype(x.dtype.numpy))
    return sample


def assert_near(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 0, 1e-5 * np.abs(expected).max())


def flex(name, *operands, out, **options):
    return f"CUSTOM({', '.join(operands)}, code='Flex{name}', out={out}, options={options})"


def transform(name, given, gives, lengths=None):
    source, result = ("f32" if name[0] == "R" else "c64"), ("f32" if name[:2] == "IR" else "c64")
    operands = [f"{source}{given}", *([str(lengths)] if lengths else [])]
    return flex(name, *operands, out=f"{result}{gives}")


_Z = f"z = {flex('Complex', 'f32[2, 4]', 'f32[2, 4]', out='c64[2, 4]')}\n"
_ZW = f"{_Z}w = {flex('FFT', 'CAST(f32[2, 4], out_data_type=c64)', out='c64[2, 4]')}\n"


def parts_of(last, shape=(2, 4)):
    real, imag = (f"{part}(y, out=f32{list(shape)})" for part in ("REAL", "IMAG"))
    return f"{_ZW}y = {last}\nCONCATENATION({real}, {imag})"


def arithmetic(last, formula, shape=(2, 4)):
    def expected(x, y, u):
        result = formula(x + 1j * y, fft.fft(u))
        return np.concatenate([result.real, result.imag])

    return parts_of(last, shape), expected


C = "c64[2, 4]"
CASES = {
    "fft": (transform("FFT", [2, 12], [2, 12]), fft.fft),
    "fft of prime length": (transform("FFT", [263], [263]), fft.fft),
    "factored ifft": (transform("IFFT", [2, 330], [2, 330]), fft.ifft),
    "fft2d": (transform("FFT2D", [2, 3, 5], [2, 3, 5]), fft.fft2),
    "ifft2d, factored down": (transform("IFFT2D", [300, 2], [300, 2]), fft.ifft2),
    "fft3d": (transform("FFT3D", [2, 3, 4], [2, 3, 4]), fft.fftn),
    "factored rfft, cut": (
        transform("RFFT", [2, 500], [2, 201], [400]),
        lambda x: fft.rfft(x, 400),
    ),
    "rfft of odd length": (transform("RFFT", [2, 441], [2, 221], [441]), fft.rfft),
    "rfft in three stages": (transform("RFFT", [2**17], [2**16 + 1], [2**17]), fft.rfft),
    "rfft2d": (transform("RFFT2D", [2, 3, 6], [2, 3, 4], [3, 6]), fft.rfft2),
    "factored irfft": (transform("IRFFT", [2, 257], [2, 512], [512]), fft.irfft),
    "irfft of odd length": (transform("IRFFT", [2, 6], [2, 7], [7]), lambda z: fft.irfft(z, 7)),
    "irfft of one": (transform("IRFFT", [2, 1], [2, 1], [1]), lambda z: z.real),
    "irfft2d": (transform("IRFFT2D", [2, 4, 5], [2, 4, 8], [4, 8]), fft.irfft2),
    "irfft3d": (transform("IRFFT3D", [2, 3, 3], [2, 3, 4], [2, 3, 4]), fft.irfftn),
    "open batch": (transform("IRFFT", [-1, 2, 257], [-1, 2, 512], [512]), fft.irfft),
    "sizes left open": (transform("IRFFT", [2, 3, 5], [-1, -1, -1], [8]), fft.irfft),
    "sum": arithmetic(flex("Sub", "z", "w", out=C), np.subtract),
    "product": arithmetic("MUL(z, w)", np.multiply),
    "quotient": arithmetic(flex("RealDiv", "z", "w", out=C), np.divide),
    "exponential": arithmetic(
        f"MUL({flex('Exp', 'z', out=C)}, {flex('Conj', 'w', out=C)})",
        lambda z, w: np.exp(z) * w.conj(),
    ),
    "adjoint": arithmetic(
        flex("BatchMatMulV2", "z", "w", out="c64[2, 2]", adj_y=True),
        lambda z, w: z @ w.conj().T,
        (2, 2),
    ),
    "einsum": arithmetic(
        flex("Einsum", "z", "w", out="c64[4, 4]", equation="ij,ik->jk"),
        lambda z, w: z.T @ w,
        (4, 4),
    ),
    "conjugate transpose": arithmetic(
        flex("ConjugateTranspose", "MUL(z, w)", "[1, 0]", out="c64[4, 2]"),
        lambda z, w: (z * w).conj().T,
        (4, 2),
    ),
    "join": arithmetic(
        flex("ConcatV2", "z", "w", "1", out="c64[2, 8]"), lambda *each: np.hstack(each), (2, 8)
    ),
    "angle": (_Z + flex("Angle", "z", out="f32[2, 4]"), lambda x, y: np.arctan2(y, x)),
    "parts that broadcast": (
        flex("Complex", "f32[2, 1]", "f32[4]", out=C),
        lambda x, y: x + 1j * y,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_flex_ops_become_builtin(litert, name):
    text, formula = CASES[name]
    model = rewritten(litert, text).model
    assert "CUSTOM" not in [op.type for op in model.ops()]
    sample = drawn(model)
    assert_near(answers(litert, model, sample)[0], formula(*sample))


@pytest.mark.tensorflow
@pytest.mark.parametrize("name", CASES)
def test_tensorflow_means_the_same(litert, name):
    text, formula = CASES[name]
    sample = drawn(model := parse(text))
    run = litert.run_reference(model, [sample])
    assert not run.failure, run.failure
    assert_near(run.outputs[0][0], formula(*sample))


@pytest.mark.parametrize("part", ["REAL", "IMAG", "COMPLEX_ABS"])
@pytest.mark.parametrize(
    ("rows", "columns", "height", "width"),
    [(1, 400, 1, 512), (1, 9, 1, 8), (3, 5, 4, 8), (5, 4, 2, 4), (2, 4, 1, 4)],
)
def test_builtin_transform_pads_and_crops(litert, part, rows, columns, height, width):
    spectrum = f"RFFT2D(f32[3, {rows}, {columns}], [{height}, {width}])"
    shape = [3, height, width // 2 + 1]
    forced(litert, fourier_as_products, f"{part}({spectrum}, out=f32{shape})")


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "length"), [(1, 8), (1, 512), (4, 4)])
def test_phase_of_a_negative_mean_stays_minus_pi(litert, rows, length):
    out = f"f32[{rows}, {length // 2 + 1}]"
    text = f"""
        z = RFFT2D(f32[{rows}, {length}], [{rows}, {length}])
        ATAN2(IMAG(z, out={out}), REAL(z, out={out}))
    """
    model = rewritten(litert, text, "gpu").model
    assert litert.observe(model, "gpu").outcome == "whole"
    sample = [x - 3 for x in drawn(model)]
    (expected,) = answers(litert, parse(text), sample)
    assert expected[0, 0] == np.float32(-np.pi)
    for engine in ("xnnpack", "gpu"):
        np.testing.assert_allclose(answers(litert, model, sample, engine)[0], expected, atol=1e-3)


def test_a_cast_to_wider_complex_numbers_keeps_both_parts(litert):
    text = "CAST(RFFT2D(f32[1, 8], [1, 8]), out_data_type=c128)"
    assert op_types(rewritten(litert, text, "gpu").model) == ["RFFT2D", "CAST"]


def test_a_long_transform_stores_little(litert):
    model = rewritten(litert, "CAST(RFFT2D(f32[2, 1, 2048], [1, 2048]), out_data_type=f32)", "gpu")
    assert "RFFT2D" not in op_types(model.model)
    assert sum(x.nbytes for x in model.model.graphs[0].tensors() if x.is_constant) < 60_000


def test_pinned_sizes_pass_through_transforms(litert):
    text = f"""
        z = {flex("RFFT", "f32[-1, -1, 8]", "[8]", out="c64[-1, -1, -1]")}
        {flex("IRFFT", flex("AddV2", "z", "z", out="c64[-1, -1, -1]"), "[8]", out="f32[-1, -1, 8]")}
    """
    name = parse(text).graphs[0].inputs[0].name
    model = rewritten(litert, text, "gpu", ["static-shapes"], shapes={name: (2, 5, 8)}).model
    assert model.graphs[0].outputs[0].signature is None
    (x,) = drawn(model)
    assert_near(answers(litert, model, [x])[0], 2 * x)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (flex("IRFFT", "c64[2, 5]", "i32[1]", out="f32[2, 8]"), "computed at run time"),
        (transform("IRFFT", [-1, -1, 5], [-1, -1, 8], [8]), "static-shapes"),
        (transform("FFT", [4099], [4099]), "it would need a tensor"),
        (flex("FFT", "c128[4]", out="c128[4]"), "complex64"),
    ],
)
def test_declines_with_a_reason(litert, text, reason):
    (reasons,) = rewritten(litert, text).declined.values()
    assert reason in reasons["flex-complex"]


def spectrogram(samples, channels, window, stride, squared=True):
    shape = [channels, (samples - window) // stride + 1, 2 ** (window - 1).bit_length() // 2 + 1]
    options = {"window_size": window, "stride": stride, "magnitude_squared": squared}
    source = f"f32[{samples}, {channels}]"
    return f"CUSTOM({source}, code='AudioSpectrogram', out=f32{shape}, options={options})", shape


def cepstrum(rate=16000, low=20, high=4000, bands=20, kept=10, squared=True):
    power, shape = spectrogram(1000, 1, 400, 160, squared)
    options = {"lower_frequency_limit": low, "upper_frequency_limit": high}
    options |= {"filterbank_channel_count": bands, "dct_coefficient_count": kept}
    return f"CUSTOM({power}, {rate}, code='Mfcc', out=f32{[*shape[:2], kept]}, options={options})"


@pytest.mark.parametrize(
    "text",
    [
        spectrogram(100, 3, 17, 5, squared=False)[0],
        spectrogram(100, 1, 8, 30)[0],
        spectrogram(64, 2, 40, 1)[0],
        spectrogram(9, 1, 2, 50)[0],
        cepstrum(),
        cepstrum(8000, 60.9, 4000.9, bands=13, kept=13, squared=False),
        cepstrum(low=0, high=500, bands=40),  # some bands hold no frequency
    ],
    ids=range(7),
)
def test_front_end_matches_litert(litert, text):
    original, model = parse(text), rewritten(litert, text, "gpu").model
    assert "CUSTOM" not in [op.type for op in model.ops()]
    for sample in drawn(model), [x * 0 for x in drawn(model)]:
        assert_near(answers(litert, model, sample)[0], answers(litert, original, sample)[0])


_FILTERS = np.maximum(0, 0.02 - np.abs(np.arange(33) - np.arange(4, 30, 4)[:, None]) / 200)
_WAVES = np.exp(-2j * np.pi * np.outer(np.arange(33), np.arange(64)) / 64) * np.hanning(64)
_BY_CONVOLUTION = f"""
x = f32[1, 1, 1000, 1]
real = CONV_2D(x, {_WAVES.real.reshape(33, 1, 64, 1).tolist()}, const(f32[33], 0),
    stride_w=32, padding='VALID')
imag = CONV_2D(x, {_WAVES.imag.reshape(33, 1, 64, 1).tolist()}, const(f32[33], 0),
    stride_w=32, padding='VALID')
power = ADD(MUL(real, real), MUL(imag, imag))
"""
_BY_TRANSFORM = "size = COMPLEX_ABS(RFFT2D(f32[20, 1, 50], [1, 64]), out=f32[20, 1, 33])\n"
LOGARITHMS = {
    "decibels": f"{_BY_CONVOLUTION}LOG(MAXIMUM(BATCH_MATMUL(power, {_FILTERS.T.tolist()}), 1e-10))",
    "bands first": f"""{_BY_CONVOLUTION}
bands = BATCH_MATMUL({_FILTERS.tolist()}, TRANSPOSE(MUL(power, 0.25), [0, 1, 3, 2]))
LOG(ADD(TRANSPOSE(bands, [0, 1, 3, 2]), 1e-6))""",
    "guard as bias": f"""{_BY_TRANSFORM}
LOG(FULLY_CONNECTED(size, {_FILTERS.tolist()}, {[1e-3] * 7}))""",
    "power of magnitudes": f"""{_BY_TRANSFORM}
LOG(ADD(FULLY_CONNECTED(SQUARE(size), {_FILTERS.tolist()}, None), 1e-12))""",
    "mfcc": cepstrum(),
}


def sound(shape, peak):
    """A tone over noise, which falls by 60 dB half-way."""
    times = np.arange(np.prod(shape))
    wave = 0.7 * np.sin(times * 0.3) + np.random.default_rng(1).uniform(-0.3, 0.3, times.size)
    return np.float32(wave * peak * np.where(times < times.size // 2, 1, 1e-3)).reshape(shape)


@pytest.mark.gpu
@pytest.mark.parametrize("name", LOGARITHMS)
def test_logarithms_of_loud_and_quiet_sound_in_float16(litert, name):
    original, model = parse(LOGARITHMS[name]), rewritten(litert, LOGARITHMS[name], "gpu").model
    assert litert.observe(model, "gpu").outcome == "whole"
    samples = [[sound(model.graphs[0].inputs[0].shape, peak)] for peak in (0, 0.1, 1, 32768)]
    expected = litert.run(original, samples, "builtin").outputs
    for engine, limit in (("xnnpack", 1e-3), ("gpu16", 0.2 if name == "mfcc" else 0.06)):
        actual = litert.run(model, samples, engine).outputs
        np.testing.assert_allclose(actual, expected, 1e-3 * (engine == "gpu16"), limit)


def test_loud_samples_do_not_hide_the_spectrum(tmp_path):
    write_model(parse(LOGARITHMS["decibels"]), source := tmp_path / "model.tflite")
    np.save(samples := tmp_path / "loud.npy", sound((1, 1, 1000, 1), 32768))
    result = unseam.fix(source, targets=["gpu"], samples=samples, verify="cpu")
    assert "rescale-spectrum" in [change.rewrite for change in result.changes]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "root",
    [
        "POW(power, 0.15)",
        "SQRT(ADD(power, 1e-7))",
        f"POW(BATCH_MATMUL(power, {_FILTERS.T.tolist()}), 0.25)",
    ],
    ids=["power", "guarded", "bands"],
)
def test_roots_of_powers_in_float16(litert, root):
    text = _BY_CONVOLUTION + root
    original, model = parse(text), rewritten(litert, text, "gpu").model
    assert litert.observe(model, "gpu").outcome == "whole"
    for peak in (0, 1, 1000):
        sample = [sound((1, 1, 1000, 1), peak)]
        (expected,), (actual,) = (
            answers(litert, original, sample),
            answers(litert, model, sample, "gpu16"),
        )
        assert np.all(np.abs(actual - expected) <= 0.02 * expected.max(axis=-1, keepdims=True))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("LOG(ADD(SQUARE(f32[1, 4]), 1e-10))", [0, -1e-4, 0.5, 3e4]),
        (
            "x = MAXIMUM(f32[1, 4], 1e-8); LOG(SELECT_V2(LESS_EQUAL(x, 0.0), 1e-5, x))",
            [0, -1, 0.5, 9],
        ),
    ],
    ids=["power", "two guards"],
)
def test_decibels_of_silence_in_float16(litert, text, x):
    assert_answers_kept(litert, text, [[x]], on=("xnnpack", "gpu16"))


_FRAMED = """
x = f32[-1, 26]
batch, length = SPLIT_V(SHAPE(x, out_type=i32), [1, 1], 0, num_splits=2)
rows = FLOOR_DIV(length, [8])
whole: f32[-1, -1] = STRIDED_SLICE(x, [0, 0], CONCATENATION(batch, MUL(rows, [8])), [1, 1])
frames: f32[-1, -1, 1, 8] = RESHAPE(whole, CONCATENATION(batch, rows, [1, 8]))
spectrum = RFFT2D(frames, [1, 8], out=c64[-1, -1, 1, 5])
COMPLEX_ABS(spectrum, out=f32[-1, -1, 1, 5])
"""


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_frames_of_an_open_batch(litert, batch):
    model = rewritten(litert, _FRAMED, "gpu").model
    assert_predicted_whole(model, TARGETS["gpu"])
    assert model.graphs[0].outputs[0].signature == (-1, -1, 1, 5)
    (x,) = drawn(model, batch)
    expected = np.abs(fft.rfft(x[:, :24].reshape(batch, 3, 1, 8)))
    assert_near(answers(litert, model, [x])[0], expected)
