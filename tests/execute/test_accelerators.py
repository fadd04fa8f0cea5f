import os

import numpy as np
import pytest

from tests.corpus import models
from tests.execute.parts import assert_same, prepared, values
from unseam.backend_api import BackendError, Part, Settings
from unseam.execute.engines import get_backend, native_log, probe


@pytest.mark.gpu
def test_the_gpu_never_leaves_an_op_to_the_cpu():
    with pytest.raises(BackendError, match="refuses BROADCAST_TO"):
        prepared("gpu", "BROADCAST_TO(TANH(f32[1, 1, 4, 4]), [1, 3, 4, 4])")


@pytest.mark.gpu
def test_a_software_gpu_is_known_as_one(litert):
    assert probe(get_backend("gpu")).software == (not litert.gpu_is_real)


@pytest.mark.gpu
def test_the_gpu_is_quiet(capfd):
    executable = prepared("gpu", "NEG(f32[1, 4])", precision="fp16")
    executable.invoke([values(1, 4)], [None])
    executable.close()
    assert capfd.readouterr().err == ""


@pytest.mark.gpu
def test_the_gpu_takes_and_gives_other_types():
    text = "QUANTIZE(ABS(DEQUANTIZE(u8[1, 4](0.5, 128))), out=u8[1, 4](1.0, 0))"
    result = prepared("gpu", text).invoke([np.uint8([[0, 120, 128, 254]])], [None])
    assert_same(result, [np.uint8([[64, 4, 0, 63]])])


def test_an_unknown_precision():
    with pytest.raises(BackendError, match="fp32 or fp16"):
        prepared("gpu", "NEG(f32[4])", precision="int3")


def test_what_others_write_while_litert_loads_is_kept(capfd):
    with native_log.diverted() as log:
        os.write(2, "INFO: [a.cc:1] native\n└ more\nWARNING:app:mine\n".encode())
    assert "native" in log.text
    assert capfd.readouterr().err == "WARNING:app:mine\n"


@pytest.mark.skipif("npu" in os.environ.get("UNSEAM_TEST_BACKENDS", "").split(), reason="has one")
def test_with_no_npu_nothing_runs_on_the_cpu_in_its_name():
    with pytest.raises(BackendError, match="no NPU"):
        probe(get_backend("npu"))


@pytest.mark.corpus
@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "path", [path for path in models("flex") if path.with_suffix(".npz").exists()], ids=str
)
def test_flex_gives_tensorflows_answers(path):
    recorded = np.load(path.with_suffix(".npz"))
    executable = get_backend("flex").prepare(Part(path), Settings())
    (result,) = executable.invoke([recorded["input"]], [None])
    np.testing.assert_allclose(result, recorded["output"], atol=1e-5)
    executable.close()


@pytest.mark.gpu
def test_work_that_the_driver_drops_is_an_error_and_not_zeros(litert, capfd):
    if litert.gpu_is_real:
        pytest.skip("a real GPU may allow larger buffers")
    executable = prepared("gpu", "TILE(f32[1, 2048, 4, 1], [1, 1, 1025, 1])")
    with pytest.raises(BackendError, match="drops its work: Binding size"):
        executable.invoke([np.ones((1, 2048, 4, 1), np.float32)], [None])
    assert capfd.readouterr().err == ""
