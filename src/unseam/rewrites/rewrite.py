"""What a rewrite is, and how to declare one."""

import inspect
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

from unseam.execute import LiteRT
from unseam.ir import Buffer, Builder, Graph, Model, Op, Shape, Tensor, opset
from unseam.ir.ranges import Extent
from unseam.ir.runtime_versions import Version
from unseam.profiles.fleet import Fleet
from unseam.targets import Finding, Target
from unseam.targets.catalogue import xnnpack_beside

T = TypeVar("T")

OPT_INS = {
    "io": "a narrower type or lower rank for an input or output, or a name for a repeated one",
    "static-shapes": "pinning dynamic dimensions",
    "stateless": "starting recurrent ops from zero state at every call",
    "explicit-state": "turning recurrent state into further inputs and outputs",
    "approximate": "swapping in a near function",
}

MODEST_INPUT = 2**20
"""What `--allow io` takes an integer input not to exceed. Ids, masks and counts do not."""

TIDYING = 20
"""Rewrites of a lower order than this also run on the neighbours of a patch, within its attempt."""


class Exactness(StrEnum):
    EXACT = "exact"  # only moves data or folds constants: bit-identical
    ROUNDING = "rounding"  # the same real function: float rounding, or one quantisation step
    APPROXIMATE = "approximate"  # a different function
    FIRST_CALL = "first call only"  # state is dropped: later calls give other answers


class NotApplicable(Exception):
    """A rewrite does not fit this op. The message tells the user why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise NotApplicable(reason)


def need(value: T | None, reason: str) -> T:
    """`value`, without which the rewrite does not apply."""
    if value is None:
        raise NotApplicable(reason)
    return value


def constant_ints(tensor: Tensor, role: str) -> list[int]:
    return need(tensor.ints(), f"the {role} is computed at run time")


def produced_by(tensor: Tensor, *op_types: str) -> Op:
    """The op that makes `tensor`, which must be of one of these types."""
    if tensor.producer is None or tensor.producer.type not in op_types:
        raise NotApplicable(f"it does not follow {' or '.join(op_types)}")
    return tensor.producer


LeftBehind: TypeAlias = Mapping[Target, Container[Op]]
"""Ops that a partitioner left on the CPU. Rules take any other op to be delegated."""


@dataclass(frozen=True)
class Context:
    """What the user asked for, and the means to evaluate constants."""

    targets: Sequence[Target]
    litert: LiteRT
    allow: frozenset[str] = frozenset()
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # by input name
    fleet: Fleet = field(default_factory=Fleet)
    runtime: Version | None = None  # only the cure of a fault may bring in a newer op
    shared_buffers: frozenset[Buffer] = frozenset()  # held by several tensors, in any graphs
    left_behind: LeftBehind = field(default_factory=dict)
    callees: frozenset[Graph] = frozenset()  # the graphs that ops call
    before_steps: set[Tensor] = field(default_factory=set)  # whose last bit counts; see `ir.steps`
    extents: dict[Tensor, Extent] = field(default_factory=dict)  # measured, if float16 matters
    growth: dict[object, int] = field(default_factory=dict)  # bytes, by the op that was folded

    @cached_property
    def xnnpack(self) -> Target:
        return xnnpack_beside(self.targets)

    @property
    def may_use_float16(self) -> bool:
        """On any accelerator, since NNAPI's drivers and chips that users describe can too."""
        return not all(target.on_cpu for target in self.targets)

    def findings(self, op: Op) -> list[Finding]:
        return [finding for target in self.targets for finding in target.findings(op)]

    def finds(self, op: Op, code: str) -> bool:
        """On a target that has a kernel for the op: elsewhere, the finding is moot."""
        return any(not each.lacks(op.type) and each.finds(op, code) for each in self.targets)


class Example(NamedTuple):
    """A graph in the text form of `unseam.ir.text`. Tests fix it and put it to the delegate."""

    target: str
    graph: str
    whole: bool = True  # whether the delegate takes every op afterwards, or just one partition


OpFunction: TypeAlias = Callable[[Op, Builder, Context], Tensor | Sequence[Tensor]]
ModelFunction: TypeAlias = Callable[[Model, Context], list[str]]


@dataclass(frozen=True)
class Rewrite:
    name: str
    exactness: Exactness
    op_types: frozenset[str] | None
    clears: tuple[str, ...]
    examples: Sequence[Example]
    function: Callable[..., Any]
    whole_model: bool = False
    early: bool = False
    late: bool = False
    opt_in: str | None = None
    always: bool = False
    dynamic: bool = False
    order: int = 50
    together: Callable[[Op], Sequence[Op]] | None = None
    enables: Callable[[Op], bool] | None = None
    custom_ops: Container[str] | None = None  # of all the CUSTOM ops, the ones that it knows
    exact_if: Callable[[Op], bool] | None = None

    @property
    def page(self) -> str:
        return inspect.cleandoc(self.function.__doc__ or "")

    @property
    def summary(self) -> str:
        return " ".join(self.page.split("\n\n")[0].split())

    @property
    def is_guard(self) -> bool:
        """Whether it is there to cure what float16 breaks."""
        return bool(self.clears) and self.clears[0].startswith(("HALF", "HAZ190"))

    def exactness_on(self, op: Op) -> Exactness:
        return Exactness.EXACT if self.exact_if and self.exact_if(op) else self.exactness

    def covers(self, op_type: str) -> bool:
        return self.op_types is None or op_type in self.op_types

    def knows(self, op: Op) -> bool:
        return self.covers(op.type) and (self.custom_ops is None or op.label in self.custom_ops)

    def names(self, code: str) -> bool:
        return code.startswith(self.clears)


REGISTRY: dict[str, Rewrite] = {}


def _register(
    name: str,
    exactness: Exactness,
    on: str | Iterable[str] | None,
    clears: str,
    examples: Sequence[Example],
    **traits: Any,
) -> Callable[[Callable[..., Any]], Rewrite]:
    types = opset.names(on) if isinstance(on, str) else None if on is None else frozenset(on)

    def register(function: Callable[..., Any]) -> Rewrite:
        if name in REGISTRY:
            raise ValueError(f"two rewrites have the name {name}")
        codes = tuple(clears.split())
        REGISTRY[name] = Rewrite(name, exactness, types, codes, examples, function, **traits)
        return REGISTRY[name]

    return register


def rewrite(
    name: str,
    exactness: Exactness,
    *,
    on: str | Iterable[str] | None,
    examples: Sequence[Example],
    clears: str = "",
    always: bool = False,
    opt_in: str | None = None,
    dynamic: bool = False,
    order: int = 50,
    together: Callable[[Op], Sequence[Op]] | None = None,
    custom_ops: Container[str] | None = None,
    early: bool = False,
    enables: Callable[[Op], bool] | None = None,
    exact_if: Callable[[Op], bool] | None = None,
) -> Callable[[OpFunction], Rewrite]:
    """Declare a rewrite of one op. Its docstring is its page.

    The function builds ops and returns the tensors that replace the op's outputs, or raises
    `NotApplicable`. It changes nothing itself. To replace a pattern, root it at the last op: those
    before it go once nothing reads them. What it builds is rewritten in turn, so it need not be
    in any target's vocabulary.

    It is tried where a finding's code starts with a word of `clears`. With no `clears`, or with
    `always`, it is tried on every op of the types in `on`. Either way it is kept only if it pays.
    It sees tensors of dynamic shape only if `dynamic`; see `any_batch`. A lower `order` goes first.
    If it pays only when other ops get it too, `together` lists those: all are kept, or none.
    An `early` one also gets a pass of its own, before others can replace the start of its pattern.
    Where `enables` holds of the op, it need not pay by itself, as it lets later ops be rewritten.
    `custom_ops` narrows a rewrite of CUSTOM to the ops of those names.
    Where `exact_if` holds of the op, a rewrite that can round gives the same bits. Only then may it
    change plain arithmetic that ends in a step.
    """
    traits = {"always": always or not clears, "opt_in": opt_in, "dynamic": dynamic, "order": order}
    scope = {"together": together, "custom_ops": custom_ops, "early": early, "enables": enables}
    return _register(name, exactness, on, clears, examples, exact_if=exact_if, **traits, **scope)


def model_rewrite(
    name: str,
    exactness: Exactness,
    *,
    examples: Sequence[Example],
    clears: str,
    on: str | Iterable[str] | None = None,
    opt_in: str | None = None,
    order: int = 50,
    custom_ops: Container[str] | None = None,
    late: bool = False,
) -> Callable[[ModelFunction], Rewrite]:
    """Declare a rewrite that no single op's patch can express, such as one of the interface.

    The function edits the model in place and returns a sentence for each change: none if there was
    nothing to do. It runs before the op rewrites and again after them, and is verified end to end.
    A `late` one runs only after them, on a graph that they have tidied.
    """
    traits = {"whole_model": True, "opt_in": opt_in, "order": order, "custom_ops": custom_ops}
    return _register(name, exactness, on, clears, examples, late=late, **traits)
