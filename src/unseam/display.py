"""Lets a result show itself as a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar


class Member(NamedTuple):
    """A model in a container."""

    file: Path | bytes
    name: str


OneModel: TypeAlias = Path | bytes | Member


class Provenance(NamedTuple):
    """Where a page finds the graphs, which results do not hold."""

    models: Sequence[OneModel] = ()
    targets: Sequence[str] = ()  # names, or paths of target files


class Displayable:
    # A slot, and not a field, so that JSON, `asdict`, `repr` and `==` never see it.
    __slots__ = ("_provenance",)

    def to_html(self) -> str:
        """The page that `--format html` writes. Save it as UTF-8."""
        from unseam.report.html import page  # the one import of a higher layer

        return page(self)

    def _repr_html_(self) -> str:
        """The page has an origin of its own there, so it and the notebook leave each other be."""
        from html import escape

        page = escape(self.to_html())
        return (
            f'<iframe title="Unseam report" sandbox="allow-scripts" srcdoc="{page}"'
            ' style="width: 100%; height: 48rem; border: 0; resize: vertical"></iframe>'
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy does not carry a model's bytes along; its page goes by the paths in its fields."""
        return vars(self)


_Result = TypeVar("_Result", bound=Displayable)


def made_from(result: _Result, models: Sequence[OneModel], targets: Sequence[str] = ()) -> _Result:
    object.__setattr__(result, "_provenance", Provenance(list(map(_anchored, models)), targets))
    return result


def _anchored(model: OneModel) -> OneModel:
    if isinstance(model, Member) and isinstance(model.file, Path):
        return Member(model.file.absolute(), model.name)
    return model.absolute() if isinstance(model, Path) else model


def provenance(result: Displayable) -> Provenance:
    return getattr(result, "_provenance", Provenance())
