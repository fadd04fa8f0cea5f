"""The quick part of the differential search, and that its oracle can fail."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from conformance.cases import Case
from conformance.differential import __main__ as command
from conformance.differential import inputs
from conformance.differential.graphs import generate
from conformance.differential.oracle import Oracle
from unseam.ir.text import parse
from unseam.targets import gpu

X = "x = f32[4, 64]"


def search(*arguments):
    return CliRunner().invoke(command.main, arguments, catch_exceptions=False)


@pytest.mark.gpu
@pytest.mark.parametrize("arguments", ["--count 16 --no-driver", "--seed 1 --count 6"])
def test_fix_keeps_its_promise_on_seeded_graphs(arguments):
    result = search(*arguments.split())
    assert result.exit_code == 0, result.output
    assert "fixed: " in result.output


def test_a_seed_always_gives_the_same_graph():
    texts = [generate(seed).text for seed in range(20)]
    assert texts == [generate(seed).text for seed in range(20)]
    assert len(set(texts)) == len(texts)


@pytest.mark.gpu
def test_a_missing_rule_is_shown_with_its_graph(monkeypatch):
    text = "SUM(DIV(1.0, f32[1, 2, 2, 6]), [3])"
    checks = [check for check in gpu.TARGET.checks if check.rule.code != "HAZ130"]
    monkeypatch.setattr(gpu, "TARGET", replace(gpu.TARGET, checks=checks))
    monkeypatch.setattr(command, "generate", lambda seed: Case("", seed, text, {}))
    result = search("--count", "1", "--no-driver", "--target", "gpu")
    assert result.exit_code == 1
    assert text in result.output
    assert "FAULT: wrong on gpu" in result.output


@pytest.mark.parametrize(
    ("original", "other", "is_wrong"),
    [
        ("FLOOR(DIV(x, 41.0))", f"FLOOR(MUL(x, {1 / 41}))", True),
        ("LOG(ADD(ABS(x), 1e-8))", "LOG(ADD(ABS(x), 1e-9))", True),
        ("LOG(ADD(LOGISTIC(x), 1e-6))", "LOG(LOGISTIC(x))", True),
        ("ARG_MAX(RELU(x), 1)", "SUB(63, ARG_MAX(REVERSE_V2(RELU(x), [1]), 1))", True),
        ("DIV(x, 41.0)", f"MUL(x, {1 / 41})", False),
        ("FLOOR(MUL(TANH(x), 3.0))", "FLOOR(MUL(TANH(x), 2.9999998))", False),
    ],
)
def test_the_oracle_tells_faults_from_rounding(litert, original, other, is_wrong):
    original, other = (
        f"{X}; {text}".replace(", 1)", ", 1, output_type=i32)") for text in (original, other)
    )
    model = parse(original)
    oracle = Oracle(litert, model, inputs.at_declared_size(Case("", 0, "", {}), model.graphs[0]))
    run = litert.run(parse(other), oracle.samples, "xnnpack")
    assert not run.failure
    assert bool(oracle.fault(run, "xnnpack", must_be_right=True)) == is_wrong
