"""`python -m conformance.vendors TARGET`: how well a target's rules predict its vendor's tool."""

import hashlib
import json
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from conformance.cases import GENERATORS, generate
from conformance.harness import CASES_PER_SEED, shares
from conformance.judge import CACHE, Judge
from unseam.execute import LiteRT
from unseam.execute.vendors import ToolVerdict, ask_tool, ask_tool_about
from unseam.ir import Model
from unseam.ir.copying import ancestors
from unseam.ir.text import parse
from unseam.partition import Outcome, Plan, mirror
from unseam.predict.live import tool_disagreements
from unseam.targets import TARGETS, Target
from unseam.tflite import read_model, to_bytes

REQUIRED_AGREEMENT = 0.98
_BATCH = 50
_FLOAT_ONE_IN = 10  # for a target that takes only integers, where floats are too easy to predict
_PROBE = "RELU(i8[1, 4](0.1, 0))"


@dataclass
class Trial:
    """The ops of a model that does not compile all count as refused."""

    kind: str
    text: str
    plan: Plan
    verdict: ToolVerdict

    def ops(self) -> Iterator[tuple[bool, bool]]:
        """For each op that the outputs need: whether the tool refused it, and whether we agree."""
        graph, fails = self.plan.first.graph, self.plan.outcome is Outcome.FAILS
        needed = set(ancestors(graph, graph.outputs))
        for index, op in enumerate(graph.ops):
            if op not in needed:
                continue
            if fails or self.verdict.failure:
                left = bool(self.verdict.failure) or index in self.verdict.left
                yield left, fails == bool(self.verdict.failure)
            else:
                left = index in self.verdict.left
                yield left, left != (op in self.plan.first.delegated)

    @property
    def agrees(self) -> bool:
        return all(agrees for _, agrees in self.ops())


class Tool:
    """A vendor's tool, whose verdicts are remembered on disk under its version."""

    def __init__(self, target: Target, python: Path | None, cache: Path | None) -> None:
        assert target.tool
        self._tool, self._target, self._python = target.tool, target.name, python
        with LiteRT() as litert, litert.as_file(parse(_PROBE)) as path:
            probe = ask_tool(target.tool, Path(path), target.name, python)
        if probe.unavailable:
            raise click.UsageError(f"{probe.unavailable}.")
        self.version = probe.version or target.tool
        label = hashlib.sha256(self.version.encode()).hexdigest()[:8]
        self._folder = cache and cache / f"{target.name}-{label}"

    def verdicts(self, models: Sequence[Model]) -> Iterator[ToolVerdict]:
        for start in range(0, len(models), _BATCH):
            files = [to_bytes(model) for model in models[start : start + _BATCH]]
            keys = [hashlib.sha256(data).hexdigest()[:32] for data in files]
            known = {key: verdict for key in keys if (verdict := self._recall(key))}
            known |= self._ask({k: f for k, f in zip(keys, files, strict=True) if k not in known})
            yield from (known[key] for key in keys)

    def _ask(self, files: dict[str, bytes]) -> dict[str, ToolVerdict]:
        with tempfile.TemporaryDirectory() as scratch:
            paths = [Path(scratch, f"{key}.tflite") for key in files]
            for path, data in zip(paths, files.values(), strict=True):
                path.write_bytes(data)
            answers = ask_tool_about(self._tool, paths, self._target, self._python)
        for key, verdict in zip(files, answers, strict=True):
            if self._folder and not verdict.unavailable:
                self._folder.mkdir(parents=True, exist_ok=True)
                fields = asdict(verdict) | {"left": sorted(verdict.left)}
                (self._folder / key).write_text(json.dumps(fields))
        return dict(zip(files, answers, strict=True))

    def _recall(self, key: str) -> ToolVerdict | None:
        if self._folder:
            with suppress(OSError, ValueError):
                fields = json.loads((self._folder / key).read_text())
                reasons = {int(index): text for index, text in fields["reasons"].items()}
                return ToolVerdict(
                    **fields | {"left": frozenset(fields["left"]), "reasons": reasons}
                )
        return None


def generated(
    target: Target, count: int, seed: int, op_types: Sequence[str]
) -> Iterator[tuple[str, str, Model]]:
    """Those of `count` graphs that the CPU runs, each with its op type and its text."""
    with LiteRT(30.0) as litert:
        judge = Judge(litert)
        for op_type, share in sorted(shares(op_types or list(GENERATORS), count).items()):
            for number in range(1, share + 1):
                case = generate(op_type, seed * CASES_PER_SEED + number - 1)
                model = case.model()
                if target.integers and number % _FLOAT_ONE_IN and _computes_in_float(model):
                    continue
                if judge.cpu_failure(case) is None:
                    yield op_type, case.text, model


def _computes_in_float(model: Model) -> bool:
    return any(tensor.dtype.is_float for op in model.ops() for tensor in op.outputs)


def trials(tool: Tool, target: Target, cases: Sequence[tuple[str, str, Model]]) -> list[Trial]:
    verdicts = tool.verdicts([model for _, _, model in cases])
    return [
        Trial(kind, text, mirror(model, target), verdict)
        for (kind, text, model), verdict in zip(cases, verdicts, strict=True)
    ]


def agreement(results: Sequence[Trial]) -> float:
    agreeing = [agrees for trial in results for _, agrees in trial.ops()]
    return sum(agreeing) / len(agreeing) if agreeing else 1.0


def report(title: str, results: Sequence[Trial], show: int) -> Iterator[str]:
    ops = [pair for trial in results for pair in trial.ops()]
    failing = sum(bool(trial.verdict.failure) for trial in results)
    yield f"\n{title}: {len(results)} models, of which the tool compiles all but {failing}"
    for name, chosen in {
        "all ops": [agrees for _, agrees in ops],
        "ops that it refuses": [agrees for left, agrees in ops if left],
        "ops that it takes": [agrees for left, agrees in ops if not left],
    }.items():
        if chosen:
            yield f"  {name}: {sum(chosen)} of {len(chosen)} ({sum(chosen) / len(chosen):.2%})"
    if placed := [trial for trial in results if trial.agrees and not trial.verdict.failure]:
        same = sum(len(t.plan.first.partitions) == t.verdict.partitions for t in placed)
        yield f"  partition count, where every op agrees: {same} of {len(placed)} models"
    missed = [trial for trial in results if not trial.agrees]
    if missed:
        counts = " ".join(f"{kind}={n}" for kind, n in Counter(t.kind for t in missed).items())
        yield textwrap.fill(f"  disagree: {counts}", 100, subsequent_indent="    ")
    for trial in missed[:show]:
        yield f"--- {trial.kind}\n{textwrap.indent(trial.text, '    ')}"
        found = (finding for each in trial.plan.first.findings.values() for finding in each)
        yield from list(dict.fromkeys(f"ours: {f.code} {f.message}" for f in found))[:5]
        yield from tool_disagreements(trial.plan, trial.verdict)


@click.command()
@click.argument(
    "name", metavar="TARGET", type=click.Choice([n for n in TARGETS if TARGETS[n].tool])
)
@click.option("--tool-python", type=Path, help="The interpreter that has the vendor's tool.")
@click.option("--models", type=Path, metavar="FOLDER", help="Also judge these .tflite files.")
@click.option("--count", type=click.IntRange(0), default=2000, help="Graphs to draw.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.option("--ops", default="", metavar="A,B", help="Only these op types; MIXED is one.")
@click.option("--show", type=click.IntRange(0), default=10, help="Cases to print in full.")
@click.option("--no-cache", is_flag=True, help="Put every model to the tool afresh.")
def main(
    name: str,
    tool_python: Path | None,
    models: Path | None,
    count: int,
    seed: int,
    ops: str,
    show: int,
    no_cache: bool,
) -> None:
    """Compare TARGET's rules with its vendor's tool. Exits 1 if under 98% of ops agree."""
    op_types = list(dict.fromkeys(ops.upper().replace(",", " ").split()))
    if unknown := [op_type for op_type in op_types if op_type not in GENERATORS]:
        raise click.UsageError(f"there is no generator for {', '.join(unknown)}.")
    target = TARGETS[name]
    tool = Tool(target, tool_python, None if no_cache else CACHE)
    files = sorted(models.glob("*.tflite")) if models else []
    groups = {
        f"generated, seed {seed}": list(generated(target, count, seed, op_types)),
        str(models): [(path.stem, path.name, read_model(path)) for path in files],
    }
    click.echo(f"{name}, judged by {tool.version}")
    results = {title: trials(tool, target, cases) for title, cases in groups.items() if cases}
    for title, group in results.items():
        click.echo("\n".join(report(title, group, show)))
    sys.exit(any(agreement(group) < REQUIRED_AGREEMENT for group in results.values()))


if __name__ == "__main__":
    main()
