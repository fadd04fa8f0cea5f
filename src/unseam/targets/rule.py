"""Rules: small pure functions that say why a delegate would not run an op, or not run it right."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from unseam.ir import opset
from unseam.targets.releases import Release, release_named

RuleFunction: TypeAlias = Callable[..., Iterable[str]]


class Effect(StrEnum):
    """What follows when a rule finds something."""

    REFUSED = "refused"  # the op stays on the CPU
    UNKNOWN = "unknown"  # we cannot tell whether the delegate takes the op
    HAZARD = "hazard"  # if the op is delegated, its result is wrong
    RISK = "risk"  # if the op is delegated, it can go wrong: on some data in float16, or in a build
    BREAKS = "breaks"  # if the op is delegated, the model does not load
    FAILS = "fails"  # the model does not load, wherever the op is placed

    @property
    def is_refusal(self) -> bool:
        """What cannot be told is taken to stay on the CPU."""
        return self is Effect.REFUSED or self is Effect.UNKNOWN

    @property
    def needs_delegation(self) -> bool:
        """Whether it does no harm to an op that stays on the CPU."""
        return self in (Effect.HAZARD, Effect.RISK, Effect.BREAKS)


class Finding(NamedTuple):
    code: str
    message: str
    effect: Effect


class Example(NamedTuple):
    """Two graphs in the text form of `unseam.ir.text`. Tests put both to the real delegate.

    Where only some data shows the fault, `inputs` has numbers to repeat over each input.
    """

    target: str
    accepted: str
    refused: str
    inputs: Sequence[Sequence[float]] = ()


@dataclass(frozen=True)
class Rule:
    code: str
    title: str
    effect: Effect
    example: Example
    function: RuleFunction
    own_types: str | Iterable[str] | None = None  # if the target in whose package it lies has it
    since: Release | None = None
    until: Release | None = None  # the first that is free of it

    def holds_in(self, release: Release) -> bool:
        return (self.since or release) <= release and not (self.until and self.until <= release)

    @property
    def page(self) -> str:
        return inspect.cleandoc(self.function.__doc__ or "")

    @property
    def only_in_float16(self) -> bool:
        return self.code.startswith(("HALF", "HAZ190"))

    def on(
        self, op_types: str | Iterable[str] | None = None, /, *, unless: str = "", **limits: Any
    ) -> "Check":
        """This rule for some op types (by default, all but `unless`), with a target's limits."""
        chosen = opset.names(op_types) if isinstance(op_types, str) else op_types
        placed = "delegated" in inspect.signature(self.function).parameters
        types = None if chosen is None else frozenset(chosen)
        return Check(self, types, opset.names(unless), limits, placed)


@dataclass(frozen=True)
class Check:
    """A rule as one target applies it."""

    rule: Rule
    op_types: frozenset[str] | None
    exempt: frozenset[str]
    limits: dict[str, Any] = field(default_factory=dict)
    needs_placement: bool = False

    def covers(self, op_type: str) -> bool:
        return op_type not in self.exempt and (self.op_types is None or op_type in self.op_types)

    @cached_property
    def messages(self) -> RuleFunction:
        """The rule with its limits. It takes the op, and `delegated` if it needs placement."""
        return partial(self.rule.function, **self.limits) if self.limits else self.rule.function


RULES: dict[str, Rule] = {}


def rule(
    code: str,
    title: str,
    effect: Effect = Effect.REFUSED,
    *,
    on: str | Iterable[str] | None = None,
    since: str | None = None,
    until: str | None = None,
    example: Example,
) -> Callable[[RuleFunction], Rule]:
    """Declare a rule. The function yields one message per violation, and its docstring is its page.

    It takes the op, then the target's limits as keywords. It may look at the op's neighbours but
    must not walk the graph. If it has a parameter `delegated`, it gets the ops that the delegate
    runs. Ops with the same message are reported together, so a message names no tensor.

    With `on`, the target in whose package it lies applies it to those op types. A rule that is
    shared, or that takes limits, is listed in each target's table instead.

    `since` and `until` name the first release for which it holds, and the first for which it no
    longer does.

    A code's letters give the kind of cause, and rewrites select by them. Numbers below 100 are
    for rules that any target can use; each target has a hundred of its own.
    """

    def register(function: RuleFunction) -> Rule:
        if code in RULES:
            raise ValueError(f"two rules have the code {code}")
        releases = (release_named(each) if each else None for each in (since, until))
        RULES[code] = Rule(code, title, effect, example, function, on, *releases)
        return RULES[code]

    return register


def own_checks(package: str) -> list[Check]:
    """The rules with `on` in a target's modules, which are found by themselves. By code."""
    prefix = f"{package}."
    for module in pkgutil.walk_packages(getattr(import_module(package), "__path__", []), prefix):
        import_module(module.name)
    own = (r for _, r in sorted(RULES.items()) if f"{r.function.__module__}.".startswith(prefix))
    return [each.on(each.own_types) for each in own if each.own_types]
