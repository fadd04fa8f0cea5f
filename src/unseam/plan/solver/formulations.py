"""Placement as two integer programs: a relaxed one for any graph, an exact one for small graphs."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from unseam.ir import Array
from unseam.plan.solver.bounds import longest_path
from unseam.plan.solver.integer_program import IntegerProgram, Sum, minus, times, total, value_of
from unseam.plan.solver.problem import Block, Layout, Problem, merged

_MOST_FOR_ALL_PATHS = 100

Places = Sequence[Sequence[Sum]]
"""For each unit and place, an expression that is 1 if the unit is there and else 0."""


class Relaxed:
    """Chooses each unit's processor, and forms no pieces. No split costs less than its optimum.

    It charges for tensors that change processor, and for as many pieces as the most that any one
    path enters. That is exact for a chain of ops, but for the minimum size.
    """

    def __init__(self, problem: Problem) -> None:
        self.program = program = IntegerProgram()
        self._on = [
            [program.variable(1, integer=True) if can else [] for can in row]
            for row in problem.allowed
        ]
        for row in self._on:
            program.require(total(row), 1, 1)
        _charge_work(program, problem, self._on, range(len(problem.names)))
        _limit_memory(program, problem, self._on)
        is_small = len(problem.units) <= _MOST_FOR_ALL_PATHS
        pieces = (_pieces_needed if is_small else _pieces_on_path)(program, problem, self._on)
        _charge_pieces(program, problem, pieces)
        for home, count in enumerate(pieces):
            _require_size(program, problem, [row[home] for row in self._on], count, home)

    def homes(self, values: Array) -> Array:
        return _chosen(self._on, values)


class Exact:
    """Puts each unit in a slot, no earlier than those that it reads from.

    The slots go round the processors, and empty ones are free. There are enough for any split
    into `most_pieces`.
    """

    def __init__(self, problem: Problem, most_pieces: int) -> None:
        self.program = program = IntegerProgram()
        count = len(problem.names)
        self._slots = [slot % count for slot in range(slots_for(most_pieces, count))]
        by: list[list[Sum]] = []  # whether the unit is in this slot or an earlier one
        self._inside: list[list[Sum]] = []
        for allowed in problem.allowed:
            so_far: list[Sum] = [[]]
            inside: list[Sum] = []
            for home in self._slots:
                so_far.append(program.variable(1, integer=True) if allowed[home] else so_far[-1])
                inside.append(so_far[-1] + minus(so_far[-2]) if allowed[home] else [])
                program.require(inside[-1], least=0)
            program.require(so_far[-1], 1, 1)
            by.append(so_far[1:])
            self._inside.append(inside)
        for unit, followers in enumerate(problem.after):
            for follower in followers:
                for earlier, later in zip(by[unit], by[follower], strict=True):
                    program.require(earlier + minus(later), least=0)

        _charge_work(program, problem, self._inside, self._slots)
        used = []
        for slot, home in enumerate(self._slots):
            members = [row[slot] for row in self._inside]
            used.append(program.at_least(filter(None, members)))
            _require_size(program, problem, members, used[-1], home)
        pieces = [total(used[home::count]) for home in range(count)]
        _charge_pieces(program, problem, pieces)
        on = [[total(row[home::count]) for home in range(count)] for row in self._inside]
        _limit_memory(program, problem, on)
        # Implied by the rest in whole numbers, but it tightens the bound in fractions.
        for have, need in zip(pieces, _pieces_needed(program, problem, on), strict=True):
            program.require(have + minus(need), least=0)

    def layout(self, values: Array) -> Layout:
        chosen = _chosen(self._inside, values)
        members = (np.flatnonzero(chosen == slot).tolist() for slot in range(len(self._slots)))
        return merged(list(map(Block, self._slots, members)))


def slots_for(pieces: int, processors: int) -> int:
    """Neighbouring pieces are on different processors, so each is less than a round further on."""
    return processors + (pieces - 1) * (processors - 1)


def _chosen(places: Places, values: Array) -> Array:
    return np.asarray(np.argmax([[value_of(p, values) for p in row] for row in places], axis=1))


def _charge_work(
    program: IntegerProgram, problem: Problem, at: Places, homes: Sequence[int]
) -> None:
    """Compute, and copies into and out of each place."""
    for place, home in enumerate(homes):
        for unit, row in enumerate(at):
            program.charge(row[place], problem.compute[unit, home])
        for flow in problem.flows:
            source = [] if flow.source is None else at[flow.source][place]
            readers = [at[reader][place] for reader in flow.readers]
            if any(readers) and (price := flow.nbytes * problem.per_byte_in[home]):
                program.charge(program.at_least(r + minus(source) for r in readers if r), price)
            if source and (price := flow.nbytes * problem.per_byte_out[home]):
                wanted = [[]] if flow.is_output else readers
                program.charge(program.at_least(source + minus(r) for r in wanted), price)


def _pieces_needed(program: IntegerProgram, problem: Problem, on: Places) -> list[Sum]:
    """For each processor, the most times that a path through the graph comes onto it."""
    needed = []
    for home in range(len(problem.names)):
        entered = [program.at_least([row[home]]) for row in on]  # on paths that end at the unit
        for unit, followers in enumerate(problem.after):
            for follower in followers:
                growth = entered[follower] + minus(entered[unit])
                program.require(growth, least=0)
                if on[follower][home]:
                    program.require(growth + on[unit][home] + minus(on[follower][home]), least=0)
        ends = [entered[unit] for unit, followers in enumerate(problem.after) if not followers]
        needed.append(program.at_least(ends))
    return needed


def _pieces_on_path(program: IntegerProgram, problem: Problem, on: Places) -> list[Sum]:
    """The same for the longest path alone, which is much quicker to solve."""
    rows = [on[unit] for unit in longest_path(problem)]
    needed = []
    for home in range(len(problem.names)):
        steps = pairwise([[], *(row[home] for row in rows)])
        entries = total(program.at_least([here + minus(last)]) for last, here in steps if here)
        needed.append(program.at_least([entries]))
    return needed


def _charge_pieces(program: IntegerProgram, problem: Problem, pieces: Sequence[Sum]) -> None:
    for count, price in zip(pieces, problem.launch, strict=True):
        program.charge(count, price)
    if problem.cap is not None:
        counted = (count for count, counts in zip(pieces, problem.counted, strict=True) if counts)
        program.require(total(counted), most=problem.cap)


def _require_size(
    program: IntegerProgram, problem: Problem, members: Sequence[Sum], pieces: Sum, home: int
) -> None:
    if problem.least[home] > 1:
        ops = total(map(times, members, problem.sizes))
        program.require(ops + times(pieces, -problem.least[home]), least=0)


def _limit_memory(program: IntegerProgram, problem: Problem, on: Places) -> None:
    for home, limit in enumerate(problem.memory):
        if 0 < limit < math.inf:  # at 0, nothing that takes memory is allowed in the first place
            members = [row[home] for row in on]
            largest = program.at_least(map(times, members, problem.working / limit))
            program.require(largest + total(map(times, members, problem.weights / limit)), most=1)
