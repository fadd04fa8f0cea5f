"""The pages of `verify` and `bench`, and their axes."""

import math
import re

import pytest

import unseam
from tests import graphs
from tests.graphs import saved
from tests.report.html_models import bench_result, verify_result
from tests.report.html_text import Parsed, run
from unseam.report.html.bench_page import time_axis
from unseam.report.html.plots import Linear, Logarithmic
from unseam.report.html.verify_page import depth_plot


def test_a_linear_axis_ends_on_a_round_number():
    axis = Linear.reaching(0.47)
    assert [tick.label for tick in axis.ticks] == ["0", "0.1", "0.2", "0.3", "0.4", "0.5"]
    assert axis(0.25) == 50
    assert [tick.label for tick in Linear.reaching(2, least_step=1).ticks] == ["0", "1", "2"]


def test_a_logarithmic_axis_has_places_for_zero_and_infinity():
    values = [0, 1e-7, 1e-4, 0.1, math.inf]
    axis = Logarithmic.covering(values)
    assert list(map(axis, values)) == [0, 8, 50, 92, 100]
    assert dict(axis.ticks)[50] == "1e-4" and axis(math.nan) == 100


def test_a_deep_model_keeps_its_one_bad_op_in_a_small_plot():
    (found,) = verify_result(ops=10_000).signatures
    plot = depth_plot(found.depth, found.limit, found.fault.op)
    assert len(plot.inherited) <= 300
    assert plot.marked.op == found.fault.op
    assert plot.marked in plot.own and plot.marked in plot.worst


def test_verify_labels_what_is_measured_and_what_is_simulated():
    text = Parsed(verify_result().to_html()).text
    assert re.search("Failed.*Error by depth measured.*#10 MUL is the first to go wrong", text)
    assert re.search("In float16 simulated.*Overflow.*#10 MUL.*reaches 70,000", text)


def test_verify_writes_its_page(tmp_path):
    path = saved(tmp_path, graphs.SHUFFLE)
    run("verify", path, "--format", "html", "-o", tmp_path / "page.html")
    text = Parsed((tmp_path / "page.html").read_text("utf-8")).text
    assert "model.tflite on xnnpack, against builtin ✓ Passed" in text


@pytest.mark.gpu
def test_a_real_fault_is_marked_on_the_plot(tmp_path):
    result = unseam.verify(saved(tmp_path, graphs.WRONG_ON_GPU), on="gpu", reproducer=False)
    assert "#0 PAD is the first to go wrong" in Parsed(result.to_html()).text


def test_bench_gives_each_percentile_and_disowns_a_software_gpu():
    text = Parsed(bench_result().to_html()).text
    assert re.search(
        "Faster.*Steady state, in milliseconds measured.*xnnpack 1 thread 2.5 2.9 2.99 3 101", text
    )
    assert "imitated on the CPU: not an accelerator's time" in text
    assert re.search("no cap 3 partitions, 5 of 6 ops.*#4 </script>", text)


def test_times_far_apart_get_a_logarithmic_axis():
    slow, fast, imitated = (each.latency for each in bench_result().measurements)
    assert isinstance(time_axis([slow, fast]), Linear)
    assert isinstance(time_axis([fast, imitated]), Logarithmic)


def test_bench_writes_its_page(tmp_path):
    page = run("bench", saved(tmp_path, graphs.SHUFFLE), "--runs", 20, "--format", "html").stdout
    assert re.search("Steady state.*builtin.*xnnpack.*Cold start", Parsed(page).text)
