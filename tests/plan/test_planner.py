"""The planner's search, against exhaustive search and on graphs whose answer is plain."""

import math
import random
from dataclasses import replace
from functools import cache
from itertools import combinations

import pytest

from benchmarks.planner import random_graph, random_processors
from unseam.errors import UnseamError
from unseam.ir.text import parse
from unseam.plan.solver import (
    Limits,
    Objective,
    Piece,
    Processor,
    plan_graph,
    plan_side_by_side,
    stages,
    validate_split,
)

PATIENT = 60


def piece_cost(graph, ops, processor, objective):
    computed = {op.output for op in ops}
    read = {t for op in ops for t in op.inputs if t.producer or t in graph.inputs} - computed
    handed = [t for t in computed if t in graph.outputs or not set(t.consumers) <= set(ops)]
    milliseconds = (
        processor.launch_ms
        + sum(processor.op_ms[op] for op in ops)
        + processor.in_ms_per_byte * sum(t.nbytes for t in read)
        + processor.out_ms_per_byte * sum(t.nbytes for t in handed)
    )
    return milliseconds * (processor.power if objective is Objective.ENERGY else 1)


def memory(ops):
    largest = max((sum(t.nbytes for t in {*op.inputs[:2], op.output}) for op in ops), default=0)
    return largest + sum(op.inputs[2].nbytes for op in ops)


def exhaustive(graph, processors, limits, objective):
    """Try every set of ready ops on every processor as the next piece."""

    @cache
    def rest(left, counted, held):
        if not left:
            return 0
        best = math.inf
        for ops in (ops for n in range(len(left)) for ops in combinations(left, n + 1)):
            later = tuple(op for op in left if op not in ops)
            if any(t.producer in later for op in ops for t in op.inputs):
                continue
            for p in processors:
                counts = p.name not in limits.exempt
                holds = held | {(p.name, op) for op in ops if p.name in limits.memory}
                if (
                    all(op in p.op_ms and limits.pins.get(op, p.name) == p.name for op in ops)
                    and not (counts and len(ops) < min(limits.min_size, graph.op_count))
                    and not (counts and counted == limits.max_partitions)
                    and memory([op for name, op in holds if name == p.name])
                    <= limits.memory.get(p.name, 0)
                ):
                    now = counted + (counts and limits.max_partitions is not None)
                    cost = piece_cost(graph, ops, p, objective) + rest(later, now, holds)
                    best = min(best, cost)
        return best

    return rest(tuple(graph.ops), 0, frozenset())


def random_case(seed):
    rng = random.Random(seed)
    graph = random_graph(rng.randint(2, 7), rng.randint(1, 7), rng)
    processors = [
        Processor(
            name,
            {op: rng.random() ** 2 for op in graph.ops if name == "a" or rng.random() < 0.75},
            rng.choice([0, 0.02, 0.2]) * rng.random(),
            rng.random() * 1e-6,
            rng.random() * 1e-6,
            rng.uniform(0.3, 3),
        )
        for name in "abc"[: rng.randint(2, 3)]
    ]
    limited = rng.choice("ab")
    limits = Limits(
        rng.choice([None, None, 1, 2, 3]),
        rng.choice([1, 1, 2, 3]),
        {op: rng.choice("ab") for op in graph.ops if rng.random() < 0.08},
        rng.choice([{}, {limited: memory(rng.sample(graph.ops, 2))}]),
        rng.choice([frozenset(), frozenset("a"), frozenset("ab")]),
    )
    return graph, processors, limits, rng.choice(list(Objective))


@pytest.mark.parametrize("seed", range(80))
def test_matches_exhaustive_search(seed):
    graph, processors, limits, objective = case = random_case(seed)
    least = exhaustive(*case)
    if math.isinf(least):
        with pytest.raises(UnseamError, match=r"no split can|pinned|memory limit"):
            plan_graph(*case, seconds=PATIENT)
        return
    split = plan_graph(*case, seconds=PATIENT)
    named = {p.name: p for p in processors}
    paid = sum(piece_cost(graph, p.ops, named[p.processor], objective) for p in split.pieces)
    assert [split.cost, split.bound, paid] == pytest.approx([least] * 3, rel=1e-5)
    assert validate_split(graph, split.pieces, processors, limits) == []
    quick = plan_graph(*case, seconds=0)
    assert quick.bound <= least * (1 + 1e-5) and least <= quick.cost * (1 + 1e-5)


@pytest.mark.parametrize("limits", [Limits(), Limits(6, 4), Limits(memory={"gpu": 1_000_000})])
def test_the_quick_start_beats_the_cpu_on_a_large_graph(limits):
    rng = random.Random(0)
    graph = random_graph(200, 4, rng)
    processors = random_processors(graph, rng)
    split = plan_graph(graph, processors, limits, seconds=0)
    assert validate_split(graph, split.pieces, processors, limits) == []
    assert 0 < split.bound < split.cost < plan_graph(graph, processors[:1]).cost
    assert split.gap == pytest.approx(1 - split.bound / split.cost)


def chain():
    graph = parse("NEG(TANH(ABS(f32[256])))").graphs[0]
    first, _, last = graph.ops
    cpu = Processor("cpu", dict.fromkeys(graph.ops, 1))
    return graph, cpu, Processor("gpu", {first: 0.25, last: 0.25}, 0.5, 0.1 / 1024, 0.1 / 1024)


def test_seams_decide_whether_an_accelerator_pays():
    graph, cpu, gpu = chain()
    split = plan_graph(graph, [cpu, gpu])
    assert [piece.processor for piece in split.pieces] == ["gpu", "cpu", "gpu"]
    assert split.costs == pytest.approx((1.5, 1, 0.4))
    assert plan_graph(graph, [cpu, replace(gpu, launch_ms=0.6)]).pieces == [("cpu", graph.ops)]
    hungry = [cpu, replace(gpu, power=2)]
    assert plan_graph(graph, hungry, objective=Objective.ENERGY).pieces == [("cpu", graph.ops)]


def test_limits_that_cannot_be_kept_are_named():
    graph, cpu, gpu = chain()
    first, middle, _ = graph.ops
    roomy = {"cpu": 10**9}
    for limits, words in [
        (Limits(1, pins={first: "gpu"}, memory=roomy), "keep the partition cap of 1 .* the pins.$"),
        (Limits(min_size=2, pins={first: "gpu"}), "minimum size of 2"),
        (Limits(pins={middle: "gpu"}), "#1 TANH is pinned to gpu"),
        (Limits(pins={middle: "tpu"}), "not one of cpu, gpu"),
        (Limits(memory={"cpu": 100}), "#1 TANH needs 2,048 bytes"),
    ]:
        with pytest.raises(UnseamError, match=words):
            plan_graph(graph, [cpu, gpu], limits)
    with pytest.raises(UnseamError, match="can run #1 TANH"):
        plan_graph(graph, [gpu])
    with pytest.raises(UnseamError, match="not finite"):
        plan_graph(graph, [replace(cpu, launch_ms=math.nan)])


def test_the_validator_finds_each_fault():
    graph, cpu, gpu = chain()
    a, b, c = graph.ops
    two = [Piece("gpu", [a]), Piece("cpu", [b, c])]
    assert validate_split(graph, two, [cpu, gpu]) == []
    for pieces, limits, words in [
        (two[::-1], Limits(), "#1 TANH runs before #0 ABS"),
        ([Piece("cpu", [a, c]), Piece("cpu", [b])], Limits(), "#2 NEG runs before #1 TANH"),
        (two[:1], Limits(), "#2 NEG is in no piece"),
        ([*two, Piece("cpu", [c])], Limits(), "placed twice"),
        ([*two, Piece("cpu", [])], Limits(), "empty"),
        ([Piece("cpu", [b, a, c])], Limits(), "out of order"),
        ([Piece("gpu", [a, b, c])], Limits(), "gpu cannot run #1 TANH"),
        ([Piece("cpu", chain()[0].ops)], Limits(), "another graph"),
        (two, Limits(max_partitions=1), "over the cap"),
        (two, Limits(min_size=2), "under the minimum size"),
        (two, Limits(pins={a: "cpu"}), "pinned to cpu"),
        (two, Limits(memory={"gpu": 2047}), "2,048 bytes on gpu"),
    ]:
        assert words in " ".join(validate_split(graph, pieces, [cpu, gpu], limits))


def test_independent_branches_are_offered_side_by_side():
    graph = parse("x = ABS(f32[4])\nADD(SIN(TANH(x)), COS(EXP(x)))").graphs[0]
    cpu = Processor("cpu", dict.fromkeys(graph.ops, 1), 0.1)
    gpu = Processor("gpu", dict.fromkeys(graph.ops, 1.25), 0.1)
    serial = plan_graph(graph, [cpu, gpu])
    spread = plan_side_by_side(graph, [cpu, gpu], serial)
    assert validate_split(graph, spread.pieces, [cpu, gpu]) == []
    grouped = [[(p.processor, len(p.ops)) for p in stage] for stage in stages(spread.pieces)]
    assert grouped == [[("cpu", 1)], [("cpu", 2), ("gpu", 2)], [("cpu", 1)]]
    assert spread.cost - spread.overlap == pytest.approx(1.1 + 2.6 + 1.1)
    assert plan_side_by_side(graph, [cpu, gpu], serial, Limits(max_partitions=3)) is None
    assert plan_side_by_side(graph, [cpu, replace(gpu, launch_ms=2)], serial) is None
    on_one = [Piece("cpu", piece.ops) for piece in spread.pieces]
    assert stages(on_one) == [[piece] for piece in on_one]
