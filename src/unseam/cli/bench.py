from pathlib import Path
from typing import Any

import click

from unseam.arguments.sources import check_destination, model_sources
from unseam.cli import benchmark_flags as typed
from unseam.cli import options
from unseam.cli.output import GATE_FAILED, emit, progress_bar
from unseam.errors import UnseamError
from unseam.report.as_json import as_json, plain_fields
from unseam.report.wording import printable


@click.command(cls=typed.BenchmarkCommand, short_help="Time models and bundles, and compare them.")
@click.argument("models", nargs=-1, metavar="MODEL_OR_BUNDLE...")
@click.option("--graph", "--model", multiple=True, metavar="FILE", help="A further model.")
@click.option(
    "-b",
    "--on",
    "--backend",
    "--backends",
    "backends",
    multiple=True,
    metavar="A,B",
    help="Back ends for .tflite files, of those that `unseam targets` lists.  [default: xnnpack]",
)
@click.option("--use_gpu", is_flag=True, help="The same as --on gpu: not the classic delegate.")
@click.option("--use_npu", is_flag=True, help="The same as --on npu.")
@click.option(
    "--use_xnnpack/--no-xnnpack", default=True, help="If false, the CPU uses LiteRT's own kernels."
)
@click.option("--external_delegate_path", metavar="FILE", help="A delegate library.")
@click.option("--external_delegate_options", metavar="K:V;K:V", help="Its options.")
@click.option(
    "--gpu_precision_loss_allowed/--gpu-fp32",
    default=None,
    help="Whether a GPU computes in float16.  [default: true; for a bundle, false]",
)
@click.option(
    "--gpu-precision", type=click.Choice(["auto", "fp16", "fp32"]), help="The same, by name."
)
@click.option(
    "--threads",
    "--num_threads",
    type=int,
    metavar="N",
    help="CPU threads; -1 is the default.  [default: 1, or the bundle's]",
)
@click.option(
    "--compare/--no-compare", default=True, help="Time a lone model with its delegate off."
)
@click.option("--signature", "--signature_to_run_for", metavar="KEY", help="[default: the first]")
@options.inputs
@click.option(
    "--shape", "shapes", multiple=True, metavar="[NAME=]1,16,16,3", help="A dynamic input's size."
)
@click.option("--input_layer", metavar="A,B", help="The inputs that the next flag is about.")
@click.option("--input_layer_shape", metavar="1,8:1,4", help="Their dynamic sizes.")
@click.option(
    "--input_layer_value_range",
    metavar="A,LOW,HIGH:...",
    help="For integer inputs; of real values, if they are quantised.",
)
@click.option("--input_layer_value_files", metavar="A:FILE,...", help="Raw bytes for inputs.")
@click.option(
    "--num_runs", "--runs", "runs", type=int, help="At least so many calls.  [default: 50]"
)
@click.option("--min_secs", "min_seconds", type=float, help="For at least so long.  [default: 1]")
@click.option(
    "--max_secs",
    "max_seconds",
    type=float,
    help="But no longer than this.  [default: 10; with --num_runs, 150]",
)
@click.option("--warmup_runs", "--warmup", type=int, help="Calls that do not count.  [default: 1]")
@click.option("--warmup_min_secs", "warmup_seconds", type=float, help="[default: 0.2]")
@click.option("--run_delay", "delay", type=float, help="Seconds to sleep after each call.")
@click.option("--run_frequency", "frequency", type=float, help="Calls a second.")
@click.option(
    "--enable_op_profiling",
    "--use_profiler",
    "--profile",
    "--per-op",
    "profile",
    is_flag=True,
    help="Time each partition and each op.",
)
@click.option(
    "--max_delegated_partitions",
    "--max-partitions",
    "caps",
    metavar="N",
    help="Keep only the N largest; 0 is the delegate's own cap. Several, as in 1,2,4, are swept.",
)
@click.option("--sweep", is_flag=True, help="Time the delegate under each partition cap.")
@click.option("--cores", metavar="0,1|4-7", help="Pin to these cores.")
@click.option("--load", default=0, metavar="N", help="Time again beside N busy processes.")
@click.option("--trace", metavar="FILE", help="Write a timeline for ui.perfetto.dev.")
@click.option("--require_full_delegation", is_flag=True, help="Exit with 1 unless it takes all.")
@options.runner
@options.phone
@options.formats("text", "json", "html")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write the report here."
)
@click.option("-v", "--verbose", is_flag=True, help="List every op and partition.")
def bench(
    models: tuple[str, ...],
    graph: tuple[str, ...],
    require_full_delegation: bool,
    output_format: str,
    output: Path | None,
    verbose: bool,
    **flags: Any,
) -> None:
    """Time .tflite files on stock LiteRT, and bundles on Unseam's runtime.

    One file is held against itself with the delegate off, and several against the first. The flags
    of LiteRT's benchmark_model work as they are typed there: a switch also takes =true or =false,
    and - and _ are the same. Those that ask for what is done anyway have no effect, such as
    --report_peak_memory_footprint, --benchmark_name and --output_prefix. Those that cannot work
    here give an error that says why, unless they are false: --use_nnapi, --use_hexagon,
    --use_coreml, --allow_fp16 and others.
    """
    from unseam.api import bench as workflow
    from unseam.report.bench_text import bench_text  # `check` starts quicker without them

    if not (files := [*graph, *models]):
        raise UnseamError("no model was given; name one, or use --graph=FILE.")
    arguments = bench_arguments(flags)
    if output:
        _check_output(output, files, arguments)
    with progress_bar() as progress:
        result = workflow.bench(files, progress=progress, **arguments)
    if output_format == "html":
        emit(result.to_html().encode(), output)
    elif output_format == "json":
        emit(as_json(**plain_fields(result)), output)
    else:
        emit(bench_text(result, verbose), output)
    if output or output_format != "text":
        for warning in result.warnings:
            click.echo(f"unseam: warning: {printable(warning)}", err=True)
    wanted = arguments["backends"], arguments["adb"] is not None
    if require_full_delegation and (short := workflow.not_whole(result, *wanted)):
        click.echo(f"unseam: not wholly delegated: {printable(', '.join(short))}.", err=True)
        raise SystemExit(GATE_FAILED)


def bench_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """From the command's flags to the keywords of `unseam.bench`."""
    return _engines(flags) | _inputs(flags) | _caps(flags) | _counts(flags)


def _engines(flags: dict[str, Any]) -> dict[str, Any]:
    backends = [*flags["backends"], *["gpu"] * flags["use_gpu"], *["npu"] * flags["use_npu"]]
    if library := flags["external_delegate_path"]:
        backends.append(f"delegate:{library}")
    settings = typed.delegate_options(flags["external_delegate_options"])
    if (lossy := flags["gpu_precision_loss_allowed"]) is not None:
        settings["precision"] = "fp16" if lossy else "fp32"
    if flags["gpu_precision"] in ("fp16", "fp32"):
        settings["precision"] = flags["gpu_precision"]
    passed = {name: flags[name] for name in ("use_xnnpack", "compare", "profile", "trace", "load")}
    passed |= {name: flags[name] for name in ("runner", "adb", "benchmark_model")}
    return {"backends": backends, "options": settings, **passed}


def _inputs(flags: dict[str, Any]) -> dict[str, Any]:
    raw = flags["input_layer_value_files"]
    if raw and flags["inputs"]:
        raise UnseamError("--inputs and --input_layer_value_files exclude each other.")
    layers = typed.layer_shapes(flags["input_layer"], flags["input_layer_shape"])
    return {
        "signature": flags["signature"] or None,
        "inputs": typed.layer_files(raw) if raw else flags["inputs"],
        "shapes": options.parse_shapes(flags["shapes"]) | layers,
        "ranges": typed.layer_ranges(flags["input_layer_value_range"]),
    }


def _caps(flags: dict[str, Any]) -> dict[str, Any]:
    text = flags["caps"]
    caps = [] if text in (None, "-1") else typed.numbers("--max_delegated_partitions", text)
    if len(caps) > 1:
        return {"sweep": caps}
    return {"sweep": flags["sweep"], "max_partitions": caps[0] if caps else None}


def _counts(flags: dict[str, Any]) -> dict[str, Any]:
    """In benchmark_model, -1 switches a thing off, and leaves the threads to LiteRT."""
    times = ("min_seconds", "warmup_seconds", "warmup_runs", "delay", "frequency")
    given = {name: 0 if flags[name] == -1 else flags[name] for name in times}
    given |= {name: flags[name] for name in ("runs", "max_seconds")}
    given["threads"] = None if flags["threads"] in (-1, 0) else flags["threads"]
    given["cores"] = None if flags["cores"] is None else typed.numbers("--cores", flags["cores"])
    return {name: value for name, value in given.items() if value is not None}


def _check_output(output: Path, files: list[str], arguments: dict[str, Any]) -> None:
    from unseam.benchmark.case import Feed

    models = [each for each in model_sources(files) if isinstance(each, Path)]
    check_destination(output, [*models, *Feed(inputs=arguments["inputs"]).files])
    if arguments["trace"] and Path(arguments["trace"]).resolve() == output.resolve():
        raise UnseamError("the report and the trace need a file each.")
