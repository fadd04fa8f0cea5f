import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conformance.cases import GENERATORS, Case, generate
from conformance.cases.mixed import MIXED
from conformance.cases.versions import NEWEST_VERSION
from conformance.judge import Judge
from unseam.ir import opset
from unseam.ir.text import parse
from unseam.tflite import to_bytes

# The schema reserves these names, but the interpreter registers no kernel for them.
WITHOUT_KERNEL = opset.names(
    """CALL CONCAT_EMBEDDINGS DELEGATE PLACEHOLDER_FOR_GREATER_OP_CODES STABLEHLO_ABS
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_COMPARE
    STABLEHLO_CONCATENATE STABLEHLO_CONVERT STABLEHLO_CONVOLUTION STABLEHLO_COSINE
    STABLEHLO_CUSTOM_CALL STABLEHLO_DIVIDE STABLEHLO_DOT_GENERAL STABLEHLO_DYNAMIC_SLICE
    STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_IOTA
    STABLEHLO_LOG STABLEHLO_LOGISTIC STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REDUCE
    STABLEHLO_REMAINDER STABLEHLO_RESHAPE STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SLICE
    STABLEHLO_SORT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_TRANSPOSE STABLEHLO_WHILE"""
)
NO_KERNEL = "Didn't find op for builtin opcode"


def test_every_builtin_has_a_generator_or_no_kernel():
    assert GENERATORS.keys() - {MIXED} == opset.BUILTINS - WITHOUT_KERNEL


@pytest.mark.parametrize("op_type", sorted(WITHOUT_KERNEL))
def test_the_interpreter_has_no_kernel_for(litert, op_type):
    model = parse("ABS(f32[4])")
    model.graphs[0].ops[0].type = op_type
    assert NO_KERNEL in litert.run(model, [], "builtin").failure


@pytest.mark.parametrize("op_type", sorted(GENERATORS))
def test_the_cpu_runs_most_cases(litert, op_type):
    judge, cases = Judge(litert, cache=None), [generate(op_type, seed) for seed in range(5)]
    failures = [failure for case in cases if (failure := judge.cpu_failure(case))]
    assert len(failures) <= 1, failures
    for case in cases:
        assert op_type == MIXED or op_type in {op.type for op in case.model().ops()}


def test_cases_reach_the_newest_version_that_the_cpu_loads(litert):
    # FULLY_CONNECTED is registered for more versions than the converter assigns.
    for op_type in sorted(GENERATORS.keys() - {MIXED, "CUSTOM", "FULLY_CONNECTED"}):
        model = generate(op_type, 0).model()
        op = next(op for op in model.ops() if op.type == op_type)
        op.version = NEWEST_VERSION.get(op_type, 1)
        assert NO_KERNEL not in (litert.run(model, [], "builtin").failure or ""), op_type
        op.version += 1
        assert NO_KERNEL in (litert.run(model, [], "builtin").failure or ""), op_type


def test_a_case_that_declares_the_wrong_shape_is_discarded(litert):
    case = Case("ABS", 0, "y: f32[5] = ABS(f32[4])", {})
    assert "came out as [4]" in Judge(litert, cache=None).cpu_failure(case)


def test_text_does_not_depend_on_the_process():
    script = (
        "from conformance.cases import *\nfor op in sorted(GENERATORS): print(generate(op, 7).text)"
    )
    other = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert other.stdout == "".join(generate(op, 7).text + "\n" for op in sorted(GENERATORS))


def test_weights_and_samples_are_repeatable():
    for op_type in GENERATORS:
        a, b = generate(op_type, 3), generate(op_type, 3)
        assert to_bytes(a.model()) == to_bytes(b.model())
        np.testing.assert_equal(a.samples(a.model(), 2), b.samples(b.model(), 2))


def test_cases_vary_type_rank_constness_and_options():
    ops = [generate("ADD", seed).model().graphs[0].ops[-1] for seed in range(200)]
    assert {op.output.rank for op in ops} == set(range(7))
    assert len({op.output.dtype for op in ops}) >= 6
    assert len({tuple(tensor.is_constant for tensor in op.inputs) for op in ops}) == 4
    assert len({op.activation for op in ops}) >= 4
    assert any(op.inputs[0].rank != op.inputs[1].rank for op in ops)
    assert any(op.output.is_dynamic for op in ops)
