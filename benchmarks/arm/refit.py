"""Fitting `unseam.cost.arm`'s table to counts of single ops."""

import itertools
import json
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from arm import ARM_CORES, Emulator, cases
from unseam.compare.inputs import draw_inputs
from unseam.cost import Core, Kernel
from unseam.cost.arm import TABLE, Amounts, priced
from unseam.cost.estimate import CPU_MODELS
from unseam.cost.work import multiply_adds
from unseam.ir import Model
from unseam.ir.text import parse
from unseam.targets import TARGETS
from unseam.tflite import to_bytes

_CHAIN = 20
_FEWEST_CASES = 4
_WORTH_A_RATE = 1.15  # what one more must divide the squared error by


class Case(NamedTuple):
    text: str
    amounts: Amounts
    instructions: float


def _count(emulator: Emulator, model: Model, kernel: Kernel) -> int | None:
    return emulator.count(to_bytes(model), draw_inputs(model.graphs[0], 1), kernel)


def _overheads(emulator: Emulator) -> dict[Kernel, float]:
    """What a count holds that the op would not cost in the middle of a graph."""

    def chain(ops: str, kernel: Kernel) -> tuple[float, float]:
        """A graph of one NEG, and each repeat of these ops before it."""
        opening = "".join(f"{op}(" for op in ops.split()) * _CHAIN
        texts = "NEG(f32[1])", f"NEG({opening}f32[1]{')' * opening.count('(')})"
        short, long = (_count(emulator, parse(text), kernel) or math.nan for text in texts)
        return short, (long - short) / _CHAIN

    alone = {kernel: chain("NEG", kernel) for kernel in CPU_MODELS}
    overheads = {kernel: whole - op for kernel, (whole, op) in alone.items()}
    # XNNPACK refuses SIGN. Refused ops often come in runs, so each bears half of a hand-over.
    pair, refused = chain("SIGN NEG", Kernel.XNNPACK)[1], chain("SIGN", Kernel.BUILTIN)[1]
    overheads[Kernel.BUILTIN] -= (pair - refused - alone[Kernel.XNNPACK][1]) / 2
    return overheads


def measured(core: Core) -> dict[str, list[Case]]:
    """By the row of the table that each belongs to."""
    rows: dict[str, list[Case]] = defaultdict(list)
    with Emulator(core) as emulator:
        overheads = _overheads(emulator)
        for text in dict.fromkeys(cases.graphs()):
            op = (model := parse(text)).graphs[0].ops[0]
            if core is not ARM_CORES[0] and not multiply_adds(op):
                continue  # it runs the same code on each
            for kernel in [Kernel.BUILTIN] if TARGETS["xnnpack"].findings(op) else CPU_MODELS:
                work = CPU_MODELS[kernel](op)
                if work.kind and (count := _count(emulator, model, kernel)):
                    amounts = work.amounts[ARM_CORES.index(core) % len(work.amounts)]
                    rows[work.kind.row(kernel)] += [Case(text, amounts, count - overheads[kernel])]
    return rows


def fitted(known: list[Case]) -> list[float]:
    """A few positive rates with a small relative error. Large cases count for more."""
    counts = np.array([case.instructions for case in known])
    weights = counts**0.2
    shares = np.array([case.amounts for case in known]) * (weights / counts)[:, None]
    best, least = np.zeros(shares.shape[1]), math.inf
    for size in range(1, min(len(best), len(known)) + 1):
        # Of amounts that fit alike, the first to be tried wins: the outermost.
        for chosen in itertools.combinations(range(len(best)), size):
            rates = np.zeros(len(best))
            rates[list(chosen)] = np.linalg.lstsq(shares[:, chosen], weights)[0]
            error = (np.sum((shares @ rates - weights) ** 2) + 1e-4) * _WORTH_A_RATE**size
            if rates.min() >= 0 and error < least * 0.999:
                best, least = rates, error
    return [round(rate) if rate >= 100 else float(f"{rate:.3g}") or 0 for rate in best]


def refit(print_all: bool) -> None:
    cores = [measured(core) for core in ARM_CORES]
    lines, factors = [], defaultdict(list)
    for row in sorted(cores[0]):
        by_core = [core[row] for core in cores if row in core]
        if len(by_core[0]) < _FEWEST_CASES:
            print(f"{row}: too few cases to fit")
            continue
        entries = []
        for core, known in zip(ARM_CORES, by_core, strict=False):
            rates = fitted(known)
            shares = [case.instructions / priced(case.amounts, rates) for case in known]
            entries.append([round(min(float(np.quantile(shares, 0.1)), 1), 2), *rates])
            for case, share in zip(known, shares, strict=True):
                factors[f"{core} {row.split()[0]}"].append(factor := max(share, 1 / share))
                if print_all or factor > 2:
                    print(f"{core} {row}: counted/estimate {share:.2f}  {case.text[:120]}")
        lines.append(f'"{row}": {json.dumps(entries)}')
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, found in sorted(factors.items()):
        median, most = np.quantile(found, [0.5, 0.9])
        print(f"{name}: of {len(found)} ops, half are within a factor of {median:.2f},", end=" ")
        print(f"and nine in ten within {most:.2f}")
