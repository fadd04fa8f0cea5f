import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

from unseam.api import check as workflow
from unseam.api.check import CheckResult
from unseam.arguments.sources import check_destination, model_sources
from unseam.cli import options
from unseam.cli.gates import exit_on_gates, gated, report_gates
from unseam.cli.output import emit, fail_on_input, progress_bar
from unseam.errors import UnseamError
from unseam.report.as_json import as_json, plain_fields
from unseam.report.check_text import check_text
from unseam.report.fleet_text import fleet_text, is_fleet
from unseam.report.model_explorer import as_overlay


class _View(NamedTuple):
    verbose: bool
    width: int | None  # of the terminal, if the report goes to one


def _text(result: CheckResult, view: _View) -> str:
    if is_fleet(result) and not view.verbose:
        return fleet_text(result, view.width)
    return check_text(result, view.verbose)


def _markdown(result: CheckResult, view: _View) -> bytes:
    from unseam.report.check_markdown import check_markdown  # other formats start quicker without

    return check_markdown(result).encode()


def _sarif(result: CheckResult, view: _View) -> str:
    from unseam.report.sarif import as_sarif

    return as_sarif(result)


_FORMATS: dict[str, Callable[[CheckResult, _View], str | bytes]] = {
    "text": _text,
    "json": lambda result, view: as_json(**plain_fields(result)),
    "html": lambda result, view: result.to_html().encode(),
    "markdown": _markdown,
    "sarif": _sarif,
    "model-explorer": lambda result, view: as_overlay(result),
}


@click.command(short_help="Say which ops fall back, and why.")
@click.argument("models", nargs=-1, metavar="MODEL...")
@click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    help="A target to check for, the path of a target file, or `all`; repeat it for more."
    f"  [default: what --log is about, or {', '.join(workflow.DEFAULT_TARGETS)}]",
)
@click.option(
    "--max-partitions", type=int, metavar="N", help="Keep this many partitions; 0 keeps them all."
)
@click.option(
    "--device",
    metavar="NAME|PATH",
    help="The device profile to estimate speed for; `unseam targets` lists them.",
)
@click.option("--try-fixes", is_flag=True, help="Also show what `fix` would reach.")
@options.allow
@options.shape
@click.option("--live", is_flag=True, help="Also ask the real delegate, where it runs.")
@options.runner
@options.phone
@click.option(
    "--tool-python",
    metavar="PYTHON",
    envvar="UNSEAM_TOOL_PYTHON",
    help="The interpreter of another environment, which has the vendor's compiler for --live.",
)
@click.option(
    "--log", metavar="FILE", help="Compare with a logcat, Xcode or benchmark_model log of MODEL."
)
@click.option(
    "-j", "--jobs", default=0, metavar="N", help="Models to check at once.  [default: one a core]"
)
@gated(baseline=True)
@options.formats(*_FORMATS)
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write the report to a file.")
@options.verbose
def check(
    models: tuple[str, ...],
    targets: tuple[str, ...],
    shapes: tuple[str, ...],
    output_format: str,
    output: Path | None,
    verbose: bool,
    **arguments: Any,
) -> None:
    """Predict how each delegate splits each MODEL: which ops fall back, why, and at what cost.

    MODEL can be a folder, a .litertlm or a .task. Several models, or more than two targets, give
    one table. It needs no GPU. To say what is fixable it tries the rewrites, and writes nothing.
    """
    if not models:
        raise click.UsageError("Missing argument 'MODEL...'.")
    if output:
        files = [source for source in model_sources(models) if isinstance(source, Path)]
        others = [Path(path) for path in (*targets, arguments["log"], arguments["device"]) if path]
        check_destination(output, files + others)
        baseline = arguments["gates"] and arguments["gates"].baseline  # it may not exist yet
        if baseline and os.path.realpath(baseline) == os.path.realpath(output):
            raise UnseamError(f"{output} is the baseline; name another file for the report.")
    with progress_bar() as progress:
        pinned = options.parse_shapes(shapes)
        result = workflow.check(
            models, targets or None, shapes=pinned, progress=progress, **arguments
        )
    on_screen = output is None and sys.stdout.isatty()
    view = _View(verbose, shutil.get_terminal_size().columns if on_screen else None)
    emit(_FORMATS[output_format](result, view), output)
    report_gates(result.gates)
    if errors := [model.error for model in result.models if model.error]:
        fail_on_input(errors)
    exit_on_gates(result.gates)
