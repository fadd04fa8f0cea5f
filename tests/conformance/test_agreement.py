from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from conformance import __main__ as command
from conformance.cases import GENERATORS, Case
from conformance.harness import REQUIRED_AGREEMENT, agreement, shares, trials
from conformance.judge import Judge
from conformance.report import agreement_report
from unseam.execute import Run
from unseam.targets import TARGETS


@pytest.mark.parametrize("name", ["xnnpack", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_rules_agree_with_the_real_delegate(litert, name):
    results = list(trials(Judge(litert, cache=None), TARGETS[name], 300))
    assert {trial.case.op_type for trial in results} == GENERATORS.keys()
    assert agreement(results) >= REQUIRED_AGREEMENT, "\n".join(agreement_report(results, 10))


def test_missing_rules_fail_the_command(monkeypatch):
    monkeypatch.setattr("unseam.targets.xnnpack.TARGET", replace(TARGETS["xnnpack"], checks=[]))
    arguments = ["xnnpack", "--ops", "ATAN2", "--count", "3", "--no-cache"]
    result = CliRunner().invoke(command.main, arguments)
    assert result.exit_code == 1
    assert "agreement: 0 of 3" in result.output
    assert "= ATAN2(" in result.output


def test_common_ops_get_more_cases():
    counts = shares(list(GENERATORS), 2000)
    assert counts.total() == 2000
    assert counts["CONV_2D"] > 5 * counts["SKIP_GRAM"] > 0


def test_the_cache_answers_without_litert(litert, tmp_path):
    def answers(engine):
        run = trials(Judge(engine, tmp_path), TARGETS["xnnpack"], 6, 0, ["MIXED"], values=True)
        return [(trial.observation, trial.wrong_answer) for trial in run]

    first = answers(litert)
    assert answers(SimpleNamespace(has_runner=False)) == first  # it can run nothing
    for path in tmp_path.glob("*/*/*"):
        path.write_text(path.read_text()[:-1])  # as if a writer had not finished
    assert answers(litert) == first


@pytest.mark.parametrize(
    ("text", "error", "wrong"),
    [
        ("ABS(f32[8])", 1e-5, False),
        ("ABS(f32[8])", 1e-2, True),
        ("ABS(i8[8](0.1), out=i8[8](1.0))", 1, False),
        ("ABS(i8[8](0.1), out=i8[8](1.0))", 9, True),
    ],
)
def test_wrong_answers_are_told_from_rounding(litert, text, error, wrong):
    class Skewed:
        def run(self, model, samples, engine):
            outputs = litert.run(model, samples, "builtin").outputs
            return Run([[y + error * (engine != "builtin") for y in each] for each in outputs])

    difference = Judge(Skewed(), cache=None).wrong_answer(Case("ABS", 0, text, {}), "xnnpack")
    assert bool(difference) == wrong
