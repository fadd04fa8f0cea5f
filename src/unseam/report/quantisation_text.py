"""The need for quantisation, and its result, for a terminal."""

from collections.abc import Iterator
from dataclasses import replace

from unseam.arguments.sources import file_of
from unseam.optimise.result import QuantizationReport
from unseam.partition.quantisation_need import CURED_BY_QUANTISING
from unseam.predict.result import TargetReport
from unseam.report.reasons_text import reason_lines
from unseam.report.wording import command_word, counted, printable


def needs_quantising_blocks(
    path: str, name: str, report: TargetReport, verbose: bool
) -> list[list[str]]:
    """One sentence for all that quantising cures, then the reasons that would remain."""
    types, target = " or ".join(report.quantize_to), command_word(report.source or name)
    command = (
        f"unseam fix {command_word(file_of(path))} -t {target} --quantize --calibration DATA.npy"
    )
    others = (r for r in report.reasons if not r.code.startswith((*CURED_BY_QUANTISING, "PART")))
    trimmed = [replace(r, ops=[op for op in r.ops if op.type != "DEQUANTIZE"]) for r in others]
    remaining = list(reason_lines([reason for reason in trimmed if reason.ops], verbose))
    return [
        [f"  The model computes in float, and this chip takes only {types}."],
        ["  Apart from that:", *remaining] if remaining else [],
        [f"To quantise it, run `{command}`."],
    ]


def quantisation_lines(report: QuantizationReport) -> Iterator[str]:
    source = "of noise" if report.calibration == "random" else "of yours"
    calibrated = f"{counted(report.calibration_samples, 'sample')} {source}"
    yield f"Quantised to {report.activations}, with int8 weights, calibrated on {calibrated}:"
    if report.error is None:
        yield "  the error is not known, as the float model does not run here"
    else:
        yield (
            f"  error {report.error:.2g} of the largest output, against the float model"
            f" (measured on {counted(report.compared_samples, 'sample')})"
        )
    for layer in report.layers:
        name = printable(layer.layer or "an unnamed layer", 120)
        yield f"  {layer.share:>4.0%} of the noise is added in {name} ({', '.join(layer.ops)})"
    if report.interface == "float":
        yield (
            "Inputs and outputs are still float, which costs a QUANTIZE for each input and a"
            " DEQUANTIZE for each output, on the CPU. With --allow io they are integers."
        )
    else:
        yield "Inputs and outputs are integers: the app converts them with each one's scale."
