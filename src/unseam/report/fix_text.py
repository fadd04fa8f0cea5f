"""The result of `fix`, for a terminal."""

from collections import Counter
from collections.abc import Iterator

from click import style

from unseam.api.fix_result import FixResult
from unseam.optimise.result import Change, Healed, Measurement, TargetChange, Verification
from unseam.report.estimate_text import tool_cost_lines
from unseam.report.generation_text import generation_lines
from unseam.report.quantisation_text import quantisation_lines
from unseam.report.reasons_text import opt_in_lines, reason_lines, verdict
from unseam.report.state_text import state_lines
from unseam.report.wording import counted, printable, size, two_digits

_FAULTS = {
    "wrong": "measured wrong",
    "float16": "measured wrong in float16",
    "crashes": "fails",
    "overflow": "too large for float16 (simulated)",
}
_INPUTS = {"yours": "your samples", "drawn": "drawn inputs", "generated": "real sequences"}


def fix_text(result: FixResult, verbose: bool = False) -> str:
    left = [
        [
            f"Left on {name}{f', in {printable(own.model)}' * (len(result.models) > 1)}:",
            *reason_lines(target.left, verbose, marked=False),
        ]
        for own in result.models or [result]
        for name, target in own.targets.items()
        if target.left and (verbose or not _is_only_the_tail(target))
    ]
    healing = [f"  {line}" for line in healing_lines(result)]
    is_told_elsewhere = result.quantization or result.changed  # with no rewrite, by a note
    blocks = [
        [*_placements(result), *file_lines(result)],
        [style(printable(warning), fg="red", bold=True) for warning in result.warnings],
        [f"{name:<7}{line}" for name, line in figures(result)],
        *(
            list(tool_cost_lines({"before": each.cost_before, "after": each.cost_after}))
            for each in result.targets.values()
        ),
        [
            *opt_in_lines(result.opt_ins if verbose else result.opt_ins[-1:]),
            f"Next: {result.next_step}",
        ],
        state_lines(result.state) if result.state and result.outputs else [],
        list(quantisation_lines(result.quantization)) if result.quantization else [],
        list(_changes(result.changes)) if result.changes or not is_told_elsewhere else [],
        list(_verification(result.verification)),
        list(generation_lines(result.verification.generation, verbose)),
        ["Healed:"] * bool(result.verification.healed) + healing,
        *left,
        [printable(note) for note in result.notes],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _is_only_the_tail(target: TargetChange) -> bool:
    return target.after.is_done and all(reason.effect == "refused" for reason in target.left)


def _placements(result: FixResult) -> Iterator[str]:
    for own in result.models or [result]:
        for name, target in own.targets.items():
            yield style(f"{printable(own.model)} on {name}", bold=True)
            yield f"  before  {verdict(target.before)}"
            yield f"  after   {verdict(target.after)}"


def _changes(changes: list[Change]) -> Iterator[str]:
    yield "Changed:" if changes else "Nothing was changed."
    width = max((len(change.rewrite) for change in changes), default=0)
    for change in changes:
        grade = change.exactness + (
            f", off by {change.error:.2g}" * (change.exactness == "approximate")
        )
        yield f"  {change.count:>4} x {change.rewrite:<{width}}  {change.summary[:-1]} ({grade})"
        yield from (f"         {printable(detail)}" for detail in change.details[:8])


def _verification(verification: Verification) -> Iterator[str]:
    if verification.patches_checked or verification.measurements:
        kinds = {each.inputs for each in verification.measurements}
        source = _INPUTS["generated" if kinds == {"generated"} else verification.inputs]
        source += " where they fit" * (len(kinds) > 1)
        yield printable(f"Measured on {verification.host or 'stock LiteRT'}, with {source}:")
    if count := verification.patches_checked:
        yield f"  {counted(count, 'patch', 'patches')}, each against the ops that it replaced"
    several = len({each.signature for each in verification.measurements}) > 1
    yield from (f"  {_measurement(each, several)}" for each in verification.measurements)
    for title, lines in (
        ("Backed out", verification.backed_out),
        ("Not checked", verification.not_checked),
    ):
        if lines:
            yield f"{title}:"
            yield from (f"  {printable(line)}" for line in lines)


def healing_lines(result: FixResult) -> Iterator[str]:
    told = Counter(map(_healed_words, result.verification.healed))
    yield from (f"{count} x {printable(words)}" for words, count in told.items())
    drawn = result.verification.inputs == "drawn"
    if drawn and any(
        h.fault in ("float16", "overflow") and not h.rewrite for h in result.verification.healed
    ):
        yield "If the app never has such inputs, give real ones with --samples."
    if result.reproducer:
        yield f"A small model that shows the fault is in {printable(result.reproducer)}."


def _healed_words(healed: Healed) -> str:
    fault = _FAULTS.get(healed.fault, f"known to go wrong ({healed.fault})")
    cure = f"cured by {healed.rewrite}" if healed.rewrite else "kept on the CPU"
    sample = f", given {healed.sample}" if healed.sample else ""
    return f"{', '.join(healed.ops)} on {healed.target}: {fault}{sample}; {cure}"


def _measurement(measured: Measurement, name_signature: bool) -> str:
    limit = "approximate, so no limit" if measured.limit is None else f"limit {measured.limit:.2g}"
    source = _INPUTS[measured.inputs]
    context = [
        f"signature {measured.signature} on {source}" if name_signature else None,
        f"judged before {measured.judged_before}" if measured.judged_before else None,
        f"{measured.outcome or 'run'} on {measured.device}" if measured.device else None,
    ]
    parts = [f"{measured.what}: error {measured.error:.2g} ({limit})", *filter(None, context)]
    return printable(", ".join(parts))


def file_lines(result: FixResult) -> Iterator[str]:
    if result.rejected:
        yield f"No fixed model was written. The rejected result is in {printable(result.rejected)}."
    else:
        is_copy = not result.changed and len(result.outputs) == 1
        names = " and ".join(map(printable, result.outputs))
        yield f"Wrote {names}, a copy of the model." if is_copy else f"Wrote {names}."


def figures(result: FixResult) -> Iterator[tuple[str, str]]:
    """Speed, size and error, each line with its heading if it is the first of its kind."""
    if not (result.changed and result.outputs):
        return
    for number, speed in enumerate(result.speed):
        now = _time(speed.after_ms)
        was = "" if speed.before_ms is None else f", was {_time(speed.before_ms)}"
        where = "the CPU alone" if speed.on == "cpu" else printable(speed.on)
        basis = f"estimated for {printable(speed.device)}"
        yield "" if number else "Speed", f"{now} on {where}{was} ({basis})"
        share = (speed.guards_ms or 0) / speed.after_ms if speed.after_ms else 0
        if round(share, 2) and speed.on != "cpu":
            yield "", f"{share:.0%} of that guards against float16"
    before, after = result.size_before, result.size_after
    yield "Size", f"{size(after.file_bytes)}, was {size(before.file_bytes)}"
    if after.peak_tensor_bytes is not None:
        was = f", was {size(before.peak_tensor_bytes)}" if before.peak_tensor_bytes else ""
        yield "", f"{size(after.peak_tensor_bytes)} of tensors at their peak{was} (estimated)"
    worst: dict[str, float] = {}
    for each in result.verification.measurements:
        where = f"the GPU in {each.precision}" if each.engine == "gpu" else "the CPU"
        worst[where] = max(worst.get(where, 0.0), each.error)
    errors = ", ".join(f"{error:.2g} on {where}" for where, error in worst.items())
    yield "Error", f"{errors} (measured)" if errors else "not measured"


def _time(milliseconds: float | None) -> str:
    return "no result" if milliseconds is None else f"{two_digits(milliseconds)} ms"
