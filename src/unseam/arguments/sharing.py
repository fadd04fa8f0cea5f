"""Sharing arguments out among the models of a container, each of which only some of them suit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from unseam.arguments.shapes import resolve_shapes
from unseam.errors import UnseamError
from unseam.ir import Model, Shape

_Taker = TypeVar("_Taker")
_Value = TypeVar("_Value")


def where_it_fits(
    takers: Iterable[_Taker], resolve: Callable[[_Taker], _Value]
) -> dict[_Taker, _Value]:
    """For each that `resolve` does not refuse. If it refuses all, the first refusal is raised."""
    found, refusals = {}, []
    for taker in takers:
        try:
            found[taker] = resolve(taker)
        except UnseamError as refusal:
            refusals.append(refusal)
    if refusals and not found:
        raise refusals[0]
    return found


def shared_shapes(
    models: Sequence[Model], given: Mapping[str, Sequence[int]]
) -> dict[Model, dict[str, Shape]]:
    shapes: dict[Model, dict[str, Shape]] = {model: {} for model in models}
    for name, sizes in given.items():
        one = {name: sizes}
        for model, found in where_it_fits(models, lambda m: resolve_shapes(m, one)).items():  # noqa: B023
            shapes[model] |= found
    return shapes
