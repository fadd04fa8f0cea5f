"""Lets a result show itself as a page, though the reports are layers above the workflows.

The package's root, which is above both, says who draws the page.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar


class Provenance(NamedTuple):
    """Where a page finds the graphs, which results do not hold."""

    models: Sequence[Path | bytes] = ()
    targets: Sequence[str] = ()  # names, or paths of target files


class Displayable:
    # A slot, and not a field, so that JSON, `asdict`, `repr` and `==` never see it.
    __slots__ = ("_provenance",)

    draw: ClassVar[Callable[[Any, bool], str]]  # takes a result, and whether it is for a notebook

    def to_html(self) -> str:
        """The page that `--format html` writes. Save it as UTF-8."""
        return Displayable.draw(self, False)

    def _repr_html_(self) -> str:
        return Displayable.draw(self, True)

    def __getstate__(self) -> dict[str, Any]:
        """A copy does not carry a model's bytes along; its page goes by the paths in its fields."""
        return vars(self)


_Result = TypeVar("_Result", bound=Displayable)


def made_from(
    result: _Result, models: Sequence[Path | bytes], targets: Sequence[str] = ()
) -> _Result:
    anchored = [each.absolute() if isinstance(each, Path) else each for each in models]
    object.__setattr__(result, "_provenance", Provenance(anchored, targets))
    return result


def provenance(result: Displayable) -> Provenance:
    return getattr(result, "_provenance", Provenance())
