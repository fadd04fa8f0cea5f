"""The page's text and wiring. What needs a browser is in test_html_browser.py."""

import json
import pickle
import re
import subprocess
import sys
from dataclasses import asdict

import pytest

import unseam
from tests import corpus, graphs
from tests.graphs import saved
from tests.report.html_models import LOOP, ODD_NAMES, oddly_named
from tests.report.html_text import Parsed, run
from unseam.ir import Graph, Model
from unseam.tflite import read_model, write_model


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path, graphs.SHUFFLE)


def test_the_verdict_and_the_three_answers_come_first(model):
    text = Parsed(run("check", model, "-t", "gpu", "--format", "html").stdout).text
    in_order = [
        "Partly delegated predicted",
        "Partitions 1 ",
        "Ops that fall back 4 of 6 RESHAPE, TRANSPOSE: rank 5, limit 4",
        "Compute accelerated 50%",
        "#1 RESHAPE #2 TRANSPOSE #3 RESHAPE",
        "Cost estimated",
    ]
    assert re.search(".*".join(in_order), text), text


def test_the_file_stdout_and_python_give_one_page(model, tmp_path):
    printed = run("check", model, "--format", "html").stdout
    assert run("check", model, "--format", "html", "-o", "page.html").stdout == ""
    assert (tmp_path / "page.html").read_text("utf-8") == printed
    assert unseam.check(model).to_html() + "\n" == printed


def test_the_page_refers_to_nothing_and_its_policy_allows_nothing(model):
    page = unseam.check(model).to_html()
    attributes = [each for _, each in Parsed(page).tags]
    assert [a.get("href", a.get("src")) for a in attributes if {"href", "src"} & set(a)] == [
        "data:,"
    ]
    (policy,) = (a["content"] for a in attributes if "http-equiv" in a)
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert "://" not in page


def test_names_stay_text_and_are_there_in_full(tmp_path):
    page = unseam.check(saved(tmp_path, oddly_named())).to_html()
    parsed = Parsed(page)
    assert len(parsed.scripts) == 2 and json.loads(parsed.scripts[0])
    assert not [tag for tag, found in parsed.tags if tag == "img" or "onclick" in found]
    assert not re.search("[\x00-\x09\x0b-\x1f\u2028\u202e]", page)
    assert set(ODD_NAMES.values()) <= set("\n".join(parsed.texts).split("\n"))


def test_a_result_gains_no_field_from_having_a_page(model):
    result = unseam.check(model.read_bytes(), "gpu")
    assert "RANK001" in json.loads(Parsed(result.to_html()).scripts[0])["rules"]
    assert vars(result).keys() == json.loads(json.dumps(asdict(result))).keys()
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_result_finds_its_model_from_another_folder_or_after_pickling(model, monkeypatch):
    result, page = unseam.check(model.name), unseam.check(model.name).to_html()
    assert pickle.loads(pickle.dumps(result)).to_html() == page
    monkeypatch.chdir(model.parents[1])
    assert result.to_html() == page


def test_a_model_that_has_changed_or_gone_is_not_drawn_wrongly(model, tmp_path):
    result = unseam.check(model, "gpu")
    saved(tmp_path, graphs.WHOLE)
    assert re.search("4 of 6.*is not drawn: .* has changed since", Parsed(result.to_html()).text)
    model.unlink()
    assert re.search("4 of 6.*is not drawn: .* does not exist", Parsed(result.to_html()).text)


def test_plain_check_loads_nothing_that_only_the_page_needs(model):
    code = (
        "import sys; from unseam.cli import main; main(standalone_mode=False); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "check", model], capture_output=True, text=True
    )
    loaded = set(done.stdout.split())
    assert "unseam.cli.check" in loaded
    assert not loaded & {"jinja2", "fast_sugiyama", "unseam.report.html"}


def test_a_fleet_has_a_row_for_each_model_even_an_unreadable_one(model, tmp_path):
    saved(tmp_path, graphs.WRONG_ON_GPU, "pad.tflite")
    (tmp_path / "torn.tflite").write_bytes(b"torn")
    flags = "--format", "html", "--require-whole"
    text = Parsed(run("check", tmp_path, *flags, status=2).stdout).text
    assert "The gates fail" in text
    assert "Whole, with no hazard 0 of 2 2 of 2" in text
    assert re.search(
        r"model ◐ 1p 50%.* pad ! whole wrong.* torn ! Not checked: .*torn.tflite", text
    )


def test_an_op_that_stops_the_model_loading_is_named(tmp_path):
    path = saved(tmp_path, "CUSTOM(TANH(f32[1, 4]), code='Mystery', out=f32[1, 4])")
    assert "Mystery" in Parsed(unseam.check(path, "all").to_html()).text


def test_a_model_with_no_ops_has_a_page(tmp_path):
    write_model(Model([Graph()]), tmp_path / "empty.tflite")
    assert "0 of 0" in Parsed(unseam.check(tmp_path / "empty.tflite").to_html()).text


def test_each_subgraph_has_its_strip(tmp_path):
    text = Parsed(unseam.check(saved(tmp_path, LOOP), "gpu").to_html()).text
    assert re.search("Subgraph 0.*2 more subgraphs Subgraph 1.*Subgraph 2", text)


def test_fix_shows_before_and_after_on_stdout_or_in_a_file(model, tmp_path):
    page = run("fix", model, "--verify", "cpu", "--format", "html").stdout
    in_order = [
        "Rewritten and verified",
        "before ◐ Partly delegated 1 partition 4 of 6 ops fall back 50% of the compute",
        r"after ✓ Wholly delegated 1 partition 0 of \d ops fall back 100% of the compute",
        "Verification measured",
    ]
    assert re.search(".*".join(in_order), Parsed(page).text)
    printed = run("fix", model, "--verify", "none", "--report", "page.html", "--format", "json")
    assert json.loads(printed.stdout)["changed"]
    assert "not verified" in Parsed((tmp_path / "page.html").read_text("utf-8")).text


def test_fix_says_why_an_op_is_left(tmp_path):
    result = unseam.fix(saved(tmp_path, graphs.WIDE_OUTPUT), verify="none")
    parsed = Parsed(result.to_html())
    assert "What is left, and why" in parsed.text
    cures = [cure for *_, cures in json.loads(parsed.scripts[0])["findings"] for cure in cures]
    assert any(re.search("did not apply: .*--allow io", cure) for cure in cures)


@pytest.mark.parametrize("name", ["model.tflite", "model.fixed.tflite", "model.fixed.head.tflite"])
def test_fix_never_writes_its_report_over_a_model(model, tmp_path, name):
    content = model.read_bytes()
    assert "name another" in run("fix", model, "--cut", "--report", name, status=2).stderr
    assert list(tmp_path.iterdir()) == [model] and model.read_bytes() == content


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["conformer", "mp_pose_detection", "person_detect_vela"])
def test_a_real_model_has_every_tensor_name_as_it_is(name):
    path = corpus.CORPUS / f"models/{name}.tflite"
    page = unseam.check(path).to_html()
    assert all(tensor.name in page for tensor in read_model(path).graphs[0].declared)
