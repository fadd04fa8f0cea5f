"""What the results of all entry points come to: failures, and warnings."""

from collections.abc import Iterator
from dataclasses import dataclass

from unseam.diagnose.float16 import HARMFUL_DRIFT
from unseam.diagnose.result import Generated, SignatureResult


@dataclass(frozen=True)
class Conclusions:
    backend: str
    require_float16: bool
    require_repeatable: bool
    is_one_file: bool  # on both sides, and on the CPU: there is little that could differ

    def failures(self, result: SignatureResult) -> Iterator[str]:
        if result.why_not_run is not None:
            yield f"Not verified on {self.backend}: {result.why_not_run}."
        elif result.fault:
            yield f"{result.fault.op} is the first op to go wrong."
        elif result.error is not None and result.error > result.limit:
            yield f"The outputs are off by {result.error:.2g}; the limit is {result.limit:.2g}."
        elif result.verdict == "not_tested" and not (result.judged_before or self.is_one_file):
            yield "Nothing was tested, as no output varied. Give real inputs with --samples."
        elif harm := result.harm_in_float16:
            yield (
                f"In float16, a GPU's default, {harm}. Run `unseam fix -t gpu`; or if the app"
                " computes in float32, give --precision float32."
            )
        for metric in result.metrics:
            if not metric.passed:
                bound = f"at {'most' if metric.name == 'flips' else 'least'} {metric.limit:.6g}"
                yield f"{metric.name} of {metric.output} is {metric.value:.6g}; it must be {bound}."
        if self.require_float16:
            yield from _float16(result)
            if result.float16 is None:
                yield "float16 could not be simulated."
        if self.require_repeatable:
            yield from self._repeats(result)
            if result.repeatable is None and result.why_not_run is None:
                yield "A second run failed, so the bits could not be compared."

    def of_sequences(self, result: Generated) -> Iterator[str]:
        if result.why_not_run is not None:
            yield f"Not verified {result.where}: {result.why_not_run}."
        elif not result.passed:
            figures = f"{result.error:.2g}; the limit is {result.limit:.2g}"
            yield f"Sequences {result.where} are off by {figures}."

    def warnings(self, result: SignatureResult) -> Iterator[str]:
        if still := [output.name for output in result.outputs if not output.varies]:
            ahead = f"; the values before {result.judged_before} were"
            yield (
                f"{', '.join(still[:4])} never varied, so was not tested"
                f"{ahead * bool(result.judged_before)}."
            )
        if not (self.require_float16 or result.harm_in_float16):
            yield from _float16(result)
        if not self.require_repeatable:
            yield from self._repeats(result)

    def _repeats(self, result: SignatureResult) -> Iterator[str]:
        if result.repeatable is False:
            yield f"The same input gives other bits from run to run on {self.backend}."


def _float16(result: SignatureResult) -> Iterator[str]:
    found = result.float16
    if found and found.overflows:
        first, more = found.overflows[0], len(found.overflows) - 1
        # A GPU may keep a running sum in float32.
        verb = "could" if all(each.where == "accumulator" for each in found.overflows) else "would"
        others = f" and {more} more" if more else ""
        yield f"float16 {verb} overflow at {first.op}{others} (simulated)."
    elif found and found.error > HARMFUL_DRIFT:
        yield f"float16 would move the outputs by {found.error:.2g} (simulated)."
