"""Verdicts, on made-up times. Nothing here reads a real clock."""

import numpy as np
import pytest

from unseam.benchmark.intervals import compare, latency, paired_ratio

TRIALS = 150


def noisy_machine(seed, ratio, rounds=40, calls=9):
    """A drift that both share, one for each that lasts some rounds, and stalls of single calls."""
    rng = np.random.default_rng(seed)
    shared = np.cumsum(rng.normal(0, 0.15, rounds))
    sides = []
    for factor in (1, ratio):
        own = np.convolve(rng.normal(0, 0.05, rounds + 2), np.ones(3), "valid")
        times = factor * np.exp((shared + own)[:, None] + rng.normal(0, 0.05, (rounds, calls)))
        sides.append(list(times * np.where(rng.random(times.shape) < 0.05, 30, 1)))
    return sides


def verdicts(ratio):
    pairs = (noisy_machine(seed, ratio) for seed in range(TRIALS))
    return [compare(("a", first), ("b", second)).verdict for first, second in pairs]


def test_a_model_against_itself_hardly_ever_gets_a_verdict():
    assert verdicts(1).count("same") >= 0.98 * TRIALS


@pytest.mark.parametrize(("ratio", "verdict"), [(1.2, "slower"), (1 / 1.2, "faster")])
def test_a_real_difference_shows_through_a_far_larger_drift(ratio, verdict):
    assert verdicts(ratio).count(verdict) >= 0.9 * TRIALS


def test_the_interval_covers_the_truth_though_neighbours_are_alike():
    intervals = [paired_ratio(*noisy_machine(seed, 1.3))[1] for seed in range(2 * TRIALS)]
    assert 0.93 <= np.mean([low <= 1.3 <= high for low, high in intervals]) <= 0.99


def steady(ms, rounds=10):
    return [np.full(3, ms)] * rounds


def test_the_verdicts_in_words():
    assert "b is faster than a: 2.00 times" in compare(("a", steady(2)), ("b", steady(1))).summary
    assert "b is slower than a: 2.00 times" in compare(("a", steady(1)), ("b", steady(2))).summary
    assert "no measurable difference" in compare(("a", steady(1)), ("b", steady(1.01))).summary


def test_too_few_rounds_or_a_doubt_withhold_the_verdict():
    few = compare(("a", steady(1, 4)), ("b", steady(9, 4)))
    assert (few.verdict, few.low, few.high) == ("withheld", None, None)
    doubted = compare(("a", steady(1)), ("b", steady(9)), "it is imitated")
    assert (doubted.verdict, doubted.summary) == (
        "withheld",
        "No verdict on b against a: it is imitated.",
    )


def test_noise_that_could_hide_anything_is_not_called_no_difference():
    erratic = steady(0.1, 1) + steady(10, 1)
    assert compare(("a", steady(1)), ("b", erratic * 5)).verdict == "withheld"


def test_percentiles_are_calls_that_happened():
    found = latency(np.split(np.random.default_rng(0).permutation(5000) + 1.0, 10))
    assert (found.calls, found.min_ms, found.max_ms) == (5000, 1, 5000)
    assert (found.p50_ms, found.p90_ms, found.p99_ms) == (2500, 4500, 4950)
    assert len(found.samples_ms) == 1000
