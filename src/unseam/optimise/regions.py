"""Which refused regions are worth freeing, when the model cannot be whole or is slower for it.

Freeing an op can cost time, and can add two seams for a partition that saves less than they cost.
Two forms of the model are known: with nothing freed, and with everything. Each choice between them
is priced by placing the first form with the verdicts of the second, so that no rewrite runs again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from unseam.ir import Op, Origin
from unseam.optimise.merit import Prices, is_split
from unseam.partition import Plan, mirror
from unseam.profiles.fleet import CPU_SHARE
from unseam.targets import Finding

_MOST_KINDS = 12  # of region, chosen apart; so the work grows with the graph and no faster

Kind = frozenset[Op]  # the regions that are made of the same op types, as in each layer of a model


@dataclass
class Form:
    prices: Prices
    plans: Sequence[Plan]


def worth_freeing(
    split: Form,
    freed: Form,
    origins: set[Origin],
    max_partitions: int | None,
    is_too_slow: Callable[[Plan, float], bool],
) -> frozenset[Origin]:
    """Of the `origins` of the ops that were freed, those that pay."""
    ops = [op for op in split.prices.model.ops() if not origins.isdisjoint(op.origins)]
    kinds, successors = _kinds(ops), _successors(ops, freed)
    targets = [
        _Target(split.prices, before, freed.prices, after, successors, max_partitions, is_too_slow)
        for before, after in zip(split.plans, freed.plans, strict=True)
    ]

    @cache
    def cost(chosen: frozenset[Kind]) -> tuple[float, ...]:
        ops = frozenset[Op]().union(*chosen)
        return tuple(map(sum, zip(*(target.cost(ops) for target in targets), strict=True)))

    def improved(chosen: frozenset[Kind]) -> frozenset[Kind]:
        for kind in kinds:
            chosen = min(chosen, chosen ^ {kind}, key=cost)
        return chosen

    # From both ends, since regions that pay only together are not found by adding one at a time.
    best = improved(min(improved(frozenset(kinds)), improved(frozenset()), key=cost))
    left = frozenset[Origin]().union(*(op.origins for k in kinds if k not in best for op in k))
    return frozenset(origins - left) if best else frozenset()


class _Target:
    def __init__(
        self,
        prices: Prices,
        plan: Plan,
        freed_prices: Prices,
        freed_plan: Plan,
        successors: dict[Op, list[Op]],
        max_partitions: int | None,
        is_too_slow: Callable[[Plan, float], bool],
    ) -> None:
        self.prices, self.plan, self.cap, self.is_too_slow = (
            prices,
            plan,
            max_partitions,
            is_too_slow,
        )
        self.before, after = _refusals(plan), _refusals(freed_plan)
        self.after = {
            op: [f for n in new for f in after.get(n, ())] for op, new in successors.items()
        }
        self.more_on_cpu, self.more_on_chip = dict[Op, float](), dict[Op, float]()
        for op, new in successors.items():
            share = {n: 1 / len(n.origins) * len(n.origins & op.origins) for n in new}
            self.more_on_cpu[op] = sum(
                part * freed_prices.cpu_milliseconds.get(n, 0) for n, part in share.items()
            ) - prices.cpu_milliseconds.get(op, 0)
            if not plan.target.on_cpu:
                self.more_on_chip[op] = sum(
                    part * freed_prices.chip_milliseconds(n, plan) for n, part in share.items()
                ) - prices.chip_milliseconds(op, plan)

    def cost(self, chosen: frozenset[Op]) -> tuple[bool, bool, float]:
        """In the order of `Merit`."""
        ordered = [op for op in self.after if op in chosen]  # so that sums are the same each time
        if self.plan.target.on_cpu:
            return False, False, sum(map(self.more_on_cpu.__getitem__, ordered))
        plan = mirror(
            self.prices.model,
            self.plan.target,
            self.cap,
            lambda op: self.after[op] if op in chosen else self.before.get(op, []),
        )
        taken, price = self.prices.workload.delegated(plan), self.prices.of(plan)
        more = sum(
            (self.more_on_chip if op in taken else self.more_on_cpu)[op]
            + CPU_SHARE * self.more_on_cpu[op]
            for op in ordered
        )
        return self.is_too_slow(plan, price.least + more), is_split(plan), price.typical + more


def _refusals(plan: Plan) -> dict[Op, list[Finding]]:
    return {
        op: [finding for finding in findings if finding.effect.is_refusal][:1]
        for graph in plan.graphs.values()
        for op, findings in graph.findings.items()
    }


def _successors(ops: list[Op], freed: Form) -> dict[Op, list[Op]]:
    """What stands in the place of each op, once it is freed."""
    by_origin = defaultdict[Origin, list[Op]](list)
    for new in freed.prices.model.ops():
        for origin in new.origins:
            by_origin[origin].append(new)
    return {
        op: list(dict.fromkeys(new for origin in sorted(op.origins) for new in by_origin[origin]))
        for op in ops
    }


def _kinds(ops: list[Op]) -> list[Kind]:
    by_types = defaultdict[frozenset[str], list[Op]](list)
    for region in _regions(ops):
        by_types[frozenset(op.label for op in region)] += region
    kinds = sorted(by_types.values(), key=len, reverse=True)
    rest = [op for kind in kinds[_MOST_KINDS:] for op in kind]
    return [frozenset(kind) for kind in [*kinds[:_MOST_KINDS], rest] if kind]


def _regions(ops: list[Op]) -> Iterator[list[Op]]:
    """The ops, in groups that data flow connects."""
    left = dict.fromkeys(ops)
    while left:
        region = [left.popitem()[0]]
        for op in region:
            readers = [reader for tensor in op.outputs for reader in tensor.consumers]
            for other in [*readers, *(tensor.producer for tensor in op.inputs)]:
                if other and other in left:
                    del left[other]
                    region.append(other)
        yield region
