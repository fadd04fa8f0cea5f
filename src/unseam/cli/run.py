from typing import Any

import click

from unseam.cli import options
from unseam.cli.output import emit
from unseam.cli.planning import planning_arguments, planning_flags
from unseam.report.as_json import as_json, plain_fields


@click.command(short_help="Run a model or a bundle, and tell where each part ran.")
@click.argument("model", metavar="MODEL_OR_BUNDLE")
@options.inputs
@click.option("-o", "--output", metavar="FILE", help="Write the outputs to an .npz or .npy file.")
@click.option("--signature", metavar="KEY", help="[default: the model's first]")
@click.option("--strict", is_flag=True, help="Fail where a part would fall back.")
@click.option("--self-test", is_flag=True, help="First compare each accelerated part with the CPU.")
@click.option("--policy", metavar="FILE", help="Rules that enable or kill back ends.")
@planning_flags
@options.output_format
def run(
    model: str, inputs: str | None, output: str | None, output_format: str, **flags: Any
) -> None:
    """Run a bundle by its plan, or plan a .tflite model as `compile` does and run it."""
    from unseam.api import run as workflow
    from unseam.report.plan_text import run_text  # `check` starts quicker without them
    from unseam.report.run_summary import summarise_run

    summary = summarise_run(workflow.run(model, inputs, output, **planning_arguments(flags)))
    emit(as_json(**plain_fields(summary)) if output_format == "json" else run_text(summary))
