"""Matching the user's `--shape` and `--buckets` to a model's inputs."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from unseam.errors import UnseamError
from unseam.ir import Model, Shape, Tensor
from unseam.ir.shapes import with_bare_size
from unseam.ir.validate import MAX_ELEMENTS

UNNAMED = ""
"""The key of a shape that was given without an input's name."""

BucketSpec: TypeAlias = int | Sequence[int] | Mapping[str, Sequence[int]]
"""A size for the dynamic dimensions; a shape; or shapes by input name."""

MAX_BUCKETS = 64


def resolve_shapes(model: Model, given: Mapping[str, Sequence[int]]) -> dict[str, Shape]:
    """The shapes by tensor name. An input goes by that name, or by its name in a signature."""
    resolved = {}
    for name, sizes in given.items():
        for tensor in _named(model, name) if name != UNNAMED else _unnamed(model, sizes):
            if not _fits(tensor, sizes):
                raise UnseamError(
                    f"the shape {list(sizes)} does not fit the input {_described(tensor)}:"
                    " only a dimension shown as -1 can change, to 1 or more."
                )
            resolved[tensor.name] = tuple(sizes)
    return resolved


def _inputs(model: Model) -> list[Tensor]:
    return [tensor for graph in model.entry_graphs for tensor in graph.inputs]


def _named(model: Model, name: str) -> list[Tensor]:
    found = [tensor for tensor in _inputs(model) if tensor.name == name]
    found += [t for signature in model.signatures for key, t in signature.inputs if key == name]
    if not found:
        raise UnseamError(f"the model has no input {name!r}. Its inputs are {_listed(model)}.")
    return found


def _unnamed(model: Model, sizes: Sequence[int]) -> list[Tensor]:
    """Every dynamic input that can take the shape, as tokens and their mask both do."""
    inputs = _inputs(model)
    candidates = [tensor for tensor in inputs if tensor.is_dynamic] or inputs
    if len(candidates) == 1:
        return candidates
    if fitting := [tensor for tensor in candidates if _fits(tensor, sizes)]:
        return fitting
    raise UnseamError(f"the shape {list(sizes)} fits no input. The inputs are {_listed(model)}.")


def _fits(tensor: Tensor, sizes: Sequence[int]) -> bool:
    declared = tensor.signature or tensor.shape
    return (
        len(sizes) == len(declared)
        and all(size > 0 and own in (-1, size) for size, own in zip(sizes, declared, strict=True))
        and tensor.like(tuple(sizes)).size <= MAX_ELEMENTS
    )


def _described(tensor: Tensor) -> str:
    return f"{tensor.name!r} {list(tensor.signature or tensor.shape)}"


def _listed(model: Model) -> str:
    return ", ".join(map(_described, _inputs(model)))


def resolve_buckets(
    model: Model, given: Sequence[BucketSpec], pinned: Mapping[str, Shape], allow: frozenset[str]
) -> list[dict[str, Shape]]:
    """Each bucket's shapes by tensor name. What one leaves open is as `pinned`, or declared."""
    if given and "static-shapes" not in allow:
        raise UnseamError("--buckets changes the model's interface; add --allow static-shapes.")
    if len(given) > MAX_BUCKETS:
        raise UnseamError(f"{len(given)} buckets were given; the limit is {MAX_BUCKETS}.")
    dynamic = [tensor for tensor in _inputs(model) if tensor.is_dynamic]
    usual = {tensor.name: pinned.get(tensor.name, tensor.shape) for tensor in dynamic}
    buckets = []
    for spec in given:
        if isinstance(spec, int):
            spec = with_bare_size(dynamic, usual, spec)
        named = spec if isinstance(spec, Mapping) else {UNNAMED: spec}
        buckets.append(usual | resolve_shapes(model, named))
    return buckets
