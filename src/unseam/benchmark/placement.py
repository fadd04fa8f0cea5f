"""A delegate's placement, rebuilt as a plan for our runtime.

LiteRT's Python binding neither sets a delegate's partition cap nor times its partitions.
"""

from dataclasses import dataclass

from unseam.benchmark.case import BenchCase
from unseam.errors import UnseamError
from unseam.execute.engines import get_backend
from unseam.execute.interface import Part
from unseam.partition import mirror
from unseam.plan.placing import preferring
from unseam.plan.routes import Job, Variant, in_turn, link, split_route, whole_route
from unseam.plan.solver import Piece, cut
from unseam.plan.solver.cutting import ports
from unseam.plan.solver.ties import Ties
from unseam.runtime.bundle import bundle_bytes
from unseam.targets import get_target

CPU = ("xnnpack", "builtin")


class Uncuttable(UnseamError):
    """The model cannot be cut where the delegate cuts it."""


@dataclass(frozen=True)
class Rebuilt:
    bundle: bytes
    op_indexes: list[list[int]]  # for each partition, where its ops are in the original graph


def delegate_pieces(case: BenchCase, backend: str, host: str, cap: int | None) -> list[Piece]:
    """What LiteRT would do, with `host` running the rest. None is its own cap, and 0 lifts it."""
    target, placed = get_backend(backend).target, set(Ties(case.graph).ops)
    if target is None:
        raise Uncuttable(f"no rules say how {backend} partitions a model")
    plan = mirror(case.model, get_target(target), cap).graphs[case.graph]
    pieces: list[Piece] = []
    for turn in plan.turns:
        name = backend if turn[0] in plan.delegated else host
        ops = [op for op in turn if op in placed]
        if pieces and pieces[-1].processor == name:  # what parted them only prepared constants
            ops += pieces.pop().ops
        if ops:
            pieces.append(Piece(name, sorted(ops, key=lambda op: op.position)))
    return pieces


def whole_piece(case: BenchCase, backend: str) -> list[Piece]:
    return [Piece(backend, Ties(case.graph).ops)]


def preferred_pieces(case: BenchCase, backend: str, host: str) -> list[Piece]:
    """For a back end that is no delegate: all that it can take."""
    return preferring(case.model, case.graph, get_backend(backend), get_backend(host)).pieces


def rebuild(case: BenchCase, pieces: list[Piece]) -> Rebuilt:
    model, graph = case.model, case.graph
    job = Job(case.entry, None if case.is_dynamic else case.shapes)
    others = {Job(n, None): each for n, each in enumerate(model.entry_graphs) if each is not graph}
    variant = Variant(model, {job: graph, **others})
    indexes = {op: index for index, op in enumerate(graph.ops)}
    if not pieces or (len(pieces) == 1 and get_backend(pieces[0].processor).keeps_state):
        route = whole_route(variant, job, pieces[0].processor if pieces else "builtin")
        op_indexes = [list(indexes.values())]
    else:
        _check_seams(Ties(graph), pieces)
        route = split_route(variant, job, in_turn(pieces))
        op_indexes = [[indexes[op] for op in each.ops] for each in cut(model, graph, pieces)]
    # A bundle has a plan for every entry point, though only one is called here.
    routes = [route, *(whole_route(variant, other, "builtin") for other in others)]
    return Rebuilt(bundle_bytes(link(case.name, Part.of(model), routes, 1)), op_indexes)


def _check_seams(ties: Ties, pieces: list[Piece]) -> None:
    stateful = set(ties.stateful)
    if sum(not stateful.isdisjoint(piece.ops) for piece in pieces) > 1:
        raise Uncuttable("its state would be in several partitions")
    for inputs, _ in ports(ties, pieces):
        for tensor in inputs:
            if tensor.producer and not ties.can_cross(tensor):
                raise Uncuttable(f"the tensor {tensor.name!r} cannot pass between partitions")
