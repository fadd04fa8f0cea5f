"""Measuring what back ends take for a graph's ops, in a child process.

Timing each op alone would take long and miss every fusion. So the graph is cut into a few blocks,
each is timed on each back end, and their sum is calibrated to the longest stretch run as one.
"""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import NamedTuple

from unseam.compare.inputs import draw_inputs
from unseam.execute import jobs
from unseam.execute.engines import get_backend
from unseam.execute.engines.loaded import OnBackend
from unseam.execute.interface import Backend, Part, Reads, Settings, Writes
from unseam.execute.process import ChildProcess
from unseam.execute.timer import Pace, interleave
from unseam.ir import Graph, Model, Op
from unseam.ir.text import parse
from unseam.plan.eligibility import refusals
from unseam.plan.solver import Piece, Processor, cut
from unseam.plan.solver.ties import Ties
from unseam.plan.solver.units import units

_BLOCKS = 12  # and more wherever the choice of back ends changes
_PACE = Pace.at_least(runs=3, seconds=0.02)
_TIME_LIMIT = 60.0  # for one block, with its compilation
_LEAST_COMPUTE = 0.1  # of a block's time, however much its seams seem to explain

_SMALL = "ADD(f32[1, 2, 2, 4], 1.0)"
_PROBE_BYTES = 2**20
_READS_MUCH = "SLICE(f32[1, 256, 256, 4], [0, 0, 0, 0], [1, 2, 2, 4])"
_WRITES_MUCH = "PAD(f32[1, 2, 2, 4], [[0, 0], [0, 254], [0, 254], [0, 0]])"


class Stretch(NamedTuple):
    """Ops that were timed as one piece."""

    ops: list[Op]
    ms: float
    bytes_in: int
    bytes_out: int


@dataclass
class Timings:
    """All that was measured of one back end."""

    name: str
    allowed: set[Op]
    launch_ms: float = 0
    in_ms_per_byte: float = 0
    out_ms_per_byte: float = 0
    longest: Stretch | None = None
    blocks: list[Stretch] = field(default_factory=list)


def measure(
    model: Model,
    graph: Graph,
    backends: Sequence[Backend],
    guess: Mapping[Op, float],
    settings: Settings,
    seconds: float,
) -> list[Processor]:
    """`guess` is each op's estimated time, in any unit. The dearest blocks are timed first.

    Each back end's seams and longest stretch are timed even if that takes more than `seconds`.
    """
    deadline, ties = time.monotonic() + seconds, Ties(graph)
    every = [Timings(b.name, set(ties.ops) - set(refusals(model, graph, b))) for b in backends]
    guess = {op: guess[op] or 1 for op in ties.ops}
    blocks = list(_blocks(ties, every, guess))
    with ChildProcess(_TIME_LIMIT) as child:
        clock = _Clock(model, ties, settings, child)
        for timings in every:
            clock.time_seams(timings)
            runs = groupby(blocks, timings.allowed.issuperset)
            stretches = [[op for block in run for op in block] for can, run in runs if can]
            if longest := max(stretches, key=lambda ops: _sum(guess, ops), default=None):
                timings.longest = clock.time(timings, longest)
        for block in sorted(blocks, key=lambda ops: -_sum(guess, ops)):
            if time.monotonic() > deadline:
                break
            for timings in every:
                if timings.allowed.issuperset(block) and (timed := clock.time(timings, block)):
                    timings.blocks.append(timed)
    return [calibrated(each, guess) for each in every if each.longest or each.blocks]


def calibrated(timings: Timings, guess: Mapping[Op, float]) -> Processor:
    """Prices at which the longest stretch costs what it was measured to."""
    longest, hidden = timings.longest, _hidden_ms_per_byte(timings)

    def compute(stretch: Stretch) -> float:
        seams = _seams_ms(timings, stretch) + hidden * (stretch.bytes_in + stretch.bytes_out)
        return max(stretch.ms - seams, _LEAST_COMPUTE * stretch.ms)

    timed = timings.blocks or ([longest] if longest else [])
    usual = statistics.median(compute(each) / _sum(guess, each.ops) for each in timed)
    prices = {op: guess[op] * usual for op in guess if op in timings.allowed}
    for stretch in timed:
        rate = compute(stretch) / _sum(guess, stretch.ops)
        prices |= {op: guess[op] * rate for op in stretch.ops}
    if longest:
        scale = compute(longest) / _sum(prices, longest.ops)
        prices = {op: ms * scale for op, ms in prices.items()}
    per_byte = timings.in_ms_per_byte + hidden, timings.out_ms_per_byte + hidden
    return Processor(timings.name, prices, timings.launch_ms, *per_byte, measured=True)


def _hidden_ms_per_byte(timings: Timings) -> float:
    """What blocks take over the same ops run as one is the seams': changes of layout, mostly."""
    if (longest := timings.longest) is None:
        return 0
    inside = set(longest.ops)
    parts = [block for block in timings.blocks if inside.issuperset(block.ops)]
    if sum(len(part.ops) for part in parts) < len(inside):
        return 0
    signed = [(1, part) for part in parts] + [(-1, longest)]
    excess = sum(sign * (each.ms - _seams_ms(timings, each)) for sign, each in signed)
    crossing = sum(sign * (each.bytes_in + each.bytes_out) for sign, each in signed)
    most = (1 - _LEAST_COMPUTE) * longest.ms / max(longest.bytes_in + longest.bytes_out, 1) / 2
    return min(max(excess / crossing, 0), most) if crossing > 0 else 0


def _seams_ms(timings: Timings, stretch: Stretch) -> float:
    copies = timings.in_ms_per_byte * stretch.bytes_in + timings.out_ms_per_byte * stretch.bytes_out
    return timings.launch_ms + copies


def _sum(prices: Mapping[Op, float], ops: list[Op]) -> float:
    return sum(prices[op] for op in ops)


def _blocks(ties: Ties, every: list[Timings], guess: Mapping[Op, float]) -> Iterator[list[Op]]:
    """Runs of about equal work, each of which a back end takes all of or none of."""
    share = sum(guess.values()) / _BLOCKS
    for _, run in groupby(units(ties), lambda u: [each.allowed.issuperset(u) for each in every]):
        block: list[Op] = []
        work = 0.0
        for unit in run:
            if block and work + _sum(guess, unit) / 2 > share and _sum(guess, unit) > share / 20:
                yield block
                block, work = [], 0
            block += unit
            work += _sum(guess, unit)
        yield block


@dataclass
class _Clock:
    model: Model
    ties: Ties
    settings: Settings
    child: ChildProcess

    def time_seams(self, timings: Timings) -> None:
        def of(text: str) -> float:
            return self._milliseconds(timings.name, parse(text)) or 0

        if not timings.allowed:
            return
        backend, timings.launch_ms = get_backend(timings.name), of(_SMALL)
        if backend.reads is Reads.COPY:
            timings.in_ms_per_byte = max(of(_READS_MUCH) - timings.launch_ms, 0) / _PROBE_BYTES
        if backend.writes is Writes.COPY:
            timings.out_ms_per_byte = max(of(_WRITES_MUCH) - timings.launch_ms, 0) / _PROBE_BYTES

    def time(self, timings: Timings, ops: list[Op]) -> Stretch | None:
        own = set(ops)
        mine, rest = ([op for op in self.ties.ops if (op in own) == side] for side in (True, False))
        part = cut(self.model, self.ties.graph, [Piece(timings.name, mine), Piece("", rest)])[0]
        if milliseconds := self._milliseconds(timings.name, part.model):
            bytes_in, bytes_out = (sum(t.nbytes for t in ts) for ts in (part.inputs, part.outputs))
            return Stretch(ops, milliseconds, bytes_in, bytes_out)
        if not (get_backend(timings.name).trusted or timings.longest is None):
            timings.allowed -= own.difference(timings.longest.ops)  # it has never run them
        return None

    def _milliseconds(self, name: str, model: Model) -> float | None:
        """The least time of a call, which other load disturbs least."""
        load = partial(OnBackend, name, Part.of(model), self.settings)
        sample, timer = draw_inputs(model.graphs[0], 1), partial(interleave, pace=_PACE)
        reply = self.child.call(jobs.time, [load], [sample], timer)
        return None if reply.failure else float(min(map(min, reply.value[0].blocks)))
