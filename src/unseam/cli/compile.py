from typing import Any

import click

from unseam.cli import options
from unseam.cli.output import emit, progress_bar
from unseam.cli.planning import planning_arguments, planning_flags
from unseam.report.as_json import as_json, plain_fields


@click.command(short_help="Find the cheapest placement over several back ends; write a bundle.")
@click.argument("model")
@click.option("-o", "--output", metavar="BUNDLE", help="[default: NAME.unseam beside MODEL]")
@planning_flags
@options.verbose
@options.output_format
def compile(
    model: str, output: str | None, verbose: bool, output_format: str, **flags: Any
) -> None:
    """Plan MODEL over the back ends, and write the plan and its partitions as one bundle.

    The candidates are the model as given and after `fix`: whole on each back end, and split by a
    solver. Each is checked against stock LiteRT and timed on this machine.
    """
    from unseam.api import compile as workflow
    from unseam.report.plan_text import compile_text  # `check` starts quicker without them

    with progress_bar() as progress:
        result = workflow.compile(model, output, progress=progress, **planning_arguments(flags))
    is_json = output_format == "json"
    emit(as_json(**plain_fields(result)) if is_json else compile_text(result, verbose))
