"""How many models the real GPU delegate runs wholly and rightly, before and after `unseam fix`.

    python benchmarks/gpu_corpus.py [FOLDER] [--allow A,B] [--signature KEY]

Right means in float32 and float16. A detector counts if only its suppression of boxes is on the
CPU. Models that stock LiteRT does not run on the CPU are left out, unless they have the signature
that is named, or the manifest gives their shapes.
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
    wanted = "partial" if result.targets["gpu"].after.whole_but_for_suppression else "whole"
    if not on_gpu or any(each.outcome != wanted for each in on_gpu):
        return f"{'split' if on_gpu else 'did not run'}: {', '.join(sorted(left))}"
    return None


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path), default=MODELS)
@click.option("--allow", default="", metavar="A,B")
@click.option("--signature", metavar="KEY", help="Keep only this one, where a model has it.")
@click.option("--originals", is_flag=True, help="Apply no rewrite.")
def main(folder: Path, allow: str, signature: str | None, originals: bool) -> None:
    skip = [rewrite.name for rewrite in all_rewrites() if originals]
    misses: dict[str, str | None] = {}
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        if not litert.gpu:
            raise click.UsageError("the GPU accelerator finds no driver; see software-gpu.sh.")
        for path in sorted(folder.glob("*.tflite")):
            model = read_model(path)
            shapes = manifest_shapes(path, model)
            kept = [each.key for each in model.signatures if each.key == signature]
            if shapes or kept or not litert.observe(model, "xnnpack").failure:
                output = Path(scratch) / path.name
                result = unseam.fix(
                    path, "gpu", output, allow=allow, shapes=shapes, signatures=kept, skip=skip
                )
                misses[path.stem] = miss(result, may_heal=not originals)
                tail = (
                    " but for suppression" * result.targets["gpu"].after.whole_but_for_suppression
                )
                click.echo(f"{path.stem}: {misses[path.stem] or f'right, and whole{tail}'}")
        count = sum(why is None for why in misses.values())
        click.echo(f"\n{count} of {len(misses)} are whole and right on {litert.gpu}.")


if __name__ == "__main__":
    main()
