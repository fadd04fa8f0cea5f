"""The pictures of one placement: one for each subgraph, and one for the inside of each fold."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from unseam.ir import ABSENT, Op, Tensor
from unseam.ir.values import is_weight_unpacking
from unseam.report.html.folding import Folder, Span
from unseam.report.html.layout import Edge
from unseam.report.html.states import STATES
from unseam.report.html.wiring import Numbering, Wiring
from unseam.report.wording import size

Shape: TypeAlias = tuple[int, tuple[Edge, ...]]
"""All that a layout depends on: the number of boxes, and the edges."""

_MOST_EDGES = 160
_MOST_PORTS = 4  # on one side; more tensors than this share a port


@dataclass
class _Link:
    """The tensors that pass between two boxes, and those of them that change sides."""

    tensors: dict[Tensor, None] = field(default_factory=dict)
    crossing: set[Tensor] = field(default_factory=set)


class Views:
    def __init__(
        self,
        wiring: Wiring,
        states: Sequence[str],
        delegated: Container[Op],
        shapes: Numbering[Shape],
    ) -> None:
        kinds: Numbering[tuple[str, str]] = Numbering()
        looks = [kinds[op.label, state] for op, state in zip(wiring.ops, states, strict=True)]
        calm = [None if STATES[state].is_trouble else state for state in states]
        self._folder = Folder(np.array(looks, np.intp), calm, wiring.live_tensors)
        self._wiring, self._delegated, self._shapes = wiring, delegated, shapes
        self._spans = list(wiring.spans)

    def data(self) -> list[dict[str, Any]]:
        """The subgraphs' views come first, in their order."""
        return [self._view(span) for span in self._spans]  # the list grows as folds are met

    def _view(self, span: Span) -> dict[str, Any]:
        inner = self._folder.boxes(span)
        box_of = [number for number, box in enumerate(inner) for _ in range(box.start, box.stop)]
        flows = list(self._flows(span, box_of))
        boxes = [self._box(box) for box in inner]
        entering = self._ports("in", [tensor for tail, _, tensor, _ in flows if tail < 0], boxes)
        leaving = self._ports("out", [tensor for _, head, tensor, _ in flows if head < 0], boxes)
        links: dict[Edge, _Link] = {}
        for tail, head, tensor, crosses in flows:
            edge = entering[tensor] if tail < 0 else tail, leaving[tensor] if head < 0 else head
            link = links.setdefault(edge, _Link())
            link.tensors[tensor] = None
            if crosses:
                link.crossing.add(tensor)
        by_worth = sorted(links, key=lambda e: (not links[e].crossing, abs(e[1] - e[0])))
        edges = sorted(by_worth[:_MOST_EDGES])
        return {
            "start": span.start,
            "stop": span.stop,
            "boxes": boxes,
            "layout": self._shapes[len(boxes), tuple(edges)],
            "edges": [self._edge(edge, links[edge]) for edge in edges],
            "omitted": len(links) - len(edges),
        }

    def _box(self, box: Span) -> dict[str, Any]:
        if box.stop - box.start == 1:
            return {"op": box.start}
        first = len(self._spans)
        self._spans += box.blocks()
        return {"view": first, "repeats": box.repeats}

    def _flows(self, span: Span, box_of: list[int]) -> Iterator[tuple[int, int, Tensor, bool]]:
        """The boxes at each end, or -1 for outside; the tensor; and whether it crosses a seam."""
        wiring = self._wiring
        for number, box in enumerate(box_of, span.start):
            op = wiring.ops[number]
            for tensor in op.inputs:
                source = wiring.numbers[tensor.producer] if tensor.producer else -1
                if span.start <= source < number:
                    if (tail := box_of[source - span.start]) != box:
                        yield tail, box, tensor, self._crosses(tensor, op)
                elif tensor.producer or tensor in wiring.graph_inputs:
                    yield -1, box, tensor, self._crosses(tensor, op)
            for tensor in (tensor for tensor in op.outputs if tensor is not ABSENT):
                if tensor in wiring.graph_outputs or wiring.last_reader.get(tensor, 0) >= span.stop:
                    later = (r for r in tensor.consumers if wiring.numbers[r] >= span.stop)
                    yield box, -1, tensor, any(self._crosses(tensor, reader) for reader in later)

    def _crosses(self, tensor: Tensor, reader: Op) -> bool:
        source, delegated = tensor.producer, self._delegated
        if source is None or (source in delegated) == (reader in delegated):
            return False
        return not (source.inputs and is_weight_unpacking(source))

    def _ports(
        self, side: str, tensors: list[Tensor], boxes: list[dict[str, Any]]
    ) -> dict[Tensor, int]:
        """Adds the boxes through which these tensors enter or leave."""
        distinct = list(dict.fromkeys(tensors))
        ports: dict[Tensor, int] = {}
        for group in [distinct] if len(distinct) > _MOST_PORTS else [[each] for each in distinct]:
            ports |= dict.fromkeys(group, len(boxes))
            boxes.append({"port": side, "tensors": [self._wiring.tensors[each] for each in group]})
        return ports

    def _edge(self, edge: Edge, link: _Link) -> list[Any]:
        row: list[Any] = [*edge, [self._wiring.tensors[tensor] for tensor in link.tensors]]
        if link.crossing:
            moved = sum(tensor.nbytes for tensor in link.crossing)
            row += [moved, size(moved)]
        return row
