"""The gates' flags and exit status, and the settings that stand in for flags."""

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import click
from click.core import ParameterSource

from unseam.api.settings import find_settings, read_settings
from unseam.cli.output import GATE_FAILED
from unseam.errors import UnseamError
from unseam.gates.request import Gates, parse_share
from unseam.gates.result import GateReport
from unseam.report.gates_text import gate_lines
from unseam.report.wording import printable

_Command: TypeAlias = Callable[..., None]


def _share(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    share = None if text is None else parse_share(text)
    if text is not None and share is None:
        raise UnseamError(f"--fail-below-share is {text!r}; give a share, as 0.9 or 90%.")
    return share


_GATES = [
    click.option(
        "--require-whole/--no-require-whole",
        help="Exit with 1 unless every target takes the whole model, with no known hazard."
        " `fix` then makes it whole even where that is slower.",
    ),
    click.option(
        "--fail-above-partitions",
        type=int,
        metavar="N",
        help="Exit with 1 if a target splits a subgraph into more partitions.",
    ),
    click.option(
        "--fail-below-share",
        metavar="90%",
        callback=_share,
        help="Exit with 1 if a target takes less of the compute.",
    ),
    click.option(
        "--fail-on",
        multiple=True,
        metavar="hazard,flex",
        help="Exit with 1 on an op that a delegate takes and gets wrong, or on a Flex op.",
    ),
]
_BASELINE = [
    click.option(
        "--baseline", type=Path, metavar="FILE", help="Exit with 1 on anything worse than in FILE."
    ),
    click.option(
        "--update-baseline", is_flag=True, help="Write this run into the baseline instead."
    ),
]
_SETTINGS = [
    click.option(
        "--config",
        type=Path,
        metavar="FILE",
        help="Read [tool.unseam] from FILE.  [default: the nearest pyproject.toml]",
    ),
    click.option("--no-config", is_flag=True, help="Read no settings."),
]


def gated(*, baseline: bool) -> Callable[[_Command], _Command]:
    """Give a command the flags of the gates and the settings. It gets the argument `gates`."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(config: Path | None, no_config: bool, **arguments: Any) -> None:
            if config and no_config:
                raise UnseamError("--config and --no-config exclude each other.")
            if not no_config:
                arguments |= _from_settings(config, arguments)
            names = [field.name for field in fields(Gates) if field.name in arguments]
            gates = Gates(**{name: arguments.pop(name) for name in names})
            command(gates=gates if gates.flags else None, **arguments)

        decorated: _Command = run
        for option in reversed([*_GATES, *_BASELINE * baseline, *_SETTINGS]):
            decorated = option(decorated)
        return decorated

    return decorate


def _from_settings(config: Path | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """The settings that this command has an argument for, which no flag has given."""
    settings = read_settings(config) if config else find_settings()
    if settings is None:
        return {}
    source = click.get_current_context().get_parameter_source
    names = [
        name
        for name in settings.values
        if name in arguments and (arguments[name] == () or source(name) is ParameterSource.DEFAULT)
    ]
    values = {name: settings.get(name) for name in names}
    if names:
        keys = ", ".join(name.replace("_", "-") for name in names)
        click.echo(f"unseam: from {printable(str(settings.path))}: {keys}.", err=True)
    return values


def report_gates(report: GateReport | None) -> None:
    """On stderr, whatever the format on stdout."""
    for line in gate_lines(report) if report else ():
        click.echo(line, err=True)


def exit_on_gates(report: GateReport | None) -> None:
    if report and not report.passed:
        raise SystemExit(GATE_FAILED)
