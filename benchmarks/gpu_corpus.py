"""How many models the real GPU delegate runs wholly and rightly, before and after `unseam fix`.

    python benchmarks/gpu_corpus.py [FOLDER] [--allow A,B]

Models that stock LiteRT does not run on the CPU are left out.
"""

import tempfile
from pathlib import Path

import click
from corpus import MODELS, manifest_shapes

import unseam
from unseam.execute import LiteRT
from unseam.rewrites import all_rewrites
from unseam.tflite import read_model


def miss(result: unseam.FixResult) -> str | None:
    """Why the file that `fix` wrote is not whole and right, if it is not."""
    on_gpu = [each for each in result.verification.measurements if each.engine == "gpu"]
    left = {f"{op.type} ({why.code})" for why in result.targets["gpu"].left for op in why.ops}
    if not on_gpu or any(each.outcome != "whole" for each in on_gpu):
        return f"{'split' if on_gpu else 'does not load'}: {', '.join(sorted(left))}"
    if result.warnings or any(each.judged_before for each in result.verification.measurements):
        return "whole, but its answers differ from the CPU's"
    return None


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path), default=MODELS)
@click.option("--allow", default="", metavar="A,B")
@click.option("--originals", is_flag=True, help="Apply no rewrite.")
def main(folder: Path, allow: str, originals: bool) -> None:
    skip = [rewrite.name for rewrite in all_rewrites() if originals]
    misses: dict[str, str | None] = {}
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        if not litert.gpu:
            raise click.UsageError("the GPU accelerator finds no driver; see software-gpu.sh.")
        for path in sorted(folder.glob("*.tflite")):
            model = read_model(path)
            if not litert.observe(model, "xnnpack").failure:
                shapes = manifest_shapes(path, model) if "static-shapes" in allow else {}
                output = Path(scratch) / path.name
                misses[path.stem] = miss(
                    unseam.fix(path, "gpu", output, allow=allow, shapes=shapes, skip=skip)
                )
                click.echo(f"{path.stem}: {misses[path.stem] or 'whole and right'}")
        count = sum(why is None for why in misses.values())
        click.echo(f"\n{count} of {len(misses)} are whole and right on {litert.gpu}.")


if __name__ == "__main__":
    main()
