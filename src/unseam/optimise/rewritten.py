"""What the driver hands back."""

from dataclasses import dataclass, field

from unseam.errors import UnseamError
from unseam.ir import Model, Op, Origin
from unseam.optimise.patch import Patch
from unseam.rewrites.rewrite import Rewrite

Site = tuple[str, frozenset[Origin]]  # a rewrite's name, and the op that it was tried on
NEEDS_OPT_IN = "it needs --allow"


@dataclass
class Rewritten:
    model: Model
    patches: list[Patch] = field(default_factory=list)
    model_changes: list[tuple[Rewrite, str]] = field(default_factory=list)
    dead_ops: int = 0
    declined: dict[Op, dict[str, str]] = field(default_factory=dict)  # why not, by rewrite
    withheld: dict[str, str] = field(default_factory=dict)  # why a rewrite was never tried
    unpaid: set[str] = field(default_factory=set)  # declined somewhere by the estimate alone
    too_new: set[str] = field(default_factory=set)  # declined somewhere for the runtime it needs
    own: frozenset[Op] = frozenset()  # the ops that the model came with
    freed: set[Origin] = field(default_factory=set)  # rewritten only because they were refused
    guards: list[str] = field(default_factory=list)  # inputs that now refuse other sizes

    @property
    def applied(self) -> list[Rewrite]:
        used = [patch.rewrite for patch in self.patches] + [r for r, _ in self.model_changes]
        return list({rewrite.name: rewrite for rewrite in used}.values())


class RewriteBug(Exception):
    """A rewrite raised what none should. The model is half edited, so start again without it."""

    def __init__(self, name: str, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.name = name


def blamed_on(rewrite: Rewrite, error: Exception) -> Exception:
    """The exception to raise for one that escaped from a rewrite."""
    passes = isinstance(error, RewriteBug | UnseamError | MemoryError)
    return error if passes else RewriteBug(rewrite.name, error)
