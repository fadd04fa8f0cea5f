"""Recognising a model that generates tokens, and what each input of its signatures is for."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unseam.compare.inputs import Kind, Sample, draw_input, zeros
from unseam.compare.pairing import Side
from unseam.compare.roles import index_count, is_mask
from unseam.ir import Array, DType, Model, Shape, Tensor

_OPEN_CAPACITY, _OPEN_CHUNK = 64, 8  # where the file leaves these sizes open
_CACHE_PREFIXES = ("past_key_values", "present")
_CACHE_SUFFIXES = ("_output", "_input", "_out", "_in")
_MASKED = -45824.0  # LiteRT-LM's value in float16, which serves in float32 too


@dataclass(frozen=True, eq=False)
class Step:
    """A signature that reads tokens. Inputs and outputs go by their places in its graph."""

    side: Side
    length: int  # the tokens in one call
    tokens: int | None  # None if it takes their embeddings
    positions: list[int]
    masks: list[int]
    cache: list[tuple[int, int]]  # each input, and the output that is its next value
    logits: int | None

    @cached_property
    def names(self) -> list[str]:
        return self.side.names(self.side.graph.inputs)

    @property
    def logits_shape(self) -> Shape:
        return () if self.logits is None else self.side.graph.outputs[self.logits].shape


@dataclass(frozen=True)
class Generator:
    """Without a cache, `decode` reads all the tokens so far at each call."""

    decode: Step
    prefills: list[Step]  # their caches are in the order of that of `decode`
    capacity: int  # the longest sequence
    encoder: Side | None
    encoded: Mapping[str, int]  # by the name of an input of `decode`, the encoder's output for it

    @property
    def vocabulary(self) -> int:
        return self.decode.logits_shape[-1]

    @property
    def steps(self) -> list[Step]:
        return [*self.prefills, self.decode]

    def empty_cache(self) -> list[Array]:
        inputs = self.decode.side.graph.inputs
        return [
            np.full(self._shape(self.decode, place), zeros(inputs[place]).flat[0])
            for place, _ in self.decode.cache
        ]

    def sample(
        self,
        step: Step,
        start: int,
        history: list[int],
        cache: list[Array],
        known: Mapping[str, Array],
    ) -> Sample:
        """The call for the tokens from `start` on. `known` has inputs by name; others are drawn."""
        given = {place: value for (place, _), value in zip(step.cache, cache, strict=True)}
        at, rng = start + np.arange(step.length), np.random.default_rng(start)
        for place, (x, name) in enumerate(zip(step.side.graph.inputs, step.names, strict=True)):
            shape = self._shape(step, place)
            if place == step.tokens:
                tokens = [*history[start : start + step.length], *[0] * step.length][: step.length]
                given[place] = _spread(np.array(tokens), shape, x)
            elif place in step.positions:
                given[place] = _spread(at if math.prod(shape) > 1 else at[:1], shape, x)
            elif name in known:
                given[place] = known[name]
            elif place in step.masks:
                given[place] = _mask(x, shape, at)
            elif name == "param_tensor":  # the stretch of the cache to write, and its filled length
                ends = [start, at[-1] + 1, at[-1] + 1, *[0] * shape[-1]]
                given[place] = _spread(np.array(ends[: shape[-1]]), shape, x)
            elif place not in given:
                given[place] = draw_input(x, shape, rng, Kind.NOISE, None)
        return [given[place] for place in range(len(given))]

    def _shape(self, step: Step, place: int) -> Shape:
        x = step.side.graph.inputs[place]
        if not x.is_dynamic:
            return x.shape
        is_cache, sizes = place in dict(step.cache), []
        for axis, size in enumerate(x.signature or x.shape):
            is_long = is_cache or (place in step.masks and axis == x.rank - 1)
            opened = 1 if axis == 0 and x.rank > 1 else self.capacity if is_long else step.length
            sizes.append(opened if size < 0 else size)
        return tuple(sizes)


def generator_of(model: Model) -> Generator | None:
    """One that gives logits over its own tokens, and has a cache or an encoder."""
    sides = [Side(model, graph) for graph in model.entry_graphs]
    steps = [step for side in sides if (step := _step(side))]
    for decode in sorted(filter(_decodes, steps), key=lambda step: step.length):
        prefills = [s for s in steps if s is not decode and _share_a_cache(s, decode)]
        others = [side for side in sides if side not in [s.side for s in [decode, *prefills]]]
        encoder, encoded = next(_encoders(decode, others), (None, {}))
        capacity = _capacity(decode)
        if (decode.cache or encoder) and capacity > 1:
            fitting = [step for step in prefills if 1 < step.length <= capacity]
            return Generator(decode, fitting, capacity, encoder, encoded)
    return None


def _step(side: Side) -> Step | None:
    inputs, outputs = side.graph.inputs, side.graph.outputs
    cache = _cache(side)
    names = [name.lower() for name in side.names(inputs)]
    free = {n: x for n, x in enumerate(inputs) if n not in dict(cache) and x.rank and x.size}
    scores = [n for n, y in enumerate(outputs) if y.rank > 1 and _holds_reals(y)]
    scores = [n for n in scores if n not in dict(cache).values()]
    logits = max(scores, key=lambda n: outputs[n].shape[-1], default=None)
    masks = [n for n, x in free.items() if "mask" in names[n] or _is_attention_mask(x)]
    rest = {n: x for n, x in free.items() if n not in masks and names[n] != "param_tensor"}
    whole = [n for n, x in rest.items() if x.dtype in (DType.INT32, DType.INT64) and x.rank <= 2]
    counts = {n: count for n in whole if "pos" not in names[n] and (count := index_count(rest[n]))}
    tokens = max(counts, key=counts.__getitem__, default=None)
    embedded = [x for n, x in rest.items() if "embed" in names[n] and x.rank == 3]
    if tokens is None and not embedded:
        return None
    reads = rest[tokens] if tokens is not None else embedded[0]
    length = (reads.signature or reads.shape)[-1 if tokens is not None else 1]
    length = _OPEN_CHUNK if length < 0 else length
    positions = [
        n
        for n in whole
        if n != tokens and ("pos" in names[n] or index_count(rest[n]))
        if rest[n].is_dynamic or rest[n].shape[-1] in (1, length)
    ]
    if tokens is not None and logits is not None and counts[tokens] < outputs[logits].shape[-1]:
        logits = None  # what it would choose, it could not read
    return Step(side, length, tokens, positions, masks, cache, logits)


def _decodes(step: Step) -> bool:
    """Whether it scores the next token, after each of those that it reads."""
    if step.logits is None or step.side.has_state:
        return False
    shape, inputs = step.logits_shape, step.side.graph.inputs
    if step.tokens is None:
        return step.length == 1 and bool(step.positions and step.cache)
    is_whole_table = (index_count(inputs[step.tokens]) or 0) < 2 * shape[-1]
    has_rows = step.length == 1 or (len(shape) > 2 and shape[-2] == step.length)
    return is_whole_table and has_rows


def _cache(side: Side) -> list[tuple[int, int]]:
    """Outputs that are named as an input is, or are an update of one."""
    inputs, outputs = side.graph.inputs, side.graph.outputs
    named = {_bare(name): place for place, name in enumerate(side.names(inputs)) if name}
    found = {}
    for place, (y, name) in enumerate(zip(outputs, side.names(outputs), strict=True)):
        op, source = y.producer, named.get(_bare(name))
        if source is None and op and op.type == "DYNAMIC_UPDATE_SLICE" and op.data in inputs:
            source = inputs.index(op.data)
        if source is not None and (inputs[source].shape, inputs[source].dtype) == (
            y.shape,
            y.dtype,
        ):
            found[source] = place
    names = side.names(inputs)
    return sorted(found.items(), key=lambda each: (len(names[each[0]]), names[each[0]]))


def _bare(name: str) -> str:
    for prefix in _CACHE_PREFIXES:
        name = name.removeprefix(prefix)
    return next((name.removesuffix(end) for end in _CACHE_SUFFIXES if name.endswith(end)), name)


def _share_a_cache(first: Step, second: Step) -> bool:
    kinds = [
        [(x.shape, x.dtype) for place, _ in step.cache for x in [step.side.graph.inputs[place]]]
        for step in (first, second)
    ]
    return bool(kinds[0]) and kinds[0] == kinds[1]


def _encoders(decode: Step, others: list[Side]) -> Iterator[tuple[Side, dict[str, int]]]:
    """Each signature with outputs that `decode` reads: by name, or else by a shape of their own."""
    taken = {decode.tokens, *decode.masks, *dict(decode.cache)}
    wanted = {
        decode.names[n]: x
        for n, x in enumerate(decode.side.graph.inputs)
        if n not in taken and x.rank > 2 and _holds_reals(x) and not x.is_dynamic
    }
    for side in others:
        outputs, found = side.graph.outputs, {}
        names = side.names(outputs)
        for name, x in wanted.items():
            alike = [n for n, y in enumerate(outputs) if (y.shape, y.dtype) == (x.shape, x.dtype)]
            if len(own := [n for n in alike if names[n] == name] or alike) == 1:
                found[name] = own[0]
        if found:
            yield side, found


def _capacity(decode: Step) -> int:
    inputs = decode.side.graph.inputs
    if not decode.cache:
        return decode.length
    if any(inputs[place].is_dynamic for place, _ in decode.cache):
        return _OPEN_CAPACITY
    lengths = {size for place, _ in decode.cache for size in inputs[place].shape}
    masked = [inputs[n].shape[-1] for n in decode.masks if inputs[n].shape[-1] in lengths]
    indexed = [count for n in decode.positions if (count := index_count(inputs[n]))]
    limits = [max(masked)] if masked else []
    return min(limits + [count + decode.length - 1 for count in indexed], default=_OPEN_CAPACITY)


def _holds_reals(tensor: Tensor) -> bool:
    return tensor.dtype.is_float or bool(tensor.quantization)


def _is_attention_mask(x: Tensor) -> bool:
    """For an input with no telling name: one row for each token, which all heads share."""
    return (x.rank == 4 and x.shape[:2] == (1, 1) and not x.dtype.is_integer) or is_mask(x)


def _mask(x: Tensor, shape: Shape, at: Array) -> Array:
    """Each token sees itself and those before it."""
    has_rows = len(shape) > 2 and shape[-2] == len(at)
    seen = np.arange(shape[-1]) <= (at[:, None] if has_rows else at[-1])
    if not x.dtype.is_float or len(shape) <= 2 or is_mask(x):
        return _spread(seen, shape, x)
    return _spread(np.where(seen, 0, _MASKED), shape, x)


def _spread(values: Array, shape: Shape, x: Tensor) -> Array:
    return np.broadcast_to(values, shape).astype(x.dtype.numpy, order="C")
