import numpy as np
import pytest

import unseam
from tests.graphs import saved
from tests.logs import samples
from unseam.calibrate import measure
from unseam.cost import Kernel
from unseam.execute import LiteRT
from unseam.ir.text import parse
from unseam.partition.latency import Workload
from unseam.profiles import Processor, Work, get_profile
from unseam.profiles.fit import Timing, fit
from unseam.profiles.probes import probes
from unseam.profiles.work import cpu_work

START = Processor(float_gmacs=50, int8_gmacs=50, memory_gbps=80, dispatch_us=1)


def test_a_fit_finds_the_rates_behind_noisy_timings():
    truth = Processor(float_gmacs=4, int8_gmacs=20, memory_gbps=3, dispatch_us=9, builtin_speed=0.2)
    rng = np.random.default_rng(0)
    works = [Work(*rng.random(5) ** 4 * (4e6, 2e7, 3e6, 100, 2e5)) for _ in range(60)]
    timings = [Timing(w, truth.milliseconds(w) * rng.uniform(0.95, 1.05)) for w in works]
    found = fit(START, timings, "a test")
    assert found.unit_nanoseconds == pytest.approx(truth.unit_nanoseconds, rel=0.05)


def test_a_figure_that_no_timing_shows_is_left_alone():
    found = fit(START, [Timing(Work(float_macs=1e9), 110, known_ms=10)], "a test")
    assert (found.float_gmacs, found.int8_gmacs) == (10, 50)
    assert found.sources == {"float_gmacs": "a test"}


def test_measuring_writes_a_profile_that_check_takes(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "SECONDS_EACH", 0)
    monkeypatch.setattr(measure, "_ROUNDS", 1)
    monkeypatch.setattr(LiteRT, "gpu", None)
    result = unseam.profile(tmp_path / "here.toml")
    assert result.timings == len(list(probes()))
    assert result.notes == ["The GPU was not measured: the accelerator does not run here."]
    assert "measured" in get_profile(result.path).cpu.sources["float_gmacs"]
    model = unseam.check(saved(tmp_path, "TANH(f32[64, 64])"), device=result.path).models[0]
    assert model.targets["xnnpack"].estimate.delegated_ms > 0
    assert model.targets["gpu"].estimate is None
    assert model.notes == [f"No estimate for gpu: {result.path} describes the CPU alone."]


@pytest.mark.gpu
def test_only_a_real_gpu_is_timed(monkeypatch):
    monkeypatch.setattr(measure, "SECONDS_EACH", 0)
    monkeypatch.setattr(measure, "probes", lambda: [parse("TANH(f32[1, 8, 8, 4])")])
    with LiteRT() as litert:
        assert measure.measure(litert).profile.targets == ["gpu"] * litert.gpu_is_real


def fitted(folder, model, log, **arguments):
    path = saved(folder, model)
    (folder / "log.txt").write_text(log)
    result = unseam.profile(folder / "phone.toml", model=path, log=folder / "log.txt", **arguments)
    return path, result


def test_a_per_op_profile_gives_the_cpu_s_speed(tmp_path):
    model = parse("a = TANH(f32[256, 256]); b = LOG_SOFTMAX(a); c = EXP(b)")
    rows = [
        samples.row(
            op.type, cpu_work(op, Kernel.BUILTIN).builtin_ns * 7e-6, f"[{op.output.name}]:{n}"
        )
        for n, op in enumerate(model.ops())
    ]
    heading = "Operator-wise Profiling Info for Regular Benchmark Runs:\n"
    _, result = fitted(tmp_path, model, heading + samples.table("Run Order", *rows))
    cpu = get_profile(result.path).cpu
    assert cpu.builtin_speed == pytest.approx(1 / 7, rel=0.05)
    assert cpu.sources["builtin_speed"] == "fitted to log.txt"
    assert cpu.sources["float_gmacs"].startswith("as in pixel-4: our fit")


@pytest.mark.parametrize("milliseconds", [0.3, 40])
def test_a_delegate_s_run_gives_the_accelerator_s_speed(tmp_path, milliseconds):
    model = parse("CONV_2D(f32[1, 64, 64, 32], const(f32[32, 3, 3, 32]), const(f32[32]))")
    log = (
        "Replacing 1 out of 1 node(s) with delegate (LITERT_CL) node, yielding 1 partitions.\n"
        f"Inference timings in us: Init: 1, Inference (avg): {milliseconds * 1000:.0f}\n"
    )
    path, result = fitted(tmp_path, model, log, device="pixel-3")
    estimate = unseam.check(path, "gpu", device=result.path).models[0].targets["gpu"].estimate
    assert estimate.delegated_ms == pytest.approx(milliseconds, rel=0.03)
    assert estimate.cpu_ms == pytest.approx(
        get_profile("pixel-3").cpu.milliseconds(Workload(model).on_cpu), rel=1e-3
    )


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (samples.BENCHMARK, "of another model"),
        (samples.GPU, "no times to fit"),
        ("Inference (avg): 20\nBenchmarking failed.", "from line 1 failed"),
    ],
)
def test_a_log_that_cannot_be_fitted_says_why(tmp_path, log, message):
    with pytest.raises(unseam.UnseamError, match=message):
        fitted(tmp_path, parse("EXP(f32[8])"), log)
    assert not (tmp_path / "phone.toml").exists()
