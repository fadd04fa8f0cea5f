"""What every back end promises. The graphs are ADD and ABS, which each of them computes exactly."""

import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.execute.parts import assert_same, part, values
from unseam.backend_api import BackendError, Part, Reads, Settings, Writes
from unseam.execute.engines import get_backend, probe
from unseam.execute.engines.npu import Npu
from unseam.ir import Model, Signature
from unseam.ir.text import parse

SHAPE = (1, 3, 5, 4)
ENDS = "a = f32[1, 3, 5, 4]; b = f32[1, 3, 5, 4]\n"
PAIR = ENDS + "return ADD(a, ABS(b)), ABS(a)"
NAMES = ["xnnpack", "builtin", "openvino", "delegate"]
NAMES += [pytest.param("gpu", marks=pytest.mark.gpu)]
NAMES += [pytest.param("flex", marks=pytest.mark.tensorflow)]
NAMES += os.environ.get("UNSEAM_TEST_BACKENDS", "").split()


@pytest.fixture(params=NAMES)
def backend(request):
    if request.param == "emulated-npu":
        return Npu(emulated=True)
    is_delegate = request.param == "delegate"
    return get_backend(request.getfixturevalue("tiny_delegate") if is_delegate else request.param)


@pytest.fixture
def prepare(backend, request):
    def prepare(source, artefact=None):
        whole = part(source) if isinstance(source, str) else source
        executable = backend.prepare(whole, Settings(), artefact)
        request.addfinalizer(executable.close)
        return executable

    return prepare


def buffers(backend, count):
    lends = backend.writes is Writes.OWN
    return [None if lends else np.full(SHAPE, np.nan, np.float32) for _ in range(count)]


def pair(seed=0):
    a, b = values(*SHAPE, seed=seed), values(*SHAPE, seed=seed + 1000)
    return [a, b], [a + abs(b), abs(a)]


def test_it_names_its_device(backend):
    device = probe(backend)
    assert device.name and device.version
    assert probe(backend) is device


def test_outputs_are_where_it_says(backend, prepare):
    executable, outputs = prepare(PAIR), buffers(backend, 2)
    (inputs, expected), (later_inputs, later) = pair(0), pair(1)
    first = executable.invoke(inputs, outputs)
    assert_same(first, expected)
    second = executable.invoke(later_inputs, outputs)
    assert_same(second, later)
    if backend.writes is Writes.OWN:
        assert all(map(np.shares_memory, first, second))
    else:
        assert all(result is buffer for result, buffer in zip(second, outputs, strict=True))


def test_outputs_need_no_buffers(prepare):
    inputs, expected = pair()
    assert_same(prepare(PAIR).invoke(inputs, [None, None]), expected)


def test_an_input_is_read_afresh_at_each_call(backend, prepare):
    executable, outputs = prepare(PAIR), buffers(backend, 2)
    (inputs, _), (later_inputs, later) = pair(0), pair(1)
    executable.invoke(inputs, outputs)
    for array, content in zip(inputs, later_inputs, strict=True):
        array[...] = content
    assert_same(executable.invoke(inputs, outputs), later)


def test_inputs_may_be_read_only_and_unaligned_and_are_never_written(backend, prepare):
    originals, expected = pair()
    inputs = [np.frombuffer(b"1234" + x.tobytes(), x.dtype, offset=4) for x in originals]
    inputs = [x.reshape(SHAPE) for x in inputs]
    assert_same(prepare(PAIR).invoke(inputs, buffers(backend, 2)), expected)
    assert_same(inputs, originals)


def test_it_holds_an_input_only_if_it_reads_in_place(backend, prepare):
    executable, (inputs, _) = prepare(PAIR), pair()
    executable.invoke(inputs, buffers(backend, 2))
    held = weakref.ref(inputs.pop())
    assert (held() is not None) == (backend.reads is Reads.IN_PLACE)


def test_odd_outputs_and_an_unused_input(backend, prepare):
    model = parse(ENDS + "y = ABS(b); return y, b, const(f32[1, 3, 5, 4]), y, a")
    stored = model.graphs[0].outputs[2].value
    executable, outputs = prepare(Part.of(model)), buffers(backend, 5)
    for seed in range(2):
        (a, b), _ = pair(seed)
        assert_same(executable.invoke([a, b], outputs), [abs(b), b, stored, abs(b), a])


def test_scalars_stay_arrays(prepare):
    result = prepare("ABS(f32[()])").invoke([np.array(-3, np.float32)], [None])
    assert_same(result, [np.array(3, np.float32)])


def test_arrays_are_in_the_order_of_the_graph_whatever_the_names(backend, prepare):
    model = parse(PAIR)
    graph = model.graphs[0]
    for tensor in graph.tensors():
        tensor.name = "same"
    ends = [list(zip("ab", side[::-1], strict=True)) for side in (graph.inputs, graph.outputs)]
    model.signatures = [Signature("run", graph, *ends)]
    inputs, expected = pair()
    assert_same(prepare(Part.of(model)).invoke(inputs, buffers(backend, 2)), expected)


def test_each_signature_is_an_entry(backend, prepare):
    first, second = (parse(text).graphs[0] for text in ("ABS(f32[1, 3, 5, 4])", PAIR))
    signatures = [
        Signature(key, g, *[list(zip("zy", s, strict=False)) for s in (g.inputs, g.outputs)])
        for key, g in (("a", second), ("b", first))
    ]
    whole = Part.of(Model([first, second], signatures))
    if backend.name.startswith("delegate:"):
        with pytest.raises(BackendError, match="second signature"):
            prepare(whole)
        return
    executable, (inputs, expected) = prepare(whole), pair()
    assert_same(executable.invoke(inputs, buffers(backend, 2), 1), expected)
    assert_same(executable.invoke(inputs[:1], buffers(backend, 1), 0), expected[1:])


def test_a_part_can_be_a_file(backend, prepare, tmp_path):
    (path := tmp_path / "part.tflite").write_bytes(part(PAIR).source)
    inputs, expected = pair()
    assert_same(prepare(Part(path)).invoke(inputs, buffers(backend, 2)), expected)


def test_calls_that_do_not_block(backend, prepare):
    executables = [prepare(PAIR), prepare(PAIR)]
    calls = [pair(0), pair(1)]
    futures = [
        executable.start(inputs, buffers(backend, 2))
        for executable, (inputs, _) in zip(executables, calls, strict=True)
    ]
    for future, (_, expected) in zip(futures, calls, strict=True):
        assert_same(future.result(60), expected)


def test_partitions_run_on_several_threads_at_once(backend, prepare):
    def serve(seed):
        executable, outputs = prepare(PAIR), buffers(backend, 2)
        for inputs, expected in map(pair, range(seed, seed + 20)):
            assert_same(executable.invoke(inputs, outputs), expected)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(serve, (0, 100, 200)))


def test_what_it_exports_it_takes_back(backend, prepare):
    artefact = prepare(PAIR).export()
    inputs, expected = pair()
    assert_same(prepare(PAIR, artefact).invoke(inputs, buffers(backend, 2)), expected)


def test_shapes_change_only_if_it_says_so(backend, prepare):
    if not backend.resizes:
        if backend.writes is not Writes.OWN:
            with pytest.raises(BackendError, match="compiled for"):
                prepare("ABS(f32[1, 4])").invoke([values(2, 4)], [None])
        return
    executable = prepare("x = f32[-1, 4]; y: f32[-1, 4] = ADD(x, x)")
    for rows in (1, 5, 5, 300, 1, 2):
        x = values(rows, 4, seed=rows)
        assert_same(executable.invoke([x], [None]), [x + x])


def test_state_is_kept_only_if_it_says_so(backend, prepare):
    text = "RNN(f32[1, 2], const(f32[3, 2]), const(f32[3, 3]), const(f32[3]), var(f32[1, 3]), "
    text += "out=f32[1, 3])"
    if not backend.keeps_state:
        with pytest.raises(BackendError):
            prepare(text)
        return
    executable, inputs = prepare(text), [values(1, 2)]
    first = executable.invoke(inputs, [None])[0].copy()
    assert not np.array_equal(executable.invoke(inputs, [None])[0], first)
    executable.reset()
    assert_same(executable.invoke(inputs, [None]), [first])


def test_an_unknown_op_is_an_error(prepare):
    with pytest.raises(BackendError):
        prepare("CUSTOM(ABS(f32[4]), code='Nobody', out=f32[4])")


def test_closing(backend, prepare):
    executable, (inputs, expected) = prepare(PAIR), pair()
    results = executable.start(inputs, buffers(backend, 2)).result(60)
    executable.close()
    executable.close()
    assert_same(results, expected)
    with pytest.raises(BackendError, match="closed"):
        executable.invoke(inputs, buffers(backend, 2))
