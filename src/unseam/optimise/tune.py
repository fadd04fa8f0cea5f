"""Choosing rewrites by timing the whole model on this machine, in place of the estimate."""

import math
import time
from dataclasses import dataclass, field

from unseam.compare.inputs import adapted, draw_inputs
from unseam.execute import Engine
from unseam.optimise.search import Candidate, Search

_SECONDS = 0.6
_LEAST_GAIN = 1.02  # smaller differences are noise


@dataclass
class Tuner:
    """Tries the model without each rewrite that was kept, and with each that was not."""

    notes: list[str] = field(default_factory=list)

    def __call__(self, search: Search) -> Candidate:
        best, engines = search.best(), self._engines(search)
        moves = [(name, False) for name in best.counts]
        moves += [(name, True) for name in sorted(best.rewritten.unpaid)]
        for done, (name, force) in enumerate(moves if engines else ()):
            if time.monotonic() > search.request.until:
                break
            forcing = best.choice._replace(forced=best.choice.forced | {name})
            other = search.attempt(forcing if force else best.choice.without([name]))
            search.progress("Timing alternatives", done, len(moves))
            if other.counts == best.counts or other.merit[:-1] > best.merit[:-1]:
                continue
            # Twice, so that one lucky run decides nothing.
            if (
                _gain(search, best, other, engines) > _LEAST_GAIN
                and (gain := _gain(search, best, other, engines)) > _LEAST_GAIN
            ):
                best, verb = other, "wherever it applies" if force else "left out"
                self.notes.append(f"Measured {gain:.2f} times as fast with {name} {verb}.")
        if engines:
            gain = _gain(search, search.unchanged, best, engines)
            measured = f"{gain:.2f} times as fast as the original" if gain else "no gain to compare"
            self.notes.append(f"Tuned on {' and '.join(engines)}; measured here: {measured}.")
        return best

    def _engines(self, search: Search) -> list[Engine]:
        self.notes.clear()
        engines: list[Engine] = []
        for target in search.request.targets:
            if target.engine and (target.on_cpu or search.litert.gpu_is_real):
                engines.append(target.engine)
            else:
                self.notes.append(f"Not tuned for {target.name}: no such hardware here to time.")
        return engines


def _gain(search: Search, old: Candidate, new: Candidate, engines: list[Engine]) -> float:
    """The geometric mean over the engines of the old time over the new; 0 unless both run."""
    sample = draw_inputs(search.original.graphs[0], 1, shapes=search.request.shapes)
    models = [old.model, new.model]
    samples = [adapted(sample, model.graphs[0]) for model in models]
    times = [search.litert.time(models, samples, engine, _SECONDS) for engine in engines]
    ratios = [pair[0] / pair[1] if pair else 0.0 for pair in times]
    return float(math.prod(ratios) ** (1 / len(ratios)))
