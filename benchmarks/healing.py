"""What `fix` makes of the examples of the GPU's hazards and crashes, with those rules off.

    python benchmarks/healing.py [CODE...]

So each fault is one that no rule knows, and only the real delegate can show it. A result is right
if stock LiteRT gives the original's CPU answers on the GPU, on inputs that `fix` never saw.
"""

from collections import Counter
from dataclasses import replace

import click
import numpy as np

from unseam.compare.inputs import draw_inputs
from unseam.compare.judge import Tolerance
from unseam.execute import LiteRT, Sample
from unseam.ir import Array, Graph, Model, Tensor
from unseam.ir.text import parse
from unseam.optimise.request import Request
from unseam.optimise.search import Search
from unseam.optimise.verifier import Verifier
from unseam.targets import TARGETS, Effect
from unseam.targets.rule import Rule

_WRONG = (Effect.HAZARD, Effect.RISK, Effect.BREAKS)


def unseen_inputs(rule: Rule, graph: Graph) -> list[Sample]:
    """With the rule's own, where only some data shows its fault."""
    samples = [draw_inputs(graph, seed) for seed in range(1000, 1003)]
    if rule.example.inputs:
        sides = zip(rule.example.inputs, graph.inputs, strict=True)
        samples.append([np.resize(np.array(v, x.dtype.numpy), x.shape) for v, x in sides])
    return samples


def agrees(want: Array, got: Array, tensor: Tensor, limit: float) -> bool:
    if want.dtype.kind != "f":
        return bool(np.abs(want.astype(int) - got).max() <= 2 * bool(tensor.quantization))
    finite = np.isfinite(want)
    slack = limit * np.median(np.abs(want[finite])) + 1e-6 if finite.any() else 0
    return np.allclose(got[finite], want[finite], limit, slack)


def is_right(litert: LiteRT, rule: Rule, original: Model, model: Model) -> bool:
    graph = original.graphs[0]
    samples = unseen_inputs(rule, graph)
    hybrid = any(t.quantization for t in graph.tensors())  # whose CPU kernels round the input
    limit = 3e-2 if rule.only_in_float16 else 5e-2 if hybrid else 1e-3
    has_custom_op = any(op.type == "CUSTOM" for op in graph.ops)
    expected = litert.run(original, samples, "xnnpack" if has_custom_op else "builtin")
    actual = litert.run(model, samples, "gpu16" if rule.only_in_float16 else "gpu")
    return not actual.failure and all(
        agrees(want, got.reshape(want.shape), tensor, limit)
        for answers in zip(expected.outputs, actual.outputs, strict=True)
        for want, got, tensor in zip(*answers, graph.outputs, strict=True)
    )


@click.command(help=__doc__)
@click.argument("codes", nargs=-1)
def main(codes: tuple[str, ...]) -> None:
    gpu = TARGETS["gpu"]
    rules = {c.rule.code: c.rule for c in gpu.checks if c.rule.effect in _WRONG}
    # One check that finds nothing stays, as the sign that the target computes in float16.
    sign = next(check for check in gpu.checks if check.rule.only_in_float16).rule.on(())
    unaware = replace(gpu, checks=[sign, *(c for c in gpu.checks if c.rule.code not in rules)])
    tally = Counter[tuple[Effect, str]]()
    with LiteRT() as litert:
        if not litert.gpu:
            raise click.UsageError("the GPU accelerator finds no driver; see software-gpu.sh.")
        for code in codes or sorted(rules):
            original = parse(rules[code].example.refused)
            search = Search(original, Request([unaware]), litert)
            verified = Verifier(original, search, Tolerance()).run()
            fixed = verified.candidate.model
            if not verified.verification.passed:
                outcome = "refused to write it"
            elif not is_right(litert, rules[code], original, fixed):
                outcome = "WRONG"
            else:
                whole = litert.observe(fixed, "gpu").outcome == "whole"
                outcome = "right, and whole" if whole else "right, with ops on the CPU"
            cures = {each.rewrite or "the CPU" for each in verified.verification.healed}
            click.echo(f"{code}: {outcome} ({', '.join(sorted(cures)) or 'nothing healed'})")
            tally[rules[code].effect, outcome] += 1
    for (effect, outcome), count in sorted(tally.items()):
        total = sum(rule.effect is effect for rule in rules.values())
        click.echo(f"{effect}: {outcome}: {count} of {total}")


if __name__ == "__main__":
    main()
