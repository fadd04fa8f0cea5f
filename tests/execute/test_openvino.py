import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conformance.openvino import trials
from tests.execute.parts import assert_same, part, prepared, values
from unseam.backend_api import BackendError, Settings
from unseam.execute.engines import get_backend, openvino, openvino_graph
from unseam.ir.text import parse

DENSE = "FULLY_CONNECTED(f32[4, 256], const(f32[64, 256]), None)"
LARGE = np.array([2**24 + 1, 2**29 + 5])
WRONG = {
    "ADD(f32[4], f32[4], fused_activation_function='TANH')": None,
    "TRANSPOSE_CONV([1, 4, 4, 3], const(f32[3, 2, 2, 1]), f32[1, 2, 2, 1], const(f32[3]), "
    "stride_h=2, stride_w=2, fused_activation_function='RELU', out=f32[1, 4, 4, 3])": None,
    "RESIZE_NEAREST_NEIGHBOR(f32[1, 3, 4, 5], [7, 8], half_pixel_centers=True)": None,
    "SCATTER_ND([[1], [1]], f32[2], [3], out=f32[3])": None,
    "MATRIX_DIAG(u8[2](0.1, 128), out=u8[2, 2](0.1, 128))": np.uint8([1, 2]),
    "DIV(i32[2], [2, 2])": np.int32([-3, 3]),
    "FLOOR_MOD(i32[2], [7, 7])": LARGE.astype(np.int32),
    "NEG(i64[2])": LARGE * 2**20,
}


def both(text, inputs, **options):
    outputs = [None] * len(parse(text).graphs[0].outputs)
    names = ("xnnpack", "openvino")
    return [prepared(name, text, **options).invoke(inputs, outputs) for name in names]


def test_it_computes_in_float32():
    (expected,), (actual,) = both(DENSE, [values(4, 256)])
    assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize("text", WRONG)
def test_what_it_gets_wrong_is_refused(text):
    tensors = parse(text).graphs[0].inputs
    given = WRONG[text]
    inputs = [values(*t.shape) if given is None else given.reshape(t.shape) for t in tensors]
    (expected,), (actual,) = both(text, inputs, unchecked="true")
    assert np.abs(actual.astype(float) - expected).max() > 0.01
    with pytest.raises(BackendError, match="cannot take #0"):
        prepared("openvino", text)


def test_integers_that_are_shown_to_be_small_are_taken():
    lookup = "ids = i64[3]; GATHER(const(f32[9, 4]), ids)"
    for text in (lookup, "EQUAL(i32[4], 0)", "ARG_MAX(f32[2, 5], 1, output_type=i64)"):
        assert get_backend("openvino").refusals(parse(text)) == {}


def test_generated_graphs_that_it_is_given_come_out_right(litert):
    op_types = ["CONV_2D", "TRANSPOSE_CONV", "RESIZE_NEAREST_NEIGHBOR", "SQUEEZE", "DIV", "MIXED"]
    outcomes = [trial.outcome for trial in trials(litert, op_types, 6) if not trial.refusal]
    assert len(outcomes) > 15
    assert set(outcomes) == {"right"}


def test_a_residual_sum_rounds_as_litert_does():
    conv = "CONV_2D({}, const(i8[8, 1, 1, 8](0.004)), const(i32[8](0.0002)), stride_h=1, stride_w=1"
    text = f"""
        x = i8[1, 8, 8, 8](0.05, 0)
        a = {conv.format("x")}, out=i8[1, 8, 8, 8](0.05, 0))
        b = {conv.format("a")}, out=i8[1, 8, 8, 8](0.11, 3))
        c = ADD(a, b, out=i8[1, 8, 8, 8](0.05, 0))
        return {conv.format("c")}, out=i8[1, 8, 8, 8](0.03, 0))
    """
    x = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 8), np.int8)
    (expected,), (actual,) = both(text, [x])
    assert actual.dtype == np.int8
    assert np.mean(actual != expected) < 0.05


PRODUCTS = [
    "CONV_2D(i8[1, 8, 8, 16](0.05, 0), const(i8[8, 3, 3, 16](0.002)), const(i32[8](0.0001)), "
    "out=i8[1, 8, 8, 8](0.15, 0))",
    "FULLY_CONNECTED(u8[4, 64](0.05, 128), const(u8[16, 64](0.002, 128)), None, "
    "out=u8[4, 16](0.15, 128))",
    "BATCH_MATMUL(i8[2, 8, 64](0.05, 0), i8[2, 64, 8](0.002, 0), out=i8[2, 8, 8](0.15, 0))",
    "TRANSPOSE_CONV([1, 8, 8, 8], const(i8[8, 2, 2, 16](0.004)), i8[1, 4, 4, 16](0.05, -128), "
    "stride_h=2, stride_w=2, out=i8[1, 8, 8, 8](0.15, -128))",
]


def assert_products_agree():
    rng = np.random.default_rng(0)
    for text in PRODUCTS:
        tensors = parse(text).graphs[0].inputs
        inputs = [rng.integers(*t.dtype.limits, t.shape, t.dtype.numpy) for t in tensors]
        (expected,), (actual,) = both(text, inputs)
        assert np.abs(actual.astype(int) - expected).max() <= 1, text


@pytest.mark.parametrize("instructions", ["ALL", "AVX2"])  # AVX2 stands in for a CPU without VNNI
def test_products_of_large_bytes_do_not_saturate(instructions):
    code = f"from {__name__} import assert_products_agree; assert_products_agree()"
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", code], cwd=root, env=environment, check=True)


def test_integer_code_from_a_cpu_that_does_not_saturate_is_compiled_again(monkeypatch):
    backend, whole = get_backend("openvino"), part(PRODUCTS[0])
    monkeypatch.setattr(openvino, "_products_saturate", lambda: False)
    artefact = backend.prepare(whole, Settings()).export()
    assert openvino._blobs(artefact, whole)
    monkeypatch.setattr(openvino, "_products_saturate", lambda: True)
    assert not openvino._blobs(artefact, whole)


def test_shapes_that_depend_on_the_data():
    executable = prepared("openvino", "WHERE(bool[4], out=i64[-1, 1])", unchecked="true")
    for chosen in ([1, 3], [0, 1, 2]):
        result = executable.invoke([np.isin(np.arange(4), chosen)], [None])
        assert_same(result, [np.int64(chosen).reshape(-1, 1)])


def test_exported_code_is_used_unless_it_is_damaged_or_of_another_part(monkeypatch):
    backend, whole, x = get_backend("openvino"), part("NEG(f32[4])"), values(4)
    artefact = backend.prepare(whole, Settings()).export()
    other = backend.prepare(part("ABS(f32[4])"), Settings()).export()
    for bad in (artefact[:-9], artefact[:99] + b"?" + artefact[100:], b"?", other):
        assert_same(backend.prepare(whole, Settings(), bad).invoke([x], [None]), [-x])
    monkeypatch.delattr(openvino_graph.OpenVinoGraph, "_compile")
    assert_same(backend.prepare(whole, Settings(), artefact).invoke([x], [None]), [-x])


def test_threads_are_as_given_and_none_is_pinned():
    affinity = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count()))
    before = affinity(0)
    for threads in (1, min(2, len(before))):
        executable = get_backend("openvino").prepare(part(DENSE), Settings(threads))
        executable.invoke([values(4, 256)], [None])
        compiled = executable._entries[0][1]._compiled
        assert compiled.get_property("INFERENCE_NUM_THREADS") == threads
        assert not compiled.get_property("ENABLE_CPU_PINNING")
    assert affinity(0) == before


def test_telemetry_is_off_before_the_import(tmp_path):
    # A stand-in, so that a fault here cannot send anything.
    (tmp_path / "openvino_telemetry.py").write_text("print('an old one, which sends')")
    (tmp_path / "openvino.py").write_text(
        "import os\ntry: import openvino_telemetry\nexcept ImportError: pass\n"
        "print(os.environ['OPENVINO_TELEMETRY_OPTOUT'])"
    )
    code = "from unseam.execute.engines.openvino_graph import library; library()"
    environment = os.environ | {"OPENVINO_TELEMETRY_OPTOUT": "0"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert printed.strip() == b"1"
