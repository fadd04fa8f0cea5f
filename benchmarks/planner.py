"""How long the planner takes over three back ends, and how far its answers are from the bound.

    python -m benchmarks.planner [--ops 1000] [--seconds 3]

Prices are drawn at random. Each time is of the whole call, and the first includes importing HiGHS.
"""

import argparse
import random
import time

from unseam.ir import DType, Graph, Op, Tensor
from unseam.plan.solver import Limits, Processor, plan_graph, validate_split

# How far back an op may reach for each of its two inputs.
SHAPES = {"chain": 1, "residual": 4, "wide": 30, "tangled": 1000}


def random_graph(count: int, reach: int, rng: random.Random) -> Graph:
    tensors, ops = [Tensor("x", DType.FLOAT32, (1000,))], []
    for number in range(count):
        inputs = tuple(rng.choice(tensors[-reach:]) for _ in range(2))
        weights = Tensor("", DType.FLOAT32, (rng.randint(1, 1000),))
        tensors.append(Tensor(f"t{number}", DType.FLOAT32, (int(10 ** rng.uniform(2, 5)),)))
        ops.append(Op("ADD", (*inputs, weights), (tensors[-1],)))
    graph = Graph(tensors[:1], ops=ops)
    graph.outputs = [tensor for tensor in tensors if not tensor.consumers]
    return graph


def random_processors(graph: Graph, rng: random.Random) -> list[Processor]:
    """A CPU that takes everything, and two accelerators that are quicker but refuse some ops."""
    cpu = {op: 10 ** rng.uniform(-2, 0) for op in graph.ops}

    def prices(speed: float, refused: float) -> dict[Op, float]:
        taken = (op for op in cpu if rng.random() > refused)
        return {op: cpu[op] / speed * rng.uniform(0.5, 2) for op in taken}

    return [
        Processor("cpu", cpu, 0.01, 2e-8),
        Processor("gpu", prices(4, 0.03), 0.4, 2e-7, 2e-7),
        Processor("npu", prices(8, 0.15), 0.3, 1e-7, 1e-7),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    weights = 2000 * arguments.ops
    cases = {
        "none": Limits(),
        "cap 8, size 5": Limits(8, 5),
        "memory": Limits(memory={"gpu": 1_200_000 + weights // 8, "npu": 1_200_000 + weights // 8}),
    }
    print("graph     limits         seconds  pieces  cost/CPU  cost/start    gap")
    slowest = 0.0
    for shape, reach in SHAPES.items():
        rng = random.Random(reach)
        graph = random_graph(arguments.ops, reach, rng)
        processors = random_processors(graph, rng)
        for name, limits in cases.items():
            start = time.perf_counter()
            split = plan_graph(graph, processors, limits, seconds=arguments.seconds)
            seconds = time.perf_counter() - start
            slowest = max(slowest, seconds)
            if faults := validate_split(graph, split.pieces, processors, limits):
                raise SystemExit(f"invalid split: {faults[0]}")
            on_cpu = plan_graph(graph, processors[:1]).cost
            quick = plan_graph(graph, processors, limits, seconds=0).cost
            print(
                f"{shape:9} {name:14} {seconds:7.2f} {len(split.pieces):7} "
                f"{split.cost / on_cpu:9.3f} {split.cost / quick:11.3f} {split.gap:6.1%}"
            )
    print(f"slowest: {slowest:.2f} s")


if __name__ == "__main__":
    main()
