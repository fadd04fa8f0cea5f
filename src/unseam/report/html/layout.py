"""Positions for a small directed acyclic graph, by Sugiyama's method."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from fast_sugiyama import from_edges

Edge: TypeAlias = tuple[int, int]
Point: TypeAlias = tuple[int, int]
"""Across in hundredths of a column, and down in rows."""

COLUMN = 100
_BEND_WIDTH = 0.01  # of a box: a long edge needs little room as it passes through a row


class Layout(NamedTuple):
    boxes: list[Point]
    bends: list[list[Point]]  # for each edge, where it crosses the rows between its ends


def lay_out(count: int, edges: Sequence[Edge]) -> Layout:
    """Boxes are numbered from 0. Parts that no edge joins stand side by side."""
    boxes: dict[int, Point] = {}
    bends: dict[Edge, list[Point]] = {}
    # The library's bends get numbers above those of its input, so that must have no gaps.
    joined = sorted({box for edge in edges for box in edge})
    number = {box: position for position, box in enumerate(joined)}
    left = 0
    for points, links in _parts([(number[tail], number[head]) for tail, head in edges]):
        points = {node: (x + left, row) for node, (x, row) in points.items()}
        left = max(x for x, _ in points.values()) + COLUMN
        boxes |= {joined[node]: point for node, point in points.items() if node < len(joined)}
        onward = {tail: head for tail, head in links if tail >= len(joined)}
        for tail, head in (link for link in links if link[0] not in onward):
            route = []
            while head in onward:
                route.append(points[head])
                head = onward[head]
            bends[joined[tail], joined[head]] = route
    for row, box in enumerate(box for box in range(count) if box not in number):
        boxes[box] = left, row
    return Layout([boxes[box] for box in range(count)], [bends[edge] for edge in edges])


def _parts(edges: list[Edge]) -> Iterator[tuple[dict[int, Point], list[Edge]]]:
    """Each connected part, with its top left corner at the origin."""
    if not edges:
        return
    parts = from_edges(edges, vertex_spacing=COLUMN, dummy_vertices=True, dummy_size=_BEND_WIDTH)
    for positions, _, _, links in parts:
        left, top = min(x for _, (x, _) in positions), max(y for _, (_, y) in positions)
        points = {int(n): (round(x - left), round((top - y) / COLUMN)) for n, (x, y) in positions}
        yield points, [(int(tail), int(head)) for tail, head in links or ()]
