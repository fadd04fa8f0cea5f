"""The classic GPU delegate's rules and rewrites, on the real delegate."""

import pytest

import unseam
from conformance.classic import graphs, models
from conformance.classic.delegate import ClassicGpu, can_judge
from conformance.harness import REQUIRED_AGREEMENT, agreement
from conformance.judge import Judge
from conformance.report import agreement_report
from tests.rewrites.harness import fixed
from tests.targets.judging import finding_codes
from tests.tools import PYTHONS
from unseam.compare.error import worst_error
from unseam.compare.inputs import draw_inputs
from unseam.ir.text import parse
from unseam.partition import mirror
from unseam.rewrites import all_rewrites
from unseam.targets import TARGETS, Effect, all_rules
from unseam.tflite import write_model

pytestmark = pytest.mark.classic_gpu

CLASSIC, GL = TARGETS["gpu-classic"], TARGETS["gpu-classic-gl"]
RULES = [
    pytest.param(rule, id=code)
    for code, rule in all_rules().items()
    if rule.example.target in (CLASSIC.name, GL.name)
    and can_judge(parse(rule.example.refused))
    and code != "RANK402"  # a refusal that is newer than the judge
]


@pytest.fixture(scope="module")
def gpu():
    with ClassicGpu(PYTHONS["classic_gpu"]) as delegate:
        yield delegate


def is_right(gpu, original, model):
    samples = [draw_inputs(original.graphs[0], 0)]
    expected, actual = gpu.run(original, samples, "builtin"), gpu.run(model, samples, "gpu")
    assert not expected.failure
    outputs = original.graphs[0].outputs
    return not actual.failure and worst_error(expected.outputs, actual.outputs, outputs) < 1e-5


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_s_examples_do_as_predicted(gpu, rule):
    target = TARGETS[rule.example.target]
    accepted, refused = map(parse, rule.example[1:3])
    for model in (accepted, refused):
        seen = gpu.observe(model, "gpu")
        assert graphs.differences(mirror(model, target), seen) == []
        assert graphs.differences(mirror(model, GL), seen) == []
    if not finding_codes(mirror(accepted, GL)):
        assert is_right(gpu, accepted, accepted)
    if rule.effect is Effect.HAZARD and target is GL:
        assert not is_right(gpu, refused, refused)
        if rule.code == "HAZ453":  # it writes past its memory, which could spoil later tests
            gpu._classic.stop()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(example.graph, id=f"{rewrite.name}-{number}")
        for rewrite in all_rewrites()
        for number, example in enumerate(rewrite.examples)
        if example.target == GL.name
    ],
)
def test_a_rewrite_s_example_is_whole_and_right(gpu, text):
    original = parse(text)
    model = fixed(gpu, original, GL.name).model
    assert gpu.observe(model, "gpu").outcome == "whole"
    assert is_right(gpu, original, model)


def test_what_no_rewrite_cures_is_kept_on_the_cpu(gpu, tmp_path):
    attention = parse("""
        x = CONCATENATION(const(f32[1, 1, 8]), f32[1, 5, 8], axis=1)
        x = SUB(x, MEAN(x, [2], keep_dims=True))
        scores = SOFTMAX(BATCH_MATMUL(x, TRANSPOSE(x, [0, 2, 1])))
        TANH(ADD(RESHAPE(BATCH_MATMUL(scores, x), [6, 8]), const(f32[6, 8])))
    """)
    assert gpu.observe(attention, "gpu").outcome == "fails"
    write_model(attention, tmp_path / "attention.tflite")
    for target in (CLASSIC, GL):
        outcome = models.fixed(gpu, tmp_path / "attention.tflite", target)
        assert (outcome.is_right, outcome.is_predicted) == (True, True), outcome.words
        assert not outcome.words.startswith("0 of")


def test_a_file_that_cannot_load_is_not_written(gpu, tmp_path):
    lstm = parse(all_rules()["SIZE406"].example.accepted)  # its variables cannot move to the CPU
    assert gpu.observe(lstm, "gpu").outcome == "fails"
    write_model(lstm, tmp_path / "lstm.tflite")
    result = unseam.fix(tmp_path / "lstm.tflite", GL.name)
    assert (result.outputs, result.verification.passed) == ([], False)
    assert "accepts LSTM, and then fails" in result.warnings[0]


def test_the_rules_agree_on_generated_graphs(gpu):
    results = list(graphs.trials(Judge(gpu, cache=None), GL, 100))
    assert agreement(results) >= REQUIRED_AGREEMENT, "\n".join(agreement_report(results, 10))
