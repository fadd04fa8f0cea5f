"""The Web Platform Tests' cases on the CPU, and the runner that judges them."""

import json
import os

import numpy as np
import pytest
from click.testing import CliRunner

from conformance.webnn import expected
from conformance.webnn.__main__ import main
from conformance.webnn.cases import Case, read_cases
from conformance.webnn.judging import mismatch
from conformance.webnn.running import Outcome, Result, Runner
from tests.corpus import CORPUS


@pytest.fixture(scope="module")
def runner():
    with Runner() as shared:
        yield shared


@pytest.mark.corpus
@pytest.mark.parametrize("path", sorted((CORPUS / "webnn").glob("*.json")), ids=lambda p: p.stem)
def test_cases_on_the_cpu(runner, path):
    results = dict(runner.run(read_cases(path), "cpu"))
    assert not expected.surprises(results, expected.read_failures()["cpu"])


def test_every_expected_failure_has_a_cause():
    entries = [entry for each in expected.read_failures().values() for entry in each.values()]
    assert all(entry["cause"] and entry["seen"] for entry in entries)


def operand(data, data_type="float32"):
    return {"data": data, "descriptor": {"shape": [len(data)], "dataType": data_type}}


def graph(result, data_type="float32"):
    return {
        "inputs": {"x": operand([1, -2], data_type)},
        "operators": [{"name": "neg", "arguments": [{"input": "x"}], "outputs": "y"}],
        "expectedOutputs": {"y": operand(result, data_type)},
    }


@pytest.mark.parametrize(
    ("wanted", "actual", "data_type", "metric", "distance"),
    [
        (1, 1 + 2**-22, "float32", "ULP", 2),
        (1, 1 + 2**-9, "float16", "ULP", 2),
        (-(2**-149), 2**-149, "float32", "ULP", 2),
        ("Infinity", 65504, "float16", "ULP", 1),
        (f"{2**64 - 1}n", 2**64 - 4, "uint64", "ULP", 3),
        (0, 255, "uint8", "ULP", 255),
        (1, 3, "float32", "ATOL", 2),
    ],
)
def test_distances(wanted, actual, data_type, metric, distance):
    outputs, actual = graph([wanted], data_type), np.array([actual], data_type)
    assert not mismatch(Case("", "", outputs, metric, distance), "y", actual)
    assert mismatch(Case("", "", outputs, metric, distance - 1), "y", actual)


def test_nan_matches_only_nan_and_types_must_agree():
    case = Case("", "", graph(["NaN", "-0"]), "ULP", 2**40)
    assert not mismatch(case, "y", np.array([np.nan, 0], "float32"))
    assert mismatch(case, "y", np.array([np.inf, 0], "float32"))
    assert mismatch(case, "y", np.array([np.nan, np.nan], "float32"))
    assert mismatch(case, "y", np.array([np.nan, 0], "float16"))


def exit_on_request(case, device):
    if case.name == "crash":
        os._exit(3)
    return Result(Outcome.PASSED, str(os.getpid()))


def test_a_crash_costs_one_case_and_one_child():
    cases = [Case("file", name, {}, "ULP", 0) for name in ("a", "b", "crash", "c")]
    with Runner(job=exit_on_request) as runner:
        a, b, crash, c = dict(runner.run(cases, "cpu")).values()
    assert crash.outcome is Outcome.ERROR and "crashed" in crash.detail
    assert a == b and c.outcome is Outcome.PASSED and c.detail != a.detail


def write_cases(folder, **graphs):
    tolerance = {"metric": "ULP", "value": 0}
    cases = [
        {"name": f"<{name}>", "graph": g, "tolerance": tolerance} for name, g in graphs.items()
    ]
    (folder / "some.json").write_text(json.dumps({"cases": cases}))


def test_a_surprise_in_either_direction_fails_until_the_list_is_updated(tmp_path):
    listing, page, table = (tmp_path / name for name in ("list.txt", "page.html", "table.md"))
    expected.write_failures({"cpu": {"some: <right>": {"seen": "", "cause": "old"}}}, listing)
    write_cases(tmp_path, right=graph([-1, 2]), wrong=graph([-1, 3]))
    arguments = ["--cases", tmp_path, "--expected", listing]
    surprised = CliRunner().invoke(main, arguments)
    assert surprised.exit_code == 1
    assert "<right>: passes, but is listed" in surprised.stdout
    assert "<wrong>: y[1] is 2.0, not 3.0" in surprised.stdout
    updated = CliRunner().invoke(main, [*arguments, "--update", "--html", page, "--table", table])
    assert updated.exit_code == 0
    assert list(expected.read_failures(listing)["cpu"]) == ["some: <wrong>"]
    assert "&lt;wrong&gt;" in page.read_text(encoding="utf-8")
    assert "| neg | `neg` | floats, int32, int64, int8 | 0 to 8 | 2 | 1 |" in table.read_text()


def test_an_update_keeps_causes_and_the_cases_that_were_not_run():
    old = {"cpu": {name: {"seen": "then", "cause": name} for name in "ab"}}
    new = expected.updated(old, {"cpu": {"a": Result(Outcome.WRONG, "now")}})
    assert new == {"cpu": {"a": {"seen": "now", "cause": "a"}, "b": old["cpu"]["b"]}}


@pytest.mark.gpu
def test_a_pass_by_fallback_is_counted_apart(runner):
    graphs = {"float": graph([-1, 2]), "wide": graph([-1, 2], "int64")}
    cases = [Case("some", name, each, "ULP", 0) for name, each in graphs.items()]
    on_gpu, wide = dict(runner.run(cases, "gpu")).values()
    assert (on_gpu.outcome, wide.outcome) == (Outcome.PASSED, Outcome.FALLBACK)
    assert "int64" in wide.detail
