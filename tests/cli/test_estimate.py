"""`check --device`, with a profile whose figures are round enough to work out by hand."""

from functools import partial

import pytest

from tests import graphs
from tests.graphs import saved
from tests.logs import samples
from unseam.cli import reference
from unseam.ir.text import parse
from unseam.predict import devices

ROUND = """
format = 1
[cpu]
float_gmacs = 1
int8_gmacs = 1
memory_gbps = 1
[[accelerator]]
targets = ["gpu", "nnapi", "edgetpu", "ethos-u55"]
float_gmacs = 10
int8_gmacs = 10
memory_gbps = 1e9
spread = 1
least_sync_ms = 0.25
most_sync_ms = 1
transfer_gbps = 1e9
conversion_gbps = 1e9
off_chip_gbps = 0.001
compile_ms_per_op = 7
relative_power = 0.5
"""


def dense(x, width=1000):
    """On 12 rows and 1,000 channels, 12 million multiply-adds: 1.2 ms on the accelerator."""
    return f"FULLY_CONNECTED({x}, const(f32[{width}, {width}]), None)"


@pytest.fixture
def check(unseam, unseam_json, tmp_path):
    """The JSON report and the text."""

    def run(model, target="gpu", *flags, more=""):
        (tmp_path / "round.toml").write_text(ROUND + more)
        words = ("check", saved(tmp_path, model), "-t", target, "--device", "round.toml", *flags)
        return unseam_json(*words)["models"][0]["targets"][target], unseam(*words).stdout

    return run


def test_a_whole_model_pays_for_two_hand_overs(check):
    report, text = check(dense("f32[12, 1000]"))
    estimate = report["estimate"]
    times = [estimate[key] for key in ("least_ms", "delegated_ms", "most_ms")]
    assert times == pytest.approx([1.2 + 0.5, 1.2 + 1, 1.2 + 2])
    assert estimate["cpu_ms"] == pytest.approx(12, rel=0.25)
    assert (estimate["verdict"], estimate["holds"], estimate["compile_ms"]) == ("faster", True, 7)
    assert estimate["relative_energy"] == pytest.approx((0.6 + 1) / estimate["cpu_ms"], rel=1e-3)
    assert "Estimated for round.toml: 1.7 to 3.2 ms with gpu" in text


def test_a_small_model_is_slower_across_the_range(check):
    report, text = check(graphs.WHOLE)
    assert (report["estimate"]["verdict"], report["estimate"]["holds"]) == ("slower", True)
    assert "SLOWER, and that holds across the range" in text


def test_a_verdict_that_depends_on_the_seams_says_so(check):
    report, text = check(dense("f32[12, 256]", 256))
    assert (report["estimate"]["verdict"], report["estimate"]["holds"]) == ("slower", False)
    assert "Too close to call" in text


def test_a_delegate_that_takes_next_to_nothing_changes_nothing(check):
    model = f"{dense('f32[1200, 1000]')}; RELU(i8[1, 4](0.1))"
    report, text = check(model, "ethos-u55")
    assert (report["outcome"], report["estimate"]["verdict"]) == ("partial", "same")
    assert "with or without ethos-u55" in text


def test_a_seam_costs_what_the_profile_says(check):
    assert [seam["estimated_ms"] for seam in check(graphs.SHUFFLE)[0]["seams"]] == [0.5]


def test_a_higher_cap_is_best_when_heavy_work_is_stranded(check):
    model = dense(f"CUMSUM(LOG_SOFTMAX({dense('f32[12, 1000]')}), 1)")
    cap = check(model)[0]["estimate"]["best_cap"]
    lifted = check(model, "gpu", "--max-partitions", 0)[0]["estimate"]
    assert cap == {"max_partitions": 0, "delegated_ms": lifted["delegated_ms"]}
    assert lifted["best_cap"] is None


def test_a_lower_cap_is_best_when_a_partition_is_not_worth_its_seams(check):
    model = f"TANH(LOG_SOFTMAX(TANH({dense('f32[12, 1000]')})))"
    report, text = check(model, "gpu", "--max-partitions", 0)
    assert report["estimate"]["best_cap"]["max_partitions"] == 1
    assert "A cap of 1 partition would be best" in text


def test_the_best_fix_is_the_one_that_frees_the_work_not_the_commonest(check):
    model = f"""
        a = RESHAPE(TANH(RESHAPE(f32[12, 1000], [1, 12, 10, 10, 10])), [12, 1000])
        b = LOG_SOFTMAX(TANH({dense("a")}))
        {dense("b")}
    """
    estimate = check(model)[0]["estimate"]
    assert (estimate["best_fix"]["codes"], estimate["best_fix"]["ops"]) == (["OP001"], 1)
    assert estimate["all_fixes"]["codes"] == ["OP001", "RANK001"]
    assert estimate["all_fixes"]["delegated_ms"] == pytest.approx(2 * 1.2 + 1)


def test_a_loop_counts_for_each_trip(check):
    def cpu_ms(trips):
        model = f"""
            def cond(i=i32[()], x=f32[12, 1000]):
                return LESS(i, {trips})
            def body(i=i32[()], x=f32[12, 1000]):
                return ADD(i, 1), {dense("x")}
            n, y = WHILE(
                0, f32[12, 1000], cond_subgraph_index=cond, body_subgraph_index=body,
                out=[i32[()], f32[12, 1000]],
            )
        """
        return check(model, "xnnpack")[0]["estimate"]["delegated_ms"]

    assert cpu_ms(10) == pytest.approx(5 * cpu_ms(2), rel=0.01)


def test_a_model_that_does_not_load_has_no_estimate(check):
    assert check('CUSTOM(f32[4], code="Mine", out=f32[4])')[0]["estimate"] is None


def test_a_large_model_is_estimated_only_on_request(unseam_json, tmp_path, monkeypatch):
    def model(*flags):
        return unseam_json("check", saved(tmp_path, graphs.SHUFFLE), *flags)["models"][0]

    assert model()["targets"]["gpu"]["estimate"]["device"] == "pixel-4"
    monkeypatch.setattr(devices, "MOST_OPS_UNASKED", 5)
    assert model()["targets"]["gpu"]["estimate"] is None
    assert "--device" in model()["notes"][0]
    assert model("--device", "pixel-3")["targets"]["gpu"]["estimate"]["device"] == "pixel-3"


QUANTISED = """
    x = i8[1, 1000](0.1)
    y = FULLY_CONNECTED(x, const(i8[4000, 1000](0.01)), None, out=i8[1, 4000](0.5))
    z = FULLY_CONNECTED(y, const(i8[500, 4000](0.01)), None, out=i8[1, 500](0.5))
"""
WEIGHTS = 6_000_000


@pytest.mark.parametrize(("limit", "spill"), [("", 0), ("on_chip_bytes = 5e6", 1_000_000)])
def test_weights_beyond_the_cache_are_fetched_at_each_call(check, limit, spill):
    report, text = check(QUANTISED, "edgetpu", more=limit)
    memory = report["on_chip"]
    assert (memory["weight_bytes"], memory["peak_activation_bytes"]) == (WEIGHTS, 5000)
    assert (memory["traffic_bytes"], memory["estimated_ms"]) == (spill, spill / 1000)
    assert report["estimate"]["delegated_ms"] == pytest.approx(0.6 + 1 + spill / 1000, rel=1e-3)
    assert ("1.0 MB of weights spill" if spill else "The weights fit") in text


@pytest.mark.parametrize(("limit", "spilled"), [(5000, []), (4999, ["y"])])
def test_an_activation_that_spills_is_written_and_read_outside(check, limit, spilled):
    memory = check(QUANTISED, "ethos-u55", more=f"on_chip_bytes = {limit}")[0]["on_chip"]
    assert memory["largest_spilled"] == spilled
    assert memory["traffic_bytes"] == WEIGHTS + 2 * 4000 * len(spilled)


def test_ops_on_the_cpu_take_no_on_chip_memory(check):
    model = QUANTISED + "    " + dense("DEQUANTIZE(z)", 500)
    assert check(parse(model), "edgetpu")[0]["on_chip"]["weight_bytes"] == WEIGHTS


def test_targets_lists_the_profiles(unseam, monkeypatch):
    monkeypatch.setattr(reference, "list_targets", partial(reference.list_targets, probe=False))
    assert "hexagon*" in unseam("targets").stdout.partition("pixel-4")[2]


def test_profile_fits_a_log_and_never_overwrites_it(unseam, tmp_path):
    (tmp_path / "log.txt").write_text(samples.BENCHMARK)
    given = ("profile", "--model", saved(tmp_path, samples.shuffle()), "--log", "log.txt")
    assert "--device phone.toml" in unseam(*given, "-o", "phone.toml").stdout
    assert "is an input" in unseam(*given, "-o", "log.txt", status=2).stderr
    assert "go together" in unseam(*given[:3], "-o", "phone.toml", status=2).stderr
