"""The search, on the real GPU accelerator's real faults."""

from pathlib import Path

import pytest

from tests.corpus import CORPUS
from tests.targets.judging import is_right
from unseam.compare.inputs import draw_inputs
from unseam.compare.judge import Tolerance
from unseam.compare.pairing import Side
from unseam.diagnose.causes import EngineDiagnosis
from unseam.diagnose.reproducer import Destination
from unseam.execute.runner import Runner, stock
from unseam.ir.text import parse
from unseam.targets.gpu import TARGET
from unseam.tflite import read_model

pytestmark = pytest.mark.gpu

IMAGE = "f32[1, 4, 4, 8]"
BORDER = "[[0, 0], [1, 1], [1, 1], [0, 0]]"
POOLED = f"AVERAGE_POOL_2D(PAD(x, {BORDER}), filter_height=3, filter_width=3, padding='VALID')"
PADDED = "PAD(x, [[0, 0], [0, 2], [0, 0]])"


@pytest.fixture
def diagnose(litert, tmp_path):
    """With no target, so that no rule can help; and without being told that outputs are wrong."""

    def run(model):
        model = parse(model) if isinstance(model, str) else model
        graph, gpu = model.graphs[0], Runner("gpu", "GPU", None, litert)
        destination = Destination.of(tmp_path / "bug.tflite", None, [])
        diagnosis = EngineDiagnosis(gpu, stock("xnnpack", litert), Tolerance())
        side, (_, delegated) = Side(model, graph), gpu.placement(model, graph)
        _, found, cause = diagnosis.search(side, delegated, [draw_inputs(graph, 0)], False, False)
        cause.fault = found and diagnosis.fault(side, found, destination)
        return cause

    return run


def negated(times):
    return "x = NEG(x)\n" * times


def blamed(cause):
    fault = cause.fault
    return fault.op.index, fault.op.type, [op.type for op in fault.together_with]


def test_a_fault_that_exposure_hides(diagnose, litert):
    cause = diagnose(f"x = {IMAGE}\n{negated(31)}x = {POOLED}\n{negated(3)}")
    assert max(point.error for point in cause.depth) < 1e-5
    assert blamed(cause) == (32, "AVERAGE_POOL_2D", ["PAD"])
    assert not is_right(read_model(Path(cause.fault.reproducer.path)), TARGET, litert)


def test_exposure_does_not_make_a_fault(diagnose):
    cause = diagnose(f"SUM(ADD({IMAGE}, {IMAGE}), [3], keep_dims=True)")
    assert (cause.fault, cause.not_checked) == (None, [])
    assert max(point.error for point in cause.depth) < 1e-5


def test_a_tensor_that_is_lost_on_its_way_to_the_cpu(diagnose):
    cause = diagnose(
        f"y = ADD(NEG({IMAGE}), {IMAGE}); return SUM(y, [3], keep_dims=True), LOG_SOFTMAX(y)"
    )
    assert blamed(cause) == (1, "ADD", ["SUM"])


def test_a_fault_that_never_reaches_an_output(diagnose):
    cause = diagnose(f"x = NEG(f32[4, 6, 8]); SOFTMAX(MUL(TANH({PADDED}), 1e-6), beta=1.0)")
    assert blamed(cause) == (1, "PAD", [])
    assert cause.depth[-1].error < 1e-4 < 0.1 < cause.depth[1].own_error


def test_the_earlier_of_two_faults_though_only_the_later_shows(diagnose):
    cause = diagnose(f"x = {IMAGE}; x = RESHAPE({POOLED}, [4, 4, 8]); {PADDED}")
    assert blamed(cause) == (1, "AVERAGE_POOL_2D", ["PAD"])


def test_a_faulty_op_that_stays_on_the_cpu_is_not_blamed(diagnose):
    cause = diagnose(f"x = f32[4, 6, 8]\nx = LOG_SOFTMAX({PADDED})\n{negated(3)}")
    assert cause.fault is None


def test_a_fault_that_spoils_the_ops_before_it(diagnose):
    cause = diagnose(f"x = f32[1, 3, 4]\n{negated(2)}BITCAST(x, out=i16[1, 3, 4, 2])")
    assert blamed(cause) == (2, "BITCAST", [])


def test_cancellation_is_not_a_fault(diagnose):
    centred = "x = f32[1, 4, 4, 64]; d = SUB(x, MEAN(x, [3], keep_dims=True))"
    cause = diagnose(f"{centred}; ADD(d, MEAN(d, [3], keep_dims=True))")
    assert (cause.fault, cause.not_checked) == (None, [])


def test_a_reproducer_carries_the_values_that_it_needs(diagnose, litert):
    """This POW is wrong for whole exponents of a negative number. On noise it has no answer."""
    fault = diagnose("POW(SUB(f32[1, 8], 2.0), FLOOR(MUL(f32[1, 8], 3.0)))").fault
    assert (fault.op.type, fault.reproducer.needs_its_input) == ("POW", False)
    assert not is_right(read_model(Path(fault.reproducer.path)), TARGET, litert)


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "op"), [("resnet8_int8", (6, "CONV_2D", [])), ("dinov2_torch", (144, "MUL", []))]
)
def test_real_models(diagnose, name, op):
    assert blamed(diagnose(read_model(CORPUS / "models" / f"{name}.tflite"))) == op
