"""Positions for a small directed acyclic graph, by Sugiyama's method."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

from fast_sugiyama import from_edges

Edge: TypeAlias = tuple[int, int]
Point: TypeAlias = tuple[int, int]
"""Across in hundredths of a column, and down in rows."""

COLUMN = 100
_BEND_WIDTH = 10  # a long edge needs little room as it passes through a row
_LEAST_STEP = 0.15  # of the library's distance between neighbouring columns


class Layout(NamedTuple):
    boxes: list[Point]
    bends: list[list[Point]]  # for each edge, where it crosses the rows between its ends


def lay_out(count: int, edges: Sequence[Edge]) -> Layout:
    """Boxes are numbered from 0. Parts that no edge joins stand side by side."""
    boxes: dict[int, Point] = {}
    bends: dict[Edge, list[Point]] = {}
    left = 0
    # The library's numbers for bends can be those of another part's boxes, so each goes alone.
    for part in _parts(edges):
        own = sorted({box for edge in part for box in edge})
        points, links = _sugiyama([(own.index(tail), own.index(head)) for tail, head in part])
        points = _narrowed(points, len(own), left)
        left = max(x for x, _ in points.values()) + COLUMN
        boxes |= {box: points[node] for node, box in enumerate(own)}
        onward = {tail: head for tail, head in links if tail >= len(own)}
        for tail, head in (link for link in links if link[0] not in onward):
            route = []
            while head in onward:
                route.append(points[head])
                head = onward[head]
            bends[own[tail], own[head]] = route
    for row, box in enumerate([box for box in range(count) if box not in boxes]):
        boxes[box] = left, row
    return Layout([boxes[box] for box in range(count)], [bends[edge] for edge in edges])


def _parts(edges: Sequence[Edge]) -> list[list[Edge]]:
    """The edges of each connected part."""
    joined = {box: {box} for edge in edges for box in edge}
    for tail, head in edges:
        if joined[tail] is not joined[head]:
            both = joined[tail] | joined[head]
            joined |= dict.fromkeys(both, both)
    parts: dict[int, list[Edge]] = {}
    for edge in edges:
        parts.setdefault(min(joined[edge[0]]), []).append(edge)
    return list(parts.values())


def _sugiyama(edges: list[Edge]) -> tuple[dict[int, Point], list[Edge]]:
    """The boxes and, with higher numbers, the bends; and the links from row to row between them."""
    ((positions, _, _, links),) = from_edges(edges, vertex_spacing=COLUMN, dummy_vertices=True)
    left, top = min(x for _, (x, _) in positions), max(y for _, (_, y) in positions)
    points = {int(n): (round(x - left), round((top - y) / COLUMN)) for n, (x, y) in positions}
    return points, [(int(tail), int(head)) for tail, head in links or ()]


def _narrowed(points: dict[int, Point], first_bend: int, left: int) -> dict[int, Point]:
    """The library gives a bend the room of a box. What it aligns stays aligned, and in order."""
    narrow: dict[int, Point] = {}
    filled: dict[int, float] = {}  # how far each row reaches
    x, previous = float(left), 0
    for old, group in groupby(sorted(points, key=points.__getitem__), lambda n: points[n][0]):
        column = [(n, points[n][1], COLUMN if n < first_bend else _BEND_WIDTH) for n in group]
        clear = (filled[row] + width / 2 for _, row, width in column if row in filled)
        x, previous = max([x + _LEAST_STEP * (old - previous), *clear]), old
        for node, row, width in column:
            narrow[node], filled[row] = (round(x), row), x + width / 2
    return narrow
