"""The timer, on made-up times. Nothing here reads a real clock."""

import time

import pytest

from unseam import UnseamError
from unseam.benchmark.intervals import compare, latency
from unseam.execute.timer import Pace, interleave, quickest_ms, repeat


class Clock:
    """Only the calls move it."""

    def __init__(self):
        self.ns, self.order = 0, []

    def interleave(self, pace, *speeds):
        def timed(number):
            def call():
                self.ns += int(speeds[number](self) * 1e6)
                self.order.append(number)

            return call

        return interleave(list(map(timed, range(len(speeds)))), pace, clock=lambda: self.ns)


def test_a_machine_that_slows_down_favours_neither():
    def slowing(clock):
        return 1 + clock.ns / 1e9

    first, second = Clock().interleave(Pace(), slowing, slowing)
    assert compare(("a", first.blocks), ("b", second.blocks)).verdict == "same"
    assert second.blocks[-1][0] > 2 * second.blocks[0][0]


def test_a_call_that_finds_the_caches_cold_is_not_timed():
    def cold_after_the_other(clock):
        return 9 if clock.order and clock.order[-1] else 1

    first, _ = Clock().interleave(Pace(), cold_after_the_other, lambda _: 1)
    assert latency(first.blocks).max_ms == 1


@pytest.mark.parametrize(
    ("pace", "calls"),
    [
        (Pace(runs=7, min_seconds=0), 7),
        (Pace(runs=1000, min_seconds=0), 1000),
        (Pace(runs=7, min_seconds=2), 400),
        (Pace(runs=10**6, max_seconds=1), 200),
    ],
)
def test_it_makes_at_least_the_runs_for_at_least_the_time_but_stops_at_the_limit(pace, calls):
    (timings,) = Clock().interleave(pace, lambda _: 5)
    assert timings.calls == latency(timings.blocks).calls == calls


def test_a_slow_rival_or_a_stalled_warm_up_does_not_starve_the_other():
    clock = Clock()
    pace = Pace(warmup_seconds=0)
    quick, slow = clock.interleave(pace, lambda c: 0.1 if c.order else 500, lambda _: 150)
    assert slow.calls == 50
    assert len(quick.blocks) >= 40
    assert quick.calls > 5000


@pytest.mark.parametrize(
    "wrong", [{"runs": 0}, {"runs": 1.5}, {"min_seconds": float("nan")}, {"delay": -2}]
)
def test_a_pace_that_makes_no_sense(wrong):
    with pytest.raises(UnseamError, match=next(iter(wrong))):
        Pace(**wrong)


def test_a_call_that_the_clock_missed_is_made_again():
    readings = iter([0, 0, 0, 0, 2_000_000, 2_000_000, 2_000_000, 2_000_000, 5_000_000])
    assert repeat(lambda: None, 2, clock=readings.__next__).ms.tolist() == [2, 3]


def test_a_slow_time_covers_nothing_wholly(monkeypatch):
    clock = Clock()

    def taking(ms):
        def call():
            clock.ns += ms * 10**6 * (5 if clock.ns < 5 * 10**8 else 1)

        return call

    for name in ("thread_time_ns", "perf_counter_ns"):
        monkeypatch.setattr(time, name, lambda: clock.ns)
    assert quickest_ms([taking(1), taking(2)], 0.4) == [1, 2]
