"""The result of `verify`, for a terminal."""

from collections.abc import Iterator

from click import style

from unseam.diagnose.result import Fault, Float16, Metric, OpError, SignatureResult, VerifyResult
from unseam.execute.protocol import Placed
from unseam.report.generation_text import generation_lines
from unseam.report.wording import command_word, counted, op_list, op_name, printable

_HALF_ENGINES = {
    "gpu16": "on the GPU",
    "gpu16-buffers": "on the GPU, with buffer storage",
    "xnnpack16": "on XNNPACK",
}
VERDICTS = {
    "identical": "the same bits",
    "close": "within the limit",
    "rounding": "rounding that grows; no op is wrong",
    "fault": "WRONG, by more than rounding explains",
    "differs": "DIFFERENT, and no single op was found to be the cause",
    "not_tested": "NOT TESTED: no output varied",
    "not_run": "NOT VERIFIED",
}
_REPEATS = {True: "the same bits", False: "OTHER BITS", None: "a second run failed"}
_MOST_LINES = 6


def verify_text(result: VerifyResult, verbose: bool = False) -> str:
    blocks = [[_title(result), *[printable(f"Run on {result.host}.")] * bool(result.host)]]
    for each in result.signatures:
        blocks.append(list(_signature(each, result, verbose)))
        if each.fault:
            blocks.append(list(fault_lines(each.fault, result)))
        if verbose:
            blocks.append(list(_depth("Error by depth", each.depth)))
            drift = each.float16.drift if each.float16 else []
            blocks.append(list(_depth("Drift in float16 (simulated)", drift)))
    blocks.append(list(generation_lines(result.generation, verbose)))
    if result.not_checked:
        blocks.append(["Not checked:", *(f"  {printable(line)}" for line in result.not_checked)])
    blocks.append(
        [style(f"Warning: {printable(line)}", fg="yellow") for line in result.warnings]
        + [style(f"Failed: {printable(line)}", fg="red", bold=True) for line in result.failures]
        + [style("Passed.", fg="green", bold=True)] * result.passed
    )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _title(result: VerifyResult) -> str:
    device = "" if result.device == "CPU" else f", {result.device},"
    first = f"{result.model} on " if result.other else ""
    title = f"{result.other or result.model} on {result.backend}{device} against {first}"
    return style(printable(title + result.reference), bold=True)


def _signature(found: SignatureResult, result: VerifyResult, verbose: bool) -> Iterator[str]:
    if len(result.signatures) > 1:
        yield f"{printable(heading(found))}:"
    yield _line("verdict", VERDICTS[found.verdict])
    yield _line("ran", placed_words(found.placed, found.backend or result.backend))
    yield _line("inputs", f"{counted(found.samples, 'sample')}, {found.inputs}")
    if found.error is not None:
        ahead = f", judged before {found.judged_before}" if found.judged_before else ""
        yield _line("error", f"{found.error:.2g} (limit {found.limit:.2g}){ahead}")
        worst = sorted(found.outputs, key=lambda output: -output.error)
        for output in worst[: None if verbose else _MOST_LINES]:
            if verbose or output.error > found.limit:
                yield _line("", f"{output.error:.2g} in {output.name}, on {output.worst_sample}")
        if found.grows_at:
            yield _line("", f"passes the usual limit at {op_name(found.grows_at)}")
        yield from _metrics(found.metrics, verbose)
        yield _line("repeated", _REPEATS[found.repeatable])
    if (half := found.measured_float16) and half.error is not None:
        ruined = f"; NaN OR INFINITY on {printable(half.ruined_on)}" if half.ruined_on else ""
        where = _HALF_ENGINES[half.engine]
        yield _line("float16", f"measured {where}: the outputs move by {half.error:.2g}{ruined}")
    if found.float16:
        yield from _float16(found.float16, verbose)


def heading(found: SignatureResult) -> str:
    if found.model and not found.signature:
        return f"Model {found.model}"
    return f"Signature {found.signature or ''}" + f" of {found.model}" * bool(found.model)


def _line(heading: str, text: str) -> str:
    return f"  {heading:<9} {printable(text)}"


def placed_words(placed: Placed, backend: str) -> str:
    if placed.outcome == "fails":
        return f"nothing: the model does not run on {backend}"
    if placed.delegated_ops is None:
        return f"on {backend}, which did not say how much of the model it took"
    if placed.outcome == "whole":
        return f"the whole model on {backend}: {counted(placed.total_ops, 'op')}"
    rest = "the rest on LiteRT's own kernels" if backend == "xnnpack" else "the rest on the CPU"
    return f"{placed.delegated_ops:,} of {counted(placed.total_ops, 'op')} on {backend}, {rest}"


def _metrics(metrics: list[Metric], verbose: bool) -> Iterator[str]:
    """Of many outputs, the worst stands for all."""
    for name in dict.fromkeys(metric.name for metric in metrics):
        alike = [metric for metric in metrics if metric.name == name]
        alike.sort(key=lambda metric: metric.value, reverse=name == "flips")
        for metric in alike if verbose else alike[:1]:
            text = f"{metric.value:.6g}"
            if metric.reference is not None:
                text += f" on your labels; the reference scores {metric.reference:.6g}"
            elif name not in ("cosine", "flips"):
                text += ", taking the reference's answers as labels"
            text += f", in {metric.output}" * (len(alike) > 1)
            yield _line(
                name, text + ("" if metric.limit is None else f" (gate {metric.limit:.6g})")
            )


def _float16(found: Float16, verbose: bool) -> Iterator[str]:
    state = "OVERFLOW" if found.overflows else "no overflow"
    yield _line("float16", f"simulated: {state}; rounding moves the outputs by {found.error:.2g}")
    for each in found.overflows[: None if verbose else _MOST_LINES]:
        reach = f"its {each.where} reaches {each.peak:.3g}, and float16 ends at 65,504"
        yield _line("", f"{op_name(each.op)}: {reach}")


def fault_lines(fault: Fault, result: VerifyResult) -> Iterator[str]:
    yield style(f"The first op to go wrong is {op_name(fault.op)}", bold=True)
    if fault.layer:
        yield f"  in {printable(fault.layer, 120)}"
    yield f"  off by {fault.error:.2g} on the right inputs (limit {fault.limit:.2g})"
    if fault.together_with:
        yield f"  together with {op_list(fault.together_with, 10)}"
    for code in fault.rules:
        yield f"  a known hazard: `unseam explain {code}`; `unseam fix` may cure it"
    made = fault.reproducer
    if made.path is None:
        yield f"  a reproducer of {counted(made.op_count, 'op')} was found, and not written"
        return
    needs = ", wrong only on some inputs" * made.needs_its_input
    yield f"  Wrote {printable(made.path)}: {counted(made.op_count, 'op')}{needs}. To see it again:"
    words = [command_word(path) for path in (made.reference_path, made.path) if path]
    if not made.reference_path:
        words += ["--on", command_word(result.backend)]
    if made.input_path:
        words += ["--samples", command_word(made.input_path)]
    yield f"    unseam verify {' '.join(words)}"


def _depth(title: str, points: list[OpError]) -> Iterator[str]:
    if points:
        yield f"{title}:"
        yield f"  {'depth':>5}  {'error':>8}  {'its own':>8}  op"
    for point in points:
        own = "" if point.own_error is None else f"{point.own_error:.2g}"
        yield f"  {point.depth:>5}  {point.error:>8.2g}  {own:>8}  {op_name(point.op)}"
