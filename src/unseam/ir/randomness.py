"""Ops that draw random numbers, and making two models draw the same ones."""

import zlib
from collections import Counter

from unseam.ir import opset
from unseam.ir.copying import Copier
from unseam.ir.graph import Graph, Model, Op

_FLEX = ("FlexMultinomial", "FlexRandom", "FlexTruncatedNormal")


def is_random(op: Op) -> bool:
    return op.type in opset.RANDOM or (op.is_flex and op.label.startswith(_FLEX))


def is_seeded(op: Op) -> bool:
    """A Flex op may be, as its seed is not read here."""
    return is_random(op) and (op.is_flex or bool(op.options["seed"] or op.options["seed2"]))


def with_seeds(model: Model, graph: Graph) -> tuple[Model, Graph]:
    """With a seed for each random op of `graph` that has none, or no comparison could fail.

    The seed depends only on how many like it come before, which a rewrite does not change.
    """
    unseeded = [n for n, op in enumerate(graph.ops) if is_random(op) and not is_seeded(op)]
    if not unseeded or model.unknown_fields:
        return model, graph
    copier, counts = Copier(), Counter[str]()
    copy, twin = copier.model(model), copier.graph(graph)
    twin.edited, ops = True, twin.ops
    for op in (ops[n] for n in unseeded):
        counts[op.type] += 1
        op.options |= {"seed": zlib.crc32(op.type.encode()), "seed2": counts[op.type]}
    return copy, twin
