"""A target: what one delegate accepts, and which of the accepted ops it then keeps."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, NamedTuple

from unseam.ir import DType, Model, Op
from unseam.ir.open_size import declared_op
from unseam.ir.runtime_versions import Version
from unseam.ir.validate import OPERAND_ERRORS
from unseam.targets.common import newer_than_runtime
from unseam.targets.compiled import Compiled, compiled_by, foreign
from unseam.targets.releases import NEWEST, Release
from unseam.targets.rule import Check, Effect, Finding

MALFORMED = "LOAD001"
NO_KERNEL = "OP001"
_IN_LM = "in_litert_lm"


class Choice(NamedTuple):
    """What a delegate knows about one subgraph when it chooses its ops."""

    ops: list[Op]
    accepted: set[Op]
    split: Callable[[Container[Op]], list[list[Op]]]  # LiteRT's partitions of any set of ops
    max_partitions: int | None


class OnChip(NamedTuple):
    """An accelerator's own memory. What it does not hold is fetched from outside at each call."""

    bytes: int
    holds: Literal["weights", "activations"]


def keep_largest(choice: Choice) -> set[Op]:
    """LiteRT's usual policy: the partitions with the most ops, the earlier one on a tie."""
    partitions = sorted(choice.split(choice.accepted), key=len, reverse=True)
    return {op for partition in partitions[: choice.max_partitions] for op in partition}


class _Everything:
    def __contains__(self, _: object) -> bool:
        return True


EVERYTHING: Container[Op] = _Everything()


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    title: str
    upstream: str  # the version that the rules reflect
    evidence: str  # how we know that they do
    checks: Sequence[Check]
    max_partitions: int | None  # None keeps them all
    on_cpu: bool  # runs on the CPU and shares its memory, so a seam moves nothing
    engine: Literal["xnnpack", "gpu"] | None = None  # the back end that is the real delegate
    tool: str | None = None  # or else the vendor's compiler, a module of `execute.vendors`
    choose: Callable[[Choice], set[Op]] = keep_largest
    is_delegate: bool = False  # LiteRT offers it the graph on the device; no compiler runs first
    in_file_order: bool = False  # a partition is a run of neighbours in the file's list of ops
    integers: tuple[DType, ...] = ()  # if it takes no floats: its activation types, the best first
    compiled: Compiled | None = None  # what the target's own tool leaves of a model
    on_chip: OnChip | None = None  # a device profile can give another size
    source: str | None = None  # what `-t` takes for a declared target: its path or entry point
    keeps: str = ""  # the policy in words, where it is more than a cap on the largest partitions
    note: str = ""  # what every user of the target should be told
    if_split: str = ""  # and what, if some op is left to the CPU
    sound_in_litert_lm: Container[str] = ()  # faults that its build lacks, and so only risks
    release: Release = NEWEST  # of the runtime, for the rules that hold only in some
    # Any runtime that has the target loads ops this new. None if no runtime reads their versions.
    least_runtime: Version | None = ()
    _by_type: dict[str, list[Check]] = field(default_factory=dict, init=False, repr=False)

    @property
    def uses_float16(self) -> bool:
        """Whether it computes a float32 model in float16."""
        return any(check.rule.only_in_float16 for check in self.checks)

    @cache  # noqa: B019 - targets live as long as the process
    def in_float32(self) -> "Target":
        """The same target, for an app that makes it compute in float32."""
        checks = [check for check in self.checks if not check.rule.only_in_float16]
        return replace(self, checks=checks) if self.uses_float16 else self

    @cache  # noqa: B019
    def in_litert_lm(self) -> "Target":
        """The same target, as LiteRT-LM builds it and sets it up. Rules that differ there ask."""
        checks = [
            replace(each, limits=each.limits | {_IN_LM: True}) if _IN_LM in each.limits else each
            for each in self.checks
        ]
        checks = [
            replace(each, rule=replace(each.rule, effect=Effect.RISK))
            if each.rule.code in self.sound_in_litert_lm
            else each
            for each in checks
        ]
        return self if checks == list(self.checks) else replace(self, checks=checks)

    def for_client_of(self, model: Model) -> "Target":
        return self.in_litert_lm() if model.is_for_litert_lm else self

    @cache  # noqa: B019
    def in_release(self, release: Release) -> "Target":
        """The same target, for an app that ships this release of the runtime."""
        return replace(
            self,
            upstream=release.title,
            checks=[*self.checks, newer_than_runtime.on(release=release)],
            release=release,
            least_runtime=release.ops,
        )

    def checks_for(self, op_type: str) -> list[Check]:
        if op_type not in self._by_type:
            self._by_type[op_type] = [
                check
                for check in self.checks
                if check.covers(op_type) and check.rule.holds_in(self.release)
            ]
        return self._by_type[op_type]

    def lacks(self, op_type: str) -> bool:
        """Whether the delegate has no kernel for a builtin op, whatever its operands."""
        return any(check.rule.code == NO_KERNEL for check in self.checks_for(op_type))

    def findings(self, op: Op, delegated: Container[Op] = EVERYTHING) -> list[Finding]:
        """Every reason, not the first. By default, as if all the op's neighbours were delegated."""
        if self.has_compiled(op):
            return []
        found = _findings(self.checks_for(op.type), declared_op(op), delegated)
        if op.custom_code and found and (tool := compiled_by(op)):
            return foreign(tool)
        return found

    def finds(self, op: Op, code: str) -> bool:
        checks = [check for check in self.checks_for(op.type) if check.rule.code == code]
        found = _findings(checks, declared_op(op), EVERYTHING) if checks else ()
        return any(finding.code == code for finding in found)

    def has_compiled(self, op: Op) -> bool:
        """Whether the op is the work of the target's own tool, and so beyond every rule."""
        return self.compiled is not None and op.custom_code == self.compiled.op

    def as_placed(
        self, ops: Sequence[Op], findings: Mapping[Op, list[Finding]], delegated: Container[Op]
    ) -> dict[Op, list[Finding]]:
        """`findings`, with those that depend on placement made again for the real one."""
        codes = {check.rule.code for check in self.checks if check.needs_placement}
        checks = {
            op_type: [check for check in self.checks_for(op_type) if check.rule.code in codes]
            for op_type in {op.type for op in ops}
        }
        placed = {}
        for op in ops:
            found = _findings(checks[op.type], op, delegated)
            if op in findings:
                kept = [each for each in findings[op] if each.code not in codes]
                found = list(dict.fromkeys(kept + found))
            if found:
                placed[op] = found
        return placed


def _findings(checks: Sequence[Check], op: Op, delegated: Container[Op]) -> list[Finding]:
    found: list[Finding] = []
    for check in checks:
        try:
            messages = check.messages
            for message in (
                messages(op, delegated=delegated) if check.needs_placement else messages(op)
            ):
                found.append(Finding(check.rule.code, message, check.rule.effect))
        except OPERAND_ERRORS:
            # Rules take an op's operands to make sense, as LiteRT's own kernels demand.
            found.append(Finding(MALFORMED, "its operands do not fit the op", Effect.FAILS))
    return list(dict.fromkeys(found)) if len(found) > 1 else found
