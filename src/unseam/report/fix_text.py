"""The result of `fix`, for a terminal."""

from collections import Counter
from collections.abc import Iterator

from click import style

from unseam.api.fix import FixResult
from unseam.optimise.result import Change, Healed, Measurement, Verification
from unseam.report.quantisation_text import quantisation_lines
from unseam.report.reasons_text import opt_in_lines, reason_lines, verdict
from unseam.report.wording import counted, printable, size

_FAULTS = {"wrong": "measured wrong", "float16": "measured wrong in float16", "crashes": "fails"}


def fix_text(result: FixResult, verbose: bool = False) -> str:
    left = [
        [f"Left on {name}:", *reason_lines(target.left, verbose, marked=False)]
        for name, target in result.targets.items()
        if target.left
    ]
    healing = [f"  {line}" for line in healing_lines(result)]
    blocks = [
        list(_placements(result)),
        list(quantisation_lines(result.quantization)) if result.quantization else [],
        list(_changes(result.changes)) if result.changes or not result.quantization else [],
        list(_verification(result.verification)),
        ["Healed:"] * bool(result.verification.healed) + healing,
        *left,
        list(opt_in_lines(result.opt_ins)),
        [printable(note) for note in result.notes],
        [style(printable(warning), fg="red", bold=True) for warning in result.warnings],
        list(file_lines(result)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _placements(result: FixResult) -> Iterator[str]:
    for name, target in result.targets.items():
        yield style(f"{printable(result.model)} on {name}", bold=True)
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
        mixed = len({each.inputs for each in verification.measurements}) > 1
        source = "your samples" if verification.inputs == "yours" else "drawn inputs"
        source += " where they fit" * mixed
        yield f"Measured on stock LiteRT, with {source}:"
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
    if drawn and any(h.fault == "float16" and not h.rewrite for h in result.verification.healed):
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
    source = "your samples" if measured.inputs == "yours" else "drawn inputs"
    context = [
        f"signature {measured.signature} on {source}" if name_signature else None,
        f"judged before {measured.judged_before}" if measured.judged_before else None,
        f"{measured.outcome} on {measured.device}" if measured.device else None,
    ]
    parts = [f"{measured.what}: error {measured.error:.2g} ({limit})", *filter(None, context)]
    return printable(", ".join(parts))


def file_lines(result: FixResult) -> Iterator[str]:
    if not result.outputs:
        yield "No fixed model was written."
        return
    before, after = result.size_before, result.size_after
    names = " and ".join(map(printable, result.outputs))
    if not result.changed and len(result.outputs) == 1:
        yield f"Wrote {names}, a copy of the model."
        return
    yield f"Wrote {names}: {size(after.file_bytes)}, was {size(before.file_bytes)}."
    if after.peak_tensor_bytes is not None:
        was = f", was {size(before.peak_tensor_bytes)}" if before.peak_tensor_bytes else ""
        yield f"Peak tensor memory is {size(after.peak_tensor_bytes)}{was} (estimated)."
