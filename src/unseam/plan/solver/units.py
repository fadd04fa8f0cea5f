"""The groups of ops that no seam may divide, in an order in which they can run."""

import heapq
from collections.abc import Callable, Sequence
from typing import Any

from unseam.ir import Op
from unseam.plan.solver.ties import Ties


def units(ties: Ties) -> list[list[Op]]:
    """Ops that share state, or a tensor that cannot cross, and every op on a path between them."""
    ops = ties.ops
    number = {op: position for position, op in enumerate(ops)}
    # A tie is an edge in both directions, so the units are the strongly connected components.
    after: list[list[int]] = [[] for _ in ops]
    for op in ops:
        for tensor in op.inputs:
            if tensor.producer and ties.flows(tensor):
                after[number[tensor.producer]].append(number[op])
                if not ties.can_cross(tensor):
                    after[number[op]].append(number[tensor.producer])
    ring = [number[op] for op in ties.stateful]
    for first, second in zip(ring, ring[1:] + ring[:1], strict=True):
        after[first].append(second)

    groups = sorted(map(sorted, components(after)))
    group_of = {member: index for index, group in enumerate(groups) for member in group}
    followers = [
        sorted({group_of[later] for member in group for later in after[member]} - {index})
        for index, group in enumerate(groups)
    ]
    return [[ops[member] for member in groups[index]] for index in in_order(followers, int)]


def in_order(after: Sequence[Sequence[int]], key: Callable[[int], Any]) -> list[int]:
    """A topological order that always takes the ready node with the least key."""
    waiting = [0] * len(after)
    for followers in after:
        for node in followers:
            waiting[node] += 1
    ready = sorted((key(node), node) for node, count in enumerate(waiting) if not count)
    order = []
    while ready:
        _, node = heapq.heappop(ready)
        order.append(node)
        for follower in after[node]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, (key(follower), follower))
    return order


def components(after: list[list[int]]) -> list[list[int]]:
    """The strongly connected ones, by Kosaraju's algorithm without recursion."""
    finished, seen = [], set()
    for root in range(len(after)):
        stack = [] if root in seen else [(root, iter(after[root]))]
        seen.add(root)
        while stack:
            node = next((n for n in stack[-1][1] if n not in seen), None)
            if node is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(node)
                stack.append((node, iter(after[node])))
    before: list[list[int]] = [[] for _ in after]
    for source, followers in enumerate(after):
        for follower in followers:
            before[follower].append(source)
    components = []
    for root in reversed(finished):
        if root in seen:
            seen.remove(root)
            component = [root]
            for member in component:
                found = seen.intersection(before[member])
                seen -= found
                component += found
            components.append(component)
    return components
