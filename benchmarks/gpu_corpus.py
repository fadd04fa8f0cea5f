"""How many models the real GPU delegate runs wholly and rightly, before and after `unseam fix`.

    python benchmarks/gpu_corpus.py [FOLDER] [--allow A,B]

Right means in float32 and float16. Models that stock LiteRT does not run on the CPU are left out.
"""

import tempfile
from pathlib import Path

import click
from corpus import MODELS, manifest_shapes

import unseam
from unseam.execute import LiteRT
from unseam.rewrites import all_rewrites
from unseam.tflite import read_model


def miss(result: unseam.FixResult, may_heal: bool) -> str | None:
    """Why the file that `fix` wrote is not whole and right, if it is not."""
    if not result.verification.passed:
        return f"not written: {' '.join(result.warnings)}"
    if result.verification.healed and not may_heal:  # `fix` heals even with every rewrite skipped
        faults = {f"{'+'.join(each.ops)} ({each.fault})" for each in result.verification.healed}
        return f"wrong: {', '.join(sorted(faults))}"
    on_gpu = [each for each in result.verification.measurements if each.engine == "gpu"]
    left = {f"{op.type} ({why.code})" for why in result.targets["gpu"].left for op in why.ops}
    if not on_gpu or any(each.outcome != "whole" for each in on_gpu):
        return f"{'split' if on_gpu else 'did not run'}: {', '.join(sorted(left))}"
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
                result = unseam.fix(path, "gpu", output, allow=allow, shapes=shapes, skip=skip)
                misses[path.stem] = miss(result, may_heal=not originals)
                click.echo(f"{path.stem}: {misses[path.stem] or 'whole and right'}")
        count = sum(why is None for why in misses.values())
        click.echo(f"\n{count} of {len(misses)} are whole and right on {litert.gpu}.")


if __name__ == "__main__":
    main()
